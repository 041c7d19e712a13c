// The controls of a form. Each is given its key's value, and gives its `element` and a way to `read` the new one.
// What is left empty reads as undefined, which is the key's default.

import { button, labelled, make, select } from "../dom.js";

const input = (key, title, properties, read) => (value) => {
  const control = make("input", { name: key, autocomplete: "off", ...properties(value) });
  return { element: labelled(title, control), read: () => read(control, value) };
};

export const text = (key, title, more = {}) => [
  key,
  input(
    key,
    title,
    (value) => ({ value: value ?? "", ...more }),
    (control) => control.value.trim() || undefined,
  ),
];

export const amount = (key, title, more = {}) => [
  key,
  input(
    key,
    title,
    (value) => ({ type: "number", step: "any", value: value ?? "", ...more }),
    (control) => (control.value === "" ? undefined : control.valueAsNumber),
  ),
];

/** The stored one is never shown, and stays unless another is typed. */
export const password = (key, title) => [
  key,
  input(
    key,
    title,
    (value) => ({ type: "password", autocomplete: "new-password", placeholder: value ? "Unchanged" : "" }),
    (control, value) => control.value || value,
  ),
];

/** Names with commas between. */
export const names = (key, title, more = {}) => [
  key,
  input(
    key,
    title,
    (value) => ({ value: [value ?? []].flat().join(", "), ...more }),
    (control) => unlessEmpty(control.value.split(",").flatMap((part) => part.trim() || [])),
  ),
];

const unlessEmpty = (list) => (list.length ? list : undefined);
const tick = (properties, title) => {
  const control = make("input", { type: "checkbox", ...properties });
  return { control, element: make("label.check", {}, control, title) };
};
const group = (title, children) => make("fieldset", {}, make("legend.muted", {}, title), children);

export const flag = (key, title) => [
  key,
  (value) => {
    const { control, element } = tick({ name: key, checked: Boolean(value) }, title);
    return { element, read: () => control.checked || undefined };
  },
];

/** `choices` are pairs of a value and its text. The value can be anything that JSON can hold. */
export const choice = (key, title, choices) => [
  key,
  (value) => {
    const encode = (own) => (own === undefined ? "" : JSON.stringify(own));
    const isOffered = choices.some(([own]) => encode(own) === encode(value));
    const all = isOffered || value === undefined ? choices : [...choices, [value, describe(value)]];
    const options = all.map(([own, words]) => [encode(own), words]);
    const control = select(options, value === undefined ? options[0]?.[0] : encode(value), { name: key });
    return { element: labelled(title, control), read: () => (control.value ? JSON.parse(control.value) : undefined) };
  },
];

const describe = (value) => (typeof value === "object" ? Object.entries(value).flat().join(" ") : String(value));

/** Any of a model's classes, so that none can be mistyped. */
export const classes = (key, title, offered) => [
  key,
  (value) => {
    const chosen = [value ?? []].flat();
    const ticks = [...new Set([...offered, ...chosen])].map((label) =>
      tick({ name: key, value: label, checked: chosen.includes(label) }, label),
    );
    const read = () => unlessEmpty(ticks.flatMap(({ control }) => (control.checked ? control.value : [])));
    const elements = ticks.map(({ element }) => element);
    return { element: ticks.length ? group(title, elements) : null, read };
  },
];

/** A table with a value for any of a model's classes. `parse` reads one from its text. */
export const byClass = (key, title, offered, properties, parse) => [
  key,
  (value = {}) => {
    const given = new Map(Object.entries(value));
    const controls = [...new Set([...offered, ...given.keys()])].map((label) => {
      const written = [given.get(label) ?? []].flat().join("-");
      return [label, make("input", { name: `${key}.${label}`, autocomplete: "off", value: written, ...properties })];
    });
    const read = () => {
      const filled = controls.flatMap(([label, control]) => (control.value ? [[label, parse(control.value)]] : []));
      return filled.length ? Object.fromEntries(filled) : undefined;
    };
    const elements = controls.map(([label, control]) => labelled(label, control));
    return { element: controls.length ? group(title, elements) : null, read };
  },
];

export const slider = (key, title, usual) => [
  key,
  (value = usual) => {
    const shown = make("output", {}, String(value));
    const control = make("input", { name: key, type: "range", min: 0.01, max: 1, step: 0.01, value });
    control.oninput = () => shown.replaceChildren(control.value);
    const element = make("label.field", {}, make("span.muted", {}, `${title}: `, shown), control);
    return { element, read: () => control.valueAsNumber };
  },
];

/** The lowest and the highest. Once one is given, the other is needed. */
export const interval = (key, title) => [
  key,
  (value = []) => {
    const ends = ["from", "to"].map((end, index) => {
      const properties = { name: `${key}.${end}`, ariaLabel: `${title} ${end}`, placeholder: end };
      return make("input", { type: "number", step: "any", value: value[index] ?? "", ...properties });
    });
    const isGiven = () => ends.some((end) => end.value !== "");
    const oninput = () => ends.forEach((end) => Object.assign(end, { required: isGiven() }));
    const element = make("div.field", { oninput }, make("span.muted", {}, title), make("div.pair", {}, ends));
    return { element, read: () => (isGiven() ? ends.map((end) => end.valueAsNumber) : undefined) };
  },
];

/** A table inside the form's own. The keys that it has no control for stay as they are. */
export const nested = (key, fields) => [
  key,
  (value = {}) => {
    const controls = fields.map(([own, build]) => [own, build(value[own])]);
    const read = () => {
      const given = controls.map(([own, control]) => [own, control.read()]);
      const isEmpty = given.every(([, own]) => own === undefined);
      return isEmpty ? undefined : { ...value, ...Object.fromEntries(given) };
    };
    return { element: make("div.fields", {}, ...controls.map(([, { element }]) => element)), read };
  },
];

/** Shows only `title` until it is opened, unless it has a value. */
export const folded = (title, [key, build]) => [
  key,
  (value) => {
    const { element, read } = build(value);
    const details = make("details.part", { open: value !== undefined }, make("summary", {}, title), element);
    details.addEventListener("invalid", () => Object.assign(details, { open: true }), { capture: true });
    return { element: details, read };
  },
];

/** A list of tables, to which the reader adds and from which they remove. */
export const repeated = (key, noun, fields) => [
  key,
  (values = []) => {
    const [, build] = nested(key, fields);
    const rows = new Set();
    const adder = button(`Add a ${noun}`, () => add().querySelector("select, input")?.focus(), { name: `add-${key}` });
    const element = make("div.list", {}, adder);
    function add(value) {
      const row = build(value);
      const remove = () => {
        rows.delete(row);
        part.remove();
        adder.focus();
      };
      const part = make("div.part", {}, row.element, make("div.bar", {}, button(`Remove this ${noun}`, remove)));
      rows.add(row);
      adder.before(part);
      return part;
    }
    values.forEach(add);
    return { element, read: () => unlessEmpty([...rows].flatMap((row) => row.read() ?? [])) };
  },
];
