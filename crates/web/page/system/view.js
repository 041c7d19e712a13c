// The system view: heat and power, the broker, the PLC, updates and support.

import { commandButton, outcomeLine } from "../action.js";
import { get, repeat } from "../api.js";
import { card, fill, labelled, make, select, whenChanged } from "../dom.js";
import { dateTime, duration, listed, number, sentence, words } from "../text.js";
import { chartGrid, showCharts } from "./charts.js";
import { plcCard } from "./plc.js";
import { supportCard } from "./support.js";
import { tiles } from "./tiles.js";

const SPANS = [
  ["", "Latest readings"],
  ["24", "Last day"],
  ["168", "Last week"],
];

const unit = (value, name) => value != null && `${number(value)} ${name}`;
const usage = (used) => used && `${number(used.used_bytes / 1e9)} of ${number(used.total_bytes / 1e9)} GB used`;
const against = (value, limit, name) =>
  value != null && listed(unit(value, name), limit && `limit ${unit(limit, name)}`);

// Each gives pairs of a name and a value. A pair without a value is left out.
const boardFacts = ({ health: { board, power } }) => [
  ["Board", board.module ?? (board.simulated ? "Simulated" : "No Jetson or GPU")],
  ["Governor", listed(sentence(power.state), power.cause && words(power.cause))],
  ["Temperature", against(board.temperature_c, power.max_temp_c, "°C")],
  ["Power", against(board.power_w, power.budget_w, "W")],
  ["Frames allowed", unit(power.load_budget_fps, "fps over all cameras")],
  ["Power mode", board.power_mode],
  ["Fan", unit(board.fan_percent, "%")],
  ["Memory", usage(board.memory)],
  ["Disk", usage(board.disk)],
];

const brokerFacts = ({ health: { mqtt, outbox } }) => [
  ["Broker", mqtt?.broker ?? "None is configured"],
  ["Connection", mqtt && (mqtt.connected ? `MQTT ${mqtt.protocol}` : (mqtt.problem?.message ?? "Not connected"))],
  ["Last problem", mqtt?.last_problem && `${dateTime(mqtt.last_problem.since)}: ${mqtt.last_problem.message}`],
  ["Certificate expires", mqtt?.certificate_expires && dateTime(mqtt.certificate_expires)],
  [
    "Events waiting",
    listed(number(outbox.depth), outbox.oldest_age_s > 5 && `oldest ${duration(outbox.oldest_age_s)}`),
  ],
  ["Events lost", number(outbox.dropped)],
];

const softwareFacts = ({ health, update }) => [
  ["Version", health.version],
  ["Engine", listed(health.vision.engine, health.vision.fallback)],
  ["Running for", duration(health.uptime_s)],
  ["Clock", health.clock_synchronised ? "Synchronised" : "Not synchronised"],
  ["Last update", update && listed(dateTime(update.time), words(update.stage), update.version, update.reason)],
  ["Progress", unit(update?.percent, "%")],
];

export function systemView({ state, signal }) {
  const canChange = state.role !== "viewer";
  const glance = tiles();
  const [board, broker, software] = [boardFacts, brokerFacts, softwareFacts].map(factList);
  const span = select(SPANS, "", { ariaLabel: "Period of the charts" });
  let now = state.now;
  const loadCharts = async () => {
    const from = span.value && new Date(Date.parse(now) - span.value * 3600000).toISOString();
    showCharts(await get("api/history", { from }).catch(() => null));
  };
  span.onchange = loadCharts;
  repeat(5000, loadCharts, signal);
  const cards = [
    card("Heat and power", null, board.element, canChange && powerControls(state.health.board)),
    card("Broker", null, broker.element),
    card("Software", null, software.element, canChange && softwareControls()),
    plcCard(signal),
    canChange && supportCard(),
  ];
  return {
    element: make("div.stack", {}, glance.element, make("div", {}, span), chartGrid, make("div.columns", {}, cards)),
    update(latest) {
      now = latest.now;
      for (const part of [glance, board, broker, software]) part.update(latest);
    },
  };
}

function factList(factsOf) {
  const element = make("dl.facts");
  const update = (state) => {
    const facts = factsOf(state).filter(([, value]) => value);
    const rows = () => facts.flatMap(([name, value]) => [make("dt.muted", {}, name), make("dd", {}, value)]);
    whenChanged(element, facts, () => fill(element, rows()));
  };
  return { element, update };
}

function powerControls({ power_mode, power_modes, power_w }) {
  const line = outcomeLine();
  const budget = make("input", { name: "budget_w", type: "number", min: 1, step: "any", placeholder: "As configured" });
  const modes = power_modes.map((it) => [it, it]);
  const mode = select(modes, power_mode ?? "", { name: "mode" });
  const setBudget = { fields: () => ({ command: "set_budget", budget_w: budget.value ? budget.valueAsNumber : null }) };
  const setMode = { fields: () => ({ command: "set_power_mode", mode: mode.value }) };
  const row = (title, control, text, action) =>
    make("div.bar.end", {}, labelled(title, control), commandButton(text, line, action));
  return make(
    "div",
    {},
    power_w != null && row("Budget until the next restart (W)", budget, "Set budget", setBudget),
    modes.length > 0 && row("Power mode", mode, "Set mode", setMode),
    line,
  );
}

function softwareControls() {
  const line = outcomeLine();
  const url = make("input", { name: "url", type: "url", placeholder: "https://" });
  const action = (text, question, fields) => commandButton(text, line, { question, fields });
  const install = action("Install", "Install this update and reboot?", () => ({ command: "update", url: url.value }));
  const others = [
    action("Undo the update", "Reboot into the system from before the update?", () => ({ command: "update_rollback" })),
    action("Restart", "Restart the service? Nothing is counted meanwhile.", () => ({ command: "restart" })),
    action("Reboot", "Reboot the board? Nothing is counted meanwhile.", () => ({ command: "reboot" })),
  ];
  const updating = make("div.bar.end", {}, labelled("Address of a signed update", url), install);
  return make("div", {}, updating, make("div.bar", {}, others), line);
}
