// The pages of set-up that are about no one camera.

import { commandButton } from "../action.js";
import { addressOf } from "../address.js";
import { button, card, fill, make } from "../dom.js";
import { dateTime, listed } from "../text.js";
import { USUAL_SCORE, cameraForm, deviceOfNewModel, forcing, modelIn, modelPatch } from "./camera-forms.js";
import { choice, flag, names, slider, text } from "./fields.js";
import { differences } from "./patch.js";
import { uploadCard } from "./upload.js";

const ROUTES = { file: "the file", page: "the page", mqtt: "a command", last_good: "a fallback" };

/** A page whose `contents` give way to a form. They are given the settings, and a maker of buttons that open one. */
function listPage(editing, contents) {
  const [list, formPlace] = [make("div.stack"), make("div")];
  const opener = (id, title, options, more) =>
    button(title, () => editing.open(options, id, formPlace, list), { id, ...more });
  return { element: make("div", {}, list, formPlace), show: (settings) => fill(list, contents(settings, opener)) };
}

const row = (title, detail, action) =>
  make("li.bar.rule", {}, make("div.grow", {}, make("p", {}, title), make("p.muted", {}, detail)), action);

export function addCameraPage({ editing }) {
  const element = make("div");
  const onClosed = (camera) => {
    location.hash = addressOf(camera ? ["setup", "camera", camera.name] : ["live"]);
  };
  let isShown = false;
  return {
    element,
    show(settings) {
      if (!isShown) editing.open({ ...cameraForm(undefined, settings), onClosed }, "view", element, make("div"));
      isShown = true;
    },
  };
}

/** Without `name`, it adds a model. */
function modelForm(name, files) {
  return {
    title: name ? `Edit the model ${name}` : "Add a model",
    hint: "Another model runs beside the one that serves, and takes over only if their results are alike.",
    saveText: "Try and save",
    waitText: "Loading and trying the model, which can take minutes…",
    fields: [
      !name && text("name", "Name", { required: true, maxLength: 64 }),
      choice(
        "path",
        "File",
        files.map((path) => [path, path.split("/").at(-1)]),
      ),
      slider("score", "Lowest score", USUAL_SCORE),
      forcing,
    ].filter(Boolean),
    find: name && ((tables) => modelIn(tables, name)),
    patch(before, { name: added, ...after }, tables) {
      const own = name ? after : { ...after, device: deviceOfNewModel(tables) };
      return modelPatch(name ?? added, differences(before ?? {}, own));
    },
    removal: name !== "default" && (() => modelPatch(name, { remove: true })),
  };
}

export function modelsPage({ editing, reload }) {
  let upload;
  return listPage(editing, ({ tables, labels, model_files: uploaded }, opener) => {
    const models = [["default", tables.model], ...Object.entries(tables.models ?? {})];
    const files = [...new Set([...uploaded, ...models.map(([, model]) => model.path)])];
    const rows = models.map(([name, model], index) => {
      const edit = opener(`edit-model-${index}`, "Edit", modelForm(name, files), { ariaLabel: `Edit ${name}` });
      return row(name, listed(model.path, labels[name]?.join(", ")), edit);
    });
    upload ??= uploadCard(Boolean(tables.mqtt?.model_key), reload);
    const add = opener("add-model", "Add a model", modelForm(undefined, files));
    return [card("Models", add, make("ul", {}, rows)), upload];
  });
}

const tableForm = (key, title, fields) => ({
  title,
  fields,
  find: (tables) => tables[key] ?? {},
  patch: (before, after) => ({ [key]: differences(before, after) }),
});

export const plantPage = ({ editing }) =>
  listPage(editing, ({ tables: { shifts, snapshots, collect } }, opener) => {
    const zones = ["UTC", ...Intl.supportedValuesOf("timeZone")].map((it) => [it, it]);
    const shiftFields = [
      choice("timezone", "Time zone", zones),
      names("starts", "Shifts start at", { placeholder: "06:00, 14:00, 22:00" }),
    ];
    const shiftForm = {
      ...tableForm("shifts", "Shifts", shiftFields),
      patch: (before, after) => ({ shifts: differences(before, { timezone: "UTC", ...after }) }),
    };
    const marking = "Mark the object in snapshots";
    const collecting = "Collect frames for labelling, which “This was wrong” needs";
    const edit = (id, form) => opener(`edit-${id}`, "Edit", form, { ariaLabel: `Edit ${form.title}` });
    const onOff = (isOn) => (isOn ? "On" : "Off");
    const rows = [
      row(
        "Shifts",
        listed(shifts?.timezone ?? "UTC", shifts?.starts?.join(", ") || "no shifts"),
        edit("shifts", shiftForm),
      ),
      row(
        marking,
        onOff(snapshots?.marked),
        edit("snapshots", tableForm("snapshots", "Snapshots", [flag("marked", marking)])),
      ),
      row(
        collecting,
        onOff(collect?.enabled),
        edit("collect", tableForm("collect", "Collecting", [flag("enabled", collecting)])),
      ),
    ];
    return card("Shifts and pictures", null, make("ul", {}, rows));
  });

export const revisionsPage = ({ editing, outcome, reload }) =>
  listPage(editing, ({ revisions, revision: inForce }) => {
    const rows = revisions.map(({ time, summary: { revision, route, changes } }) => {
      const goBack = commandButton("Go back to this", outcome, {
        fields: () => ({ command: "rollback_config", revision, if_revision: inForce }),
        question: `Go back to revision ${revision}? The later ones stay in this list.`,
        ariaLabel: `Go back to this: revision ${revision}`,
        onDone: reload,
      });
      const title = `Revision ${revision}, ${dateTime(time)}, from ${ROUTES[route] ?? route}`;
      return row(title, changes.join("\n"), revision === inForce ? make("span.pill.good", {}, "In force") : goBack);
    });
    return card("Revisions", null, make("ul.revisions", {}, rows));
  });
