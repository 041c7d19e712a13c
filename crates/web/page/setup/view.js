// The set-up view: a page for each camera, and those for the whole appliance.

import { outcomeLine, say } from "../action.js";
import { addressOf } from "../address.js";
import { get, reasonOf } from "../api.js";
import { fill, make, whenChanged } from "../dom.js";
import { cameraPage } from "./camera.js";
import { Editing } from "./editing.js";
import { addCameraPage, modelsPage, plantPage, revisionsPage } from "./tables.js";

/** Each gives its `element` and `show(settings)`, and may give `update(state)`. */
const PAGES = new Map([
  ["add-camera", ["Add a camera", addCameraPage]],
  ["models", ["Models", modelsPage]],
  ["plant", ["Shifts and pictures", plantPage]],
  ["revisions", ["Revisions", revisionsPage]],
]);

export function setupView({ path, state, signal }) {
  if (state.role === "viewer") {
    const signIn = make("a", { href: `sign-in${location.hash}` }, "Sign in with the other password");
    return { element: make("p.card.bar", {}, "This sign-in may only look.", signIn) };
  }
  const [first] = state.cameras;
  const usual = first ? ["camera", first.name] : ["add-camera"];
  const [key, camera] = PAGES.has(path[0]) || (path[0] === "camera" && path[1]) ? path : usual;
  const links = make("nav.tabs", { ariaLabel: "Set-up" });
  const outcome = outcomeLine();
  const editing = new Editing(signal, outcome, reload);
  const context = { editing, outcome, reload, signal };
  const page = camera ? cameraPage(camera, context) : PAGES.get(key)[1](context);
  /** What the settings were last read for. A model's classes are known only once it serves. */
  let readFor = null;
  let lastAsked = 0;
  let lastShown = 0;

  async function reload() {
    const asked = ++lastAsked;
    try {
      const settings = await get("api/settings");
      // An answer may be overtaken by a later one.
      if (asked < lastShown) return;
      lastShown = asked;
      editing.tables = settings.tables;
      whenChanged(page.element, settings, () => page.show(settings));
    } catch (error) {
      readFor = null;
      say(outcome, `The settings cannot be read: ${reasonOf(error)}.`, "bad");
    }
  }

  function link(title, ...own) {
    const isCurrent = own[0] === key && own[1] === camera;
    return make("a", { href: addressOf(["setup", ...own]), ariaCurrent: isCurrent ? "page" : null }, title);
  }

  function update(latest) {
    const names = latest.cameras.map(({ name }) => name);
    const others = [...PAGES].map(([own, [title]]) => link(title, own));
    whenChanged(links, names, () => fill(links, ...names.map((name) => link(name, "camera", name)), others));
    page.update?.(latest);
    const version = `${latest.revision} ${latest.health.vision.digest}`;
    if (version !== readFor) reload();
    readFor = version;
  }

  return {
    element: make("div.stack", {}, links, outcome, page.element),
    update,
    hasUnsavedWork: () => editing.hasUnsavedWork,
  };
}
