// Keeps the parts of the page in step with the appliance.

import { Camera } from "./camera.js";
import { showCharts } from "./charts.js";
import { ask, byId, make, repeat } from "./dom.js";
import { offerCameras, offerMarking, refreshEvents } from "./events.js";
import { showOffline, showStatus } from "./status.js";

let cameras = new Map();
const noCameras = make("p.card.bar.muted", {}, "No cameras yet. Add a [[camera]] table to the configuration.");

async function refresh() {
  const state = await ask("api/state");
  if (!state) return showOffline();
  showStatus(state);

  const previous = cameras;
  cameras = new Map(state.cameras.map(({ name }) => [name, previous.get(name) ?? new Camera(name, refresh)]));
  for (const [name, camera] of previous) if (!cameras.has(name)) camera.close();
  const cards = cameras.size ? [...cameras.values()].map((camera) => camera.card) : [noCameras];
  const list = byId("cameras");
  if (list.children.length !== cards.length || cards.some((card, index) => list.children[index] !== card)) {
    list.replaceChildren(...cards);
  }
  for (const config of state.cameras) {
    cameras.get(config.name).update(
      config,
      state.health.cameras.find(({ name }) => name === config.name),
      state.health.inspections?.filter(({ camera }) => camera === config.name),
      state.revision,
    );
  }
  offerCameras([...cameras.keys()]);
  offerMarking(state.health.vision.collected != null);
}

repeat(1000, refresh);
repeat(1000, refreshEvents);
repeat(3000, async () => showCharts(await ask("api/history")));
