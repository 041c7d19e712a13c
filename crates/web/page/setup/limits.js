// The controls for limits on an object's size and angle, and the form of the scale that turns pixels into millimetres.

import { amount, choice, folded, interval, nested, repeated } from "./fields.js";

function ranges({ scale }) {
  const unit = scale ? "mm" : "px";
  return [
    interval("length", `Length (${unit})`),
    interval("width", `Width (${unit})`),
    interval("area", `Area (${unit}²)`),
    interval("angle", "Angle (°)"),
  ];
}

/** A rule's `within` or `outside`. */
export const limits = (key, title, camera) => folded(title, nested(key, ranges(camera)));

/** An inspection's `measure`, which is a table by class, and is shown as a list. */
export function measurements(key, labels, camera) {
  const classes = labels.map((label) => [label, label]);
  const [, build] = repeated(key, "measurement", [choice("label", "Measure each", classes), ...ranges(camera)]);
  return [
    key,
    (value = {}) => {
      const list = build(Object.entries(value).map(([label, own]) => ({ label, ...own })));
      const read = () => {
        const byClass = new Map();
        for (const { label, ...own } of list.read() ?? []) {
          const given = Object.entries(own).filter(([, range]) => range !== undefined);
          byClass.set(label, { ...byClass.get(label), ...Object.fromEntries(given) });
        }
        return byClass.size ? Object.fromEntries(byClass) : undefined;
      };
      return { element: list.element, read };
    },
  ];
}

export const scaleForm = (camera, find) => ({
  title: "Scale",
  hint: "Limits on size are in pixels without a scale, and in millimetres with one. Saving it converts none of them.",
  fields: [amount("mm", "Distance between the marks (mm)", { min: 0.001, required: true })],
  find: (tables) => find(tables) && (find(tables).scale ?? {}),
  patch: (_, { points, mm }) => ({ camera: [{ name: camera.name, scale: { points, mm } }] }),
  removal: camera.scale && (() => ({ camera: [{ name: camera.name, unset: ["scale"] }] })),
});
