// Drawing one zone or line on the picture, and saving it. The appliance does the validating.

import { make, request, setText } from "./dom.js";

const GRAB_PIXELS = 18;
/** A point this near an edge of the picture goes onto it, so that nothing slips past a line's end. */
const SNAP = 0.015;
const KINDS = {
  line: { least: 2, most: 2, hint: "Click both ends of the line, or drag it out. The arrow points forward." },
  zone: { least: 3, most: Infinity, hint: "Click each corner in turn. Drag a corner to move it." },
};

export class Editor {
  #options;
  #points;
  /** The index of the point that follows the pointer. */
  #held = null;
  #listeners = new AbortController();
  #mistake = make("p.mistake.bad", { role: "alert", hidden: true });
  #save = make("button.primary", {}, "Save");

  constructor(options) {
    const { kind, rule, canvas } = options;
    this.#options = options;
    this.kind = kind;
    this.replaces = rule?.name;
    this.#points = structuredClone(rule?.points ?? []);
    this.form = this.#buildForm();
    const listen = (target, type, handler) =>
      target.addEventListener(type, handler, { signal: this.#listeners.signal });
    listen(canvas, "pointerdown", (event) => this.#press(event));
    listen(canvas, "pointermove", (event) => this.#drag(event));
    listen(canvas, "lostpointercapture", () => {
      this.#held = null;
    });
    listen(document, "keydown", ({ key }) => key === "Escape" && this.close());
    this.#save.disabled = !rule;
  }

  shape() {
    return this.#points;
  }

  close(savedIn) {
    if (this.#listeners.signal.aborted) return;
    this.#listeners.abort();
    this.form.remove();
    this.#options.onClose(savedIn);
  }

  #buildForm() {
    const { kind, rule, labels } = this.#options;
    const field = (title, control) => make("label.field", {}, make("span.muted", {}, title), control);
    const choice = (name, choices) => {
      const options = Object.entries(choices).map(
        ([value, text]) => new Option(text, value, false, value === rule?.[name]),
      );
      return make("select", { name }, ...options);
    };
    const seen = labels.length ? `Seen so far: ${labels.join(", ")}` : "";
    const dwell = { name: "dwell_alarm_s", type: "number", min: 0.1, step: "any", placeholder: "Never" };
    const fields = [
      field("Name", make("input", { name: "rule", required: true, autocomplete: "off", value: rule?.name ?? "" })),
      field(
        "Labels, with commas",
        make("input", { name: "labels", placeholder: "All", title: seen, value: rule?.labels.join(", ") ?? "" }),
      ),
      field("Judged by the box's", choice("anchor", { center: "Centre", bottom: "Bottom edge" })),
      kind === "line"
        ? field("Counts", choice("direction", { both: "Both ways", forward: "Forward", backward: "Backward" }))
        : field("Alarm after (s)", make("input", { ...dwell, value: rule?.dwell_alarm_s ?? "" })),
      make(
        "label.check",
        {},
        make("input", { name: "snapshot", type: "checkbox", checked: rule?.snapshot }),
        "Save snapshots",
      ),
      make("label.check", {}, make("input", { name: "clip", type: "checkbox", checked: rule?.clip }), "Save clips"),
    ];
    const button = (selector, text, onclick) => make(selector, { type: "button", onclick }, text);
    const remove = () => confirm(`Delete the ${kind} “${rule.name}”?`) && this.#send(null);
    const actions = [
      rule && button("button.bad", "Delete", remove),
      make("span.muted.clip.grow", {}, seen),
      button("button", "Remove last point", () => this.#removeLastPoint()),
      button("button", "Cancel", () => this.close()),
      this.#save,
    ];
    const onsubmit = (event) => {
      event.preventDefault();
      this.#send({ [kind]: this.#read() });
    };
    const parts = [make("p.bar", {}, KINDS[kind].hint), make("div.fields", {}, ...fields), this.#mistake];
    return make("form.editor", { onsubmit }, ...parts, make("div.bar", {}, ...actions));
  }

  /** The rule as the form has it, with any setting that the form lacks left as it was. */
  #read() {
    const { rule, labels, anchor, snapshot, clip, direction, dwell_alarm_s: dwell } = this.form.elements;
    return {
      ...this.#options.rule,
      name: rule.value.trim(),
      points: this.#points,
      labels: labels.value
        .split(",")
        .map((label) => label.trim())
        .filter(Boolean),
      anchor: anchor.value,
      snapshot: snapshot.checked,
      clip: clip.checked,
      ...(direction ? { direction: direction.value } : { dwell_alarm_s: dwell.value ? dwell.valueAsNumber : null }),
    };
  }

  async #send(rule) {
    this.#save.disabled = true;
    const { camera, revision } = this.#options;
    const body = JSON.stringify({ camera, replaces: this.replaces, rule, if_revision: revision });
    try {
      const response = await request("api/rules", {
        method: "POST",
        headers: { "content-type": "application/json" },
        body,
      });
      this.close((await response.json()).saved_in);
    } catch (refusal) {
      this.#changed();
      setText(this.#mistake, refusal.message);
      this.#mistake.hidden = false;
    }
  }

  #removeLastPoint() {
    this.#points.pop();
    this.#changed();
  }

  #press(event) {
    if (event.button !== 0) return;
    const point = this.#pointAt(event);
    const near = this.#points.findIndex((other) => this.#isNear(point, other));
    if (near < 0 && this.#points.length === KINDS[this.kind].most) return;
    this.#held = near < 0 ? this.#points.push(point) - 1 : near;
    event.target.setPointerCapture(event.pointerId);
    this.#changed();
  }

  #drag(event) {
    if (this.#held === null) return;
    const point = this.#pointAt(event);
    if (this.kind === "line" && this.#points.length === 1) {
      if (this.#isNear(point, this.#points[0])) return;
      this.#held = 1;
    }
    this.#points[this.#held] = point;
    this.#changed();
  }

  #pointAt({ clientX, clientY }) {
    const { left, top, width, height } = this.#options.canvas.getBoundingClientRect();
    const tidy = (share) => (share < SNAP ? 0 : share > 1 - SNAP ? 1 : Math.round(share * 1000) / 1000);
    return [tidy((clientX - left) / width), tidy((clientY - top) / height)];
  }

  #isNear([x1, y1], [x2, y2]) {
    const { clientWidth, clientHeight } = this.#options.canvas;
    return Math.hypot((x2 - x1) * clientWidth, (y2 - y1) * clientHeight) < GRAB_PIXELS;
  }

  #changed() {
    this.#save.disabled = this.#points.length < KINDS[this.kind].least;
    this.#mistake.hidden = true;
    this.#options.onChange();
  }
}
