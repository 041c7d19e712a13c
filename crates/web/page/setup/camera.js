// Setting one camera up: its picture, and beside it the list of its rules or the form for one.

import { commandButton } from "../action.js";
import { cameraStatus } from "../attention.js";
import { button, card, fill, make, setText } from "../dom.js";
import { Picture } from "../picture.js";
import { listed } from "../text.js";
import { USUAL_SCORE, cameraForm, regionForm, thresholdForm } from "./camera-forms.js";
import { Drawing } from "./drawing.js";
import { classes } from "./fields.js";
import { inspectButton } from "./inspect.js";
import { scaleForm } from "./limits.js";
import { cameraIn, ruleForm } from "./rule-forms.js";
import { teachCard } from "./teach.js";

const DRAWN = ["line", "zone", "mask"];
const KINDS = [...DRAWN, "alarm", "inspection"];
const COUNTED = ["line", "zone", "inspection"];
export function cameraPage(name, context) {
  const { editing, outcome, signal } = context;
  const teaching = teachCard(name, context);
  const picture = new Picture(name, signal);
  const facts = make("p.bar");
  const lists = make("div.stack");
  const formPlace = make("div");
  const commands = (...names) => names.map((command) => ({ command, camera: name }));
  // A pause is what makes a camera accept a turn.
  const keepView = commandButton("Keep this view", outcome, {
    fields: () => commands("pause", "resume"),
    question: "Keep the camera's new view? Its lines and zones must fit that view, or it will count wrongly.",
  });
  const resume = commandButton("Resume", outcome, { fields: () => commands("resume") });
  keepView.hidden = true;
  resume.hidden = true;

  const open = (opener, options, drawing) => editing.open({ ...options, drawing }, opener, formPlace, lists);

  function editRule(opener, kind, rule, known) {
    const drawing = DRAWN.includes(kind) ? new Drawing(picture, kind, rule?.points) : undefined;
    open(opener, ruleForm(kind, rule, known), drawing);
    if (drawing) picture.canvas.focus();
  }

  function editSettings(opener, form, { camera, labels }) {
    const judged = classes("classify", "The classifier judges only these. With none ticked, it judges all", labels);
    open(opener, camera.classifier || camera.classify ? { ...form, fields: [...form.fields, judged] } : form);
  }

  function editRegion(opener, camera) {
    const corners = camera.region && [camera.region.slice(0, 2), camera.region.slice(2)];
    open(opener, regionForm(camera), new Drawing(picture, "region", corners));
    picture.canvas.focus();
  }

  function editScale(opener, camera) {
    const form = scaleForm(camera, (tables) => cameraIn(tables, name));
    open(opener, form, new Drawing(picture, "scale", camera.scale?.points));
    picture.canvas.focus();
  }

  function editThresholds(opener, camera, labels) {
    const preview = (table) => {
      const own = new Map(Object.entries(table?.scores ?? {}));
      picture.keeps = table && (({ label, score }) => score >= (own.get(label) ?? table.score ?? USUAL_SCORE));
      picture.draw();
    };
    const options = { ...thresholdForm(camera, labels), onInput: preview };
    preview(open(opener, { ...options, onEnd: () => preview(null) }).read());
  }

  function row(kind, rule, index, known) {
    const title = rule.name ?? `Mask ${index + 1}`;
    const reset = {
      fields: () => ({ command: "reset_counter", camera: name, rule: rule.name }),
      question: `Set the total of “${title}” to 0? The hour, the shift and the history keep theirs.`,
      ariaLabel: `Reset ${title}`,
    };
    const edit = { ariaLabel: `Edit ${title}`, id: `edit-${kind}-${index}` };
    return make(
      `li.bar.rule.${kind}`,
      {},
      make("span.name", {}, title),
      make("span.muted.grow", {}, kind),
      kind === "inspection" && rule.trigger === "command" && inspectButton(name, rule, outcome),
      COUNTED.includes(kind) && commandButton("Reset", outcome, reset),
      button("Edit", () => editRule(edit.id, kind, rule, known), edit),
    );
  }

  function show(current) {
    const { tables, labels } = current;
    const camera = cameraIn(tables, name);
    if (!camera) return fill(lists, make("p.card.bar", {}, `There is no camera named “${name}”.`));
    const known = {
      camera,
      labels: labels[camera.model ?? "default"] ?? [],
      verdicts: labels[camera.classifier] ?? [],
    };
    const opener = (id, text, edit) => button(text, () => edit(id), { id });
    const settings = [
      opener("edit-camera", "Settings", (id) => editSettings(id, cameraForm(name, current), known)),
      opener("edit-thresholds", "Thresholds", (id) => editThresholds(id, camera, known.labels)),
      opener("edit-region", "Region", (id) => editRegion(id, camera)),
      opener("edit-scale", "Scale", (id) => editScale(id, camera)),
    ];
    const adders = KINDS.map((kind) => opener(`add-${kind}`, `Add ${kind}`, (id) => editRule(id, kind, null, known)));
    const rows = KINDS.flatMap((kind) => (camera[kind] ?? []).map((rule, index) => row(kind, rule, index, known)));
    fill(
      lists,
      card("Camera", null, make("div.bar", {}, settings, keepView, resume)),
      card("Rules", null, make("div.bar", {}, adders), make("ul", {}, rows)),
      teaching.element,
    );
    teaching.show(known.labels, tables);
  }

  function update({ cameras, health }) {
    const config = cameras.find((camera) => camera.name === name);
    seen.hidden = !config;
    if (!config) return picture.update(null, { isDown: true });
    const status = cameraStatus(config, health);
    picture.update(config, status);
    const own = health.cameras.find((camera) => camera.name === name);
    keepView.hidden = own?.picture !== "moved" || own.state !== "streaming";
    resume.hidden = own?.state !== "paused";
    setText(facts, listed(status.word, status.rate, config.source));
  }

  const seen = card(name, null, picture.element, facts);
  seen.classList.add("camera");
  return { element: make("div.beside", {}, seen, make("div", {}, lists, formPlace)), show, update };
}
