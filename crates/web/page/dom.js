// What every part of the page shares. Elements are only ever built here, from text, so no name can become markup.

const REQUEST_TIMEOUT_MS = 12000;

/** `make("p.muted", { title }, "text", child)`. */
export function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.filter((child) => child != null));
  return element;
}

export const byId = (id) => document.getElementById(id);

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

export const words = (name) => name.replaceAll("_", " ");
export const sentence = (name) => words(name).replace(/^./, (first) => first.toUpperCase());
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function duration(seconds) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([length]) => seconds >= 2 * length) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

/** Fetches from the appliance, and throws its own words if it refuses. */
export async function request(path, options = {}) {
  // `location` is used because fetch refuses a base address with a login in it.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS), ...options });
  if (!response.ok) throw new Error((await response.text()) || response.statusText);
  return response;
}

/** The answer as JSON, or null if the appliance gives none. */
export const ask = (path) =>
  request(path)
    .then((response) => response.json())
    .catch(() => null);

/** Repeats `step` with a pause between, and not at all in a hidden tab. */
export async function repeat(pauseMs, step) {
  for (;;) {
    if (!document.hidden) await step().catch(reportError);
    await sleep(pauseMs);
  }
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
