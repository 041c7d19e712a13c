// What needs a person's attention. The page says that all is well only while this list is empty.

import { addressOf } from "./address.js";
import { button, fill, make, setText, whenChanged } from "./dom.js";
import { capital, listed, number, plural, sentence, words } from "./text.js";

/** What each of `health.dropped` has cost. The others lose nothing of production. */
const LOSSES = {
  tracks: ["object", "not followed, so counts may be short"],
  snapshots: ["snapshot", "not saved"],
  clips: ["clip", "not saved"],
  plc_results: ["result", "never taken by the PLC"],
  pulses: ["output pulse", "missed"],
};

/** More would push the cameras off a small screen, so the rest open on request. */
const MAX_ROWS = 5;

/** A camera's state in a word, its `rate` against what was asked, and the `problem` if it has one. */
export function cameraStatus(config, health) {
  const camera = health.cameras.find(({ name }) => name === config.name) ?? { state: "connecting" };
  const { state, reason, detail, picture } = camera;
  if (state !== "streaming") {
    const problem = listed(sentence(reason ?? state), detail);
    return { word: sentence(state), tone: reason ? "bad" : "warn", rate: "", problem, isDown: true };
  }
  const asked = `of ${number(config.fps)} fps`;
  const { cause } = health.power;
  const limit = health.power.load_budget_fps != null && cause ? words(cause) : null;
  const why = limit ?? (health.vision.overload_fps != null ? "the engine is overloaded" : "set by command");
  const isSlowed = camera.target_fps < config.fps * 0.98;
  const isSourceSlow = camera.source_fps > 0 && camera.source_fps < config.fps * 0.9;
  const rate = isSlowed
    ? `slowed to ${number(camera.target_fps)} ${asked}, ${why}`
    : `${number(camera.fps)} ${asked}${isSourceSlow ? `, the camera sends ${number(camera.source_fps)}` : ""}`;
  const status = (word, tone, problem) => ({ word, tone, rate, problem, isDown: false });
  if (camera.target_fps === 0 && isSlowed) return status("Stopped", "bad", `detection is stopped, ${why}`);
  if (picture) return status(sentence(picture), "bad", `the picture is ${picture}`);
  if (camera.below_floor) {
    const need = camera.needed_fps > camera.fps && `its parts need ${number(camera.needed_fps)} fps`;
    return status("Too slow", "bad", listed(`too few frames to count reliably: ${rate}`, need));
  }
  return isSlowed ? status("Slowed", "warn", rate) : status("Streaming", "good", null);
}

/** Each has its `text`, a `tone` and an `address` to look at. The gravest come first. */
export function problemsOf({ health, cameras }) {
  const { vision, mqtt, board, power, outbox } = health;
  const found = [];
  const add = (text, tone = "bad", path = ["system"], loss = null) => {
    if (text && !found.some((other) => other.text === text)) found.push({ text, tone, address: addressOf(path), loss });
  };
  // Those with the same problem share a row.
  const addGrouped = (all) => {
    for (const problem of new Set(all.map((it) => it.problem))) {
      const group = all.filter((it) => it.problem === problem);
      const path = group.length === 1 ? ["live", group[0].camera] : ["live"];
      add(problem && `${group.map(({ name }) => name).join(", ")}: ${problem}`, group[0].tone, path);
    }
  };
  const statuses = cameras.map((it) => ({ ...cameraStatus(it, health), name: it.name, camera: it.name }));
  addGrouped(statuses.filter(({ isDown }) => isDown));
  add(!vision.ready && "The model is not serving, so nothing is counted");
  for (const [key, message] of Object.entries(health.alarms)) {
    // Each inspection that is not ready is listed below.
    if (key === "inspection_not_ready") continue;
    // A process alarm's key names its camera, which its message does not.
    if (key.includes("/")) add(`${key}: ${message}`, "bad", ["live", key.split("/")[0]]);
    else if (key !== "mqtt") add(capital(message));
    // A refusal is also the reason for having no connection, which is listed below.
    else add((mqtt?.connected || message !== mqtt?.problem?.message) && `Broker: ${message}`);
  }
  addGrouped(statuses.filter(({ isDown }) => !isDown));
  const unknown = { problem: "unknown, until the camera has seen enough to tell", tone: "warn" };
  const unknownAlarms = ({ name: camera, alarms }) =>
    Object.entries(alarms ?? {})
      .filter(([, { state, raised }]) => state === "unknown" && !raised)
      .map(([alarm]) => ({ ...unknown, name: `${camera}/${alarm}`, camera }));
  addGrouped(health.cameras.flatMap(unknownAlarms));
  for (const { camera, name, ready, reason } of health.inspections ?? []) {
    add(!ready && `${camera}/${name} cannot inspect: ${reason}`, "bad", ["live", camera]);
  }
  add(vision.overload_fps != null && `The engine is overloaded: it manages ${number(vision.overload_fps)} fps`, "warn");
  const brokerProblem = mqtt?.problem?.message.replace(`${mqtt.broker}: `, "");
  add(mqtt?.connected === false && listed(`The broker ${mqtt.broker} is not connected`, brokerProblem));
  add(board.throttled && listed("The board is throttled", ...board.throttle_causes.map(words)));
  add(power.degraded && `Recovery has nothing left to try: ${power.degraded}`);
  for (const problem of board.problems) add(problem, "warn");
  // It is listed again once `version` differs from the one that was acknowledged.
  const addLoss = (count, [noun, fate], key, version, countedSince = 0) => {
    const loss = { key: `${health.node} ${key}`, value: version };
    const isNew = count > 0 && !isAcknowledged(loss, countedSince);
    add(isNew && `${plural(count, noun)} ${fate}`, "bad", ["system"], loss);
  };
  // With no broker, a full outbox loses events for ever, so that is acknowledged only once.
  const fate = mqtt ? "lost on the way to the broker" : "lost from the outbox, since no broker is configured";
  addLoss(outbox.dropped, ["event", fate], "events", mqtt ? `${outbox.epoch} ${outbox.dropped}` : String(outbox.epoch));
  // These count from 0 again when the service starts, so the same number may be another loss.
  const started = Date.parse(health.time) - (health.uptime_s + 1) * 1000;
  for (const [key, loss] of Object.entries(LOSSES)) {
    addLoss(health.dropped[key], loss, key, `${health.boot_id} ${health.dropped[key]}`, started);
  }
  return found.sort((one, other) => (one.tone !== "bad") - (other.tone !== "bad"));
}

const isAcknowledged = ({ key, value }, since) =>
  localStorage.getItem(key) === value && Number(localStorage.getItem(`${key} at`)) >= since;

function acknowledge({ key, value }, health) {
  localStorage.setItem(key, value);
  localStorage.setItem(`${key} at`, Date.parse(health.time));
}

/** A loss never clears by itself, so it stays until someone at this browser has said that they have seen it. */
export function attentionList() {
  let health;
  const first = make("ul.attention", { ariaLabel: "Needs attention" });
  const row = ({ text, tone, address, loss }) =>
    make(
      `li.note.bar.${tone}`,
      {},
      make("a.grow", { href: address }, text),
      loss && button("Acknowledge", () => acknowledge(loss, health)),
    );
  // Made once, so that it stays open and keeps the focus while the list changes.
  const summary = make("summary");
  const others = make("ul.attention");
  const rest = make("details.note.bad", {}, summary, others);
  const element = make("div.attention", {}, first, rest);
  const update = (state) => {
    ({ health } = state);
    const problems = problemsOf(state);
    const later = problems.slice(MAX_ROWS);
    element.hidden = problems.length === 0;
    rest.hidden = later.length === 0;
    whenChanged(element, problems, () => {
      fill(first, problems.slice(0, MAX_ROWS).map(row));
      fill(others, later.map(row));
      setText(summary, `${later.length} more`);
    });
  };
  return { element, update };
}
