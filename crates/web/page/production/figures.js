// What the history's totals and alarms say of production. Pure.

const GOOD = /^(good|ok|pass(ed)?)$/i;
/** The same words make a box red. */
const DEFECT = /defect|reject/i;

const sum = (values) => values.reduce((total, value) => total + value, 0);
/** A zone's exits are the same parts again. */
const partsIn = (tallies = {}) => sum(Object.entries(tallies).map(([key, count]) => (key === "left" ? 0 : count)));

function addUp(all, group) {
  const totals = new Map();
  for (const [name, tallies] of all.flatMap((own) => Object.entries(own?.[group] ?? {}))) {
    totals.set(name, (totals.get(name) ?? 0) + partsIn(tallies));
  }
  return [...totals].filter(([, count]) => count > 0);
}

/** One rule's figures over some periods. `good` is null if nothing tells good parts from bad ones. */
export function figuresOf(periods, camera, rule) {
  const all = periods.map(({ cameras }) => cameras[camera]?.totals[rule]);
  const tally = (key) => sum(all.map((own) => own?.all[key] ?? 0));
  const parts = sum(all.map((own) => partsIn(own?.all)));
  const uncovered = sum(periods.map(({ cameras }) => cameras[camera]?.uncovered_s ?? 0));
  if (all.some((own) => ["pass", "fail", "no_result"].some((key) => key in (own?.all ?? {})))) {
    const split = ["pass", "fail", "no_result"].map((key) => [key.replace("_", " "), tally(key)]);
    return { parts, uncovered, good: tally("pass"), split, isInspection: true };
  }
  const [labels, verdicts] = [addUp(all, "labels"), addUp(all, "verdicts")];
  const named = (totals, pattern) => sum(totals.map(([name, count]) => (pattern.test(name) ? count : 0)));
  const defects = named(verdicts, DEFECT) || named(labels, DEFECT);
  const good = named(verdicts, GOOD) || (defects ? parts - defects : null);
  const backward = tally("backward") ? [["backward", tally("backward")]] : [];
  return { parts, uncovered, good, split: [...verdicts, ...labels, ...backward] };
}

/** Every camera and rule that the periods have, in the order of the configuration. */
export function rulesIn(periods, order) {
  const found = new Map(order.map((camera) => [camera, new Set()]));
  for (const [camera, { totals }] of periods.flatMap(({ cameras }) => Object.entries(cameras))) {
    found.set(camera, new Set([...(found.get(camera) ?? []), ...Object.keys(totals)]));
  }
  return [...found].flatMap(([camera, rules]) => [...rules].map((rule) => [camera, rule]));
}

/**
 * The stops between two times in milliseconds, from one idle alarm's events, oldest first. The first may be from
 * before. A stop began `idleS` before its alarm.
 */
export function stopsOf(events, idleS, from, to) {
  const stops = [];
  for (const { kind, time } of events) {
    const last = stops.at(-1);
    const isStopped = last?.end === Infinity;
    if (kind === "alarm_raised" && !isStopped) stops.push({ start: Date.parse(time) - idleS * 1000, end: Infinity });
    if (kind === "alarm_cleared" && isStopped) last.end = Date.parse(time);
  }
  const lengths = stops.map(({ start, end }) => (Math.min(end, to) - Math.max(start, from)) / 1000);
  const within = lengths.filter((seconds) => seconds > 0);
  return { count: within.length, seconds: sum(within) };
}
