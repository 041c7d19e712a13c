// The state of each part of the appliance, at a glance.

import { make, setText } from "../dom.js";
import { duration, listed, sentence, words } from "../text.js";

// Each gives a headline, a line of detail, and a tone.
const TILES = {
  Cameras({ health: { cameras } }) {
    const working = cameras.filter((it) => it.state === "streaming" && !it.picture && !it.below_floor).length;
    const fps = cameras.reduce((sum, camera) => sum + camera.fps, 0);
    return [`${working} of ${cameras.length}`, `${fps.toFixed(1)} frames/s`, working < cameras.length && "warn"];
  },
  Model({ health: { vision } }) {
    if (!vision.ready) return ["Loading", vision.model, "warn"];
    return [vision.model, `${vision.engine} engine`, vision.fallback && "warn"];
  },
  Broker({ health: { mqtt } }) {
    if (!mqtt) return ["None", "No [mqtt] table"];
    return mqtt.connected ? ["Connected", mqtt.broker] : ["Not connected", mqtt.problem?.message ?? mqtt.broker, "bad"];
  },
  Backlog({ health: { outbox } }) {
    const age = outbox.oldest_age_s > 5 && `oldest ${duration(outbox.oldest_age_s)}`;
    const detail = listed(age, outbox.dropped && `${outbox.dropped} lost`) || "None lost";
    return [`${outbox.depth.toLocaleString()} event${outbox.depth === 1 ? "" : "s"}`, detail, outbox.dropped && "warn"];
  },
  Governor({ health: { board, power } }) {
    const module = board.simulated ? "Simulated board" : board.module;
    const detail = listed(module, board.power_mode, power.cause && words(power.cause)) || "No Jetson or GPU";
    if (board.throttled) return ["Throttled", detail, "bad"];
    return [sentence(power.state), detail, { shedding: "warn", stopped: "bad" }[power.state]];
  },
  Software({ health, update }) {
    if (!update) return [health.version, `Up ${duration(health.uptime_s)} · no update yet`];
    const percent = update.percent != null && `${update.percent}%`;
    return [health.version, listed(`Update ${words(update.stage)}`, update.version, percent, update.reason)];
  },
};

export function tiles() {
  const all = Object.entries(TILES).map(([title, describe]) => {
    const [headline, detail] = [make("strong"), make("p.muted")];
    return {
      tile: make("div.card.tile", {}, make("p.muted", {}, title), headline, detail),
      headline,
      detail,
      describe,
    };
  });
  const update = (state) => {
    for (const { headline, detail, describe } of all) {
      const [main, more, tone] = describe(state);
      setText(headline, main);
      setText(detail, more);
      headline.className = tone || "";
    }
  };
  return { element: make("div.tiles", {}, ...all.map(({ tile }) => tile)), update };
}
