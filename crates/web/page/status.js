// The header, the alarms and the row of tiles.

import { byId, duration, make, sentence, setText, whenChanged, words } from "./dom.js";

const listed = (...parts) => parts.filter(Boolean).join(" · ");

// Each gives a headline, a line of detail, and a tone.
const TILES = {
  Cameras({ health: { cameras } }) {
    const working = cameras.filter((it) => it.state === "streaming" && !it.picture && !it.below_floor).length;
    const fps = cameras.reduce((sum, camera) => sum + camera.fps, 0);
    return [`${working} of ${cameras.length}`, `${fps.toFixed(1)} frames/s`, working < cameras.length && "warn"];
  },
  Model({ health: { vision } }) {
    if (!vision.ready) return ["Loading", vision.model, "warn"];
    return [vision.model, listed(`${vision.engine} engine`, vision.fallback)];
  },
  Broker({ health: { mqtt } }) {
    if (!mqtt) return ["None", "No [mqtt] table"];
    return mqtt.connected ? ["Connected", mqtt.broker] : ["Not connected", mqtt.problem?.message ?? mqtt.broker, "bad"];
  },
  Backlog({ health: { outbox } }) {
    const age = outbox.oldest_age_s > 5 && `oldest ${duration(outbox.oldest_age_s)}`;
    const detail = listed(age, outbox.dropped && `${outbox.dropped} lost`) || "None lost";
    return [`${outbox.depth.toLocaleString()} event${outbox.depth === 1 ? "" : "s"}`, detail];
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

const tiles = Object.entries(TILES).map(([title, describe]) => {
  const [headline, detail] = [make("strong.clip"), make("p.muted.clip")];
  const card = make("div.card.tile", {}, make("p.muted", {}, title), headline, detail);
  byId("tiles").append(card);
  return { card, headline, detail, describe };
});

export function showStatus(state) {
  const { node, alarms, board, cameras } = state.health;
  document.body.classList.remove("offline");
  document.title = `${node} · Linewatch`;
  setText(byId("node"), node);
  const tones = tiles.map(({ card, headline, detail, describe }) => {
    const [main, more, tone] = describe(state);
    setText(headline, main);
    setText(detail, more);
    headline.className = `clip ${tone || ""}`;
    card.title = `${main}\n${more}`;
    return tone;
  });
  // A process alarm's key names its camera, which its message does not.
  const raised = Object.entries(alarms).map(([key, message]) => (key.includes("/") ? `${key}: ${message}` : message));
  const messages = [...new Set([...raised, ...cameras.flatMap(unknownAlarms), ...board.problems])];
  showAlarms(messages);
  const cannotInspect = state.health.inspections?.some(({ ready }) => !ready);
  if (messages.length || cannotInspect || tones.some(Boolean)) showVerdict("Needs attention", "warn");
  else showVerdict("All is well", "good");
}

function unknownAlarms({ name, alarms }) {
  const unknown = Object.entries(alarms).filter(([, alarm]) => alarm.state === "unknown" && !alarm.raised);
  return unknown.map(([alarm]) => `${name}/${alarm}: unknown, until the camera has seen enough to tell`);
}

export function showOffline() {
  document.body.classList.add("offline");
  showVerdict("No connection", "bad");
  showAlarms(["The appliance does not answer, so what is shown is out of date. Trying again."]);
}

function showVerdict(text, tone) {
  setText(byId("verdict"), text);
  byId("verdict").className = `pill ${tone}`;
}

function showAlarms(messages) {
  const list = byId("alarms");
  list.hidden = messages.length === 0;
  whenChanged(list, messages, () => list.replaceChildren(...messages.map((text) => make("p.bad", {}, text))));
}
