// Elements are only ever built here, from text, so no name can become markup.

/** `make("p.muted", { title }, "text", child)`. A child that is nothing or `false` is left out. */
export function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes.filter(Boolean));
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat().filter((child) => child != null && child !== false);

export const fill = (element, ...children) => element.replaceChildren(...present(children));
export const byId = (id) => document.getElementById(id);
export const button = (text, onclick, more = {}) => make("button", { type: "button", onclick, ...more }, text);
export const labelled = (title, control) => make("label.field", {}, make("span.muted", {}, title), control);

/** A section with a heading, and `actions` beside that. */
export const card = (title, actions, ...children) =>
  make("section.card", {}, make("div.bar", {}, make("h2.grow", {}, title), actions), ...children);

/** `choices` are pairs of a value and its text. A value that is not among them is added, so that it is never lost. */
export function select(choices, value = "", properties = {}) {
  const all = choices.some(([known]) => known === value) ? choices : [...choices, [value, value]];
  return make("select", properties, ...all.map(([own, text]) => new Option(text, own, false, own === value)));
}

export function table(headings, rows) {
  const row = (cells, tag) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  const body = make("tbody", {}, ...rows.map((cells) => row(cells, "td")));
  return make("table", {}, make("thead", {}, row(headings, "th")), body);
}

/** Leaves unchanged text alone, so that it can be selected. */
export function setText(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

/** Calls `rebuild` only when `data` differs from what `element` last showed. */
export function whenChanged(element, data, rebuild) {
  const json = JSON.stringify(data);
  if (shown.get(element) === json) return;
  shown.set(element, json);
  rebuild();
}
const shown = new WeakMap();

const colours = {};
/** One of the style sheet's colours. */
export function colour(name) {
  colours[name] ||= getComputedStyle(document.body).getPropertyValue(`--${name}`);
  return colours[name];
}

/** Clears a canvas, matches it to the screen's pixels, and gives a context that draws in CSS pixels. */
export function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  return { pen, width, height };
}
