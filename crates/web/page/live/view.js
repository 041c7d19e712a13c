// The live view: what needs attention, and then every camera, or one that fills the screen.

import { attentionList } from "../attention.js";
import { fill, make, whenChanged } from "../dom.js";
import { Camera } from "./camera.js";

export function liveView({ path: [only], signal }) {
  const attention = attentionList();
  const grid = make(`div.cameras${only ? ".single" : ""}`);
  const link = (href, text) => make("a", { href }, text);
  const none = only
    ? make("p.card.bar", {}, `There is no camera named “${only}”.`, link("#/live", "All cameras"))
    : make("p.card.bar", {}, "No cameras yet.", link("#/setup/add-camera", "Add a camera"));
  let cameras = new Map();
  signal.addEventListener("abort", () => cameras.forEach((camera) => camera.close()));

  function update(state) {
    attention.update(state);
    const shown = state.cameras.filter(({ name }) => !only || name === only);
    const previous = cameras;
    cameras = new Map(shown.map(({ name }) => [name, previous.get(name) ?? new Camera(name, Boolean(only))]));
    for (const [name, camera] of previous) if (!cameras.has(name)) camera.close();
    const cards = [...cameras.values()].map(({ card }) => card);
    whenChanged(grid, [...cameras.keys()], () => fill(grid, cards.length ? cards : none));
    for (const config of shown) cameras.get(config.name).update(config, state.health);
  }

  return { element: make("div.stack", {}, attention.element, grid), update };
}
