// The forms of a camera's own settings.

import { labelled, select } from "../dom.js";
import { amount, byClass, choice, flag, password, slider, text } from "./fields.js";
import { differences, itemDifferences } from "./patch.js";
import { cameraIn } from "./rule-forms.js";

/** A model's `score`, unless its table has one. */
export const USUAL_SCORE = 0.25;
const DEMO_MODEL_NOTE = " The default model knows only the demo’s parts: upload your own under Models.";
export const forcing = flag("force", "Keep another model even if it finds far less or far more");

export const modelIn = (tables, name) => (name && name !== "default" ? tables.models?.[name] : tables.model);
/** Where the CPU was chosen, a further model must not bring back the alarm that there is no GPU. */
export const deviceOfNewModel = (tables) => (tables.model.device === "cpu" ? "cpu" : undefined);
export const modelPatch = (name, changes) =>
  name && name !== "default" ? { models: { [name]: changes } } : { model: changes };

/** The address, after a list of the `attached` USB and CSI cameras that fills it in. */
function sourceField(attached) {
  const [key, build] = text("source", "Address", {
    required: true,
    placeholder: "rtsp://192.168.1.64/stream",
    // The node would take a bare IP address for a file's name.
    pattern: String.raw`(?!\s*\d+(\.\d+){3}).*`,
    title: "A network camera's address begins with its protocol, such as rtsp://",
  });
  if (!attached.length) return [key, build];
  const choices = [["", "None: type an address"], ...attached.map(({ source, name }) => [source, `${name}, ${source}`])];
  const withList = (value) => {
    const { element, read } = build(value);
    const address = element.querySelector("input");
    const list = select(choices, "", { name: "attached" });
    list.onchange = () => {
      address.value = list.value;
    };
    address.oninput = () => {
      list.value = choices.some(([source]) => source === read()) ? read() : "";
    };
    address.oninput();
    return { element: [labelled("Camera on this device", list), element], read };
  };
  return [key, withList];
}

/** Without `name`, it adds a camera. */
export function cameraForm(name, { tables, local_cameras: attached }) {
  const isFree = ({ source }) => ![tables.camera ?? []].flat().some((it) => it.source === source && it.name !== name);
  const models = Object.keys(tables.models ?? {}).map((it) => [it, it]);
  const modelFields = [
    choice("model", "Model", [[undefined, "The default"], ...models]),
    choice("classifier", "Classifier", [[undefined, "None"], ...models]),
    forcing,
  ];
  const hasDemoModel = tables.model.path === "builtin:conveyor";
  const unless = name ? ", unless it is down already and keeps its address" : "";
  const turns = [90, 180, 270].map((degrees) => [degrees, `${degrees}° clockwise`]);
  return {
    title: name ? "Camera settings" : "Add a camera",
    hint: `The camera is tried first, and is saved only if it gives a picture${unless}.${hasDemoModel ? DEMO_MODEL_NOTE : ""}`,
    saveText: "Try and save",
    waitText: "Trying the camera, for up to 30 seconds…",
    fields: [
      !name && text("name", "Name", { required: true, maxLength: 64 }),
      sourceField(attached.filter(isFree)),
      text("username", "User name"),
      password("password", "Password"),
      amount("fps", "Frames analysed a second", { min: 0.01 }),
      amount("min_fps", "Slowed to no less than", { min: 0, placeholder: "What its rules need" }),
      amount("priority", "Priority: higher is slowed last", { step: 1 }),
      choice("rotate", "Turn the picture", [[undefined, "As it comes"], ...turns]),
      amount("moved_alarm_s", "Alarm on a moved view after (s), 0 for never", { min: 0, placeholder: "10" }),
      flag("skip_still", "Rest while nothing moves"),
      ...(models.length ? modelFields : []),
    ].filter(Boolean),
    find: name && ((all) => cameraIn(all, name)),
    patch: (before, after) => ({ camera: [itemDifferences(before, after)] }),
    removal: () => ({ camera: [{ name, remove: true }] }),
  };
}

export const regionForm = (camera) => ({
  title: "Region",
  hint: "Only this part of the picture is analysed. Delete it to analyse all.",
  fields: [],
  find: (tables) => cameraIn(tables, camera.name) && { region: cameraIn(tables, camera.name).region },
  patch: (_, { region }) => ({ camera: [{ name: camera.name, region }] }),
  removal: camera.region && (() => ({ camera: [{ name: camera.name, unset: ["region"] }] })),
});

export const thresholdForm = (camera, labels) => ({
  title: "Thresholds",
  hint: "The picture shows each object's score, and in grey what would be dropped. The model reports none under 40% of the saved score.",
  fields: [
    slider("score", "Lowest score, on every camera with this model", USUAL_SCORE),
    byClass("scores", "On this camera, for one class", labels, { type: "number", min: 0, max: 1, step: "any" }, Number),
    flag("force", "Keep the scores even if far less would be found"),
  ],
  find: (tables) => ({ score: modelIn(tables, camera.model)?.score, scores: cameraIn(tables, camera.name)?.scores }),
  patch(before, after) {
    const { score, ...own } = differences(before, after);
    return { camera: [{ name: camera.name, ...own }], ...(score !== undefined && modelPatch(camera.model, { score })) };
  },
});
