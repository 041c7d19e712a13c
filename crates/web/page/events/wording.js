// An event in words.

import { dateTime, duration, listed, number, sentence, words } from "../text.js";

/** Fields that the title shows, or that are of no use to a person. */
const NOT_DETAIL = new Set(
  `id epoch seq boot_id clock_synchronised time kind camera rule label track box part result snapshot snapshot_ready
   marked_ready clip clip_ready sha256 digest request command step cause comparison earlier_name`.split(/\s+/),
);
/** Fields whose text someone has chosen. */
const NAMES = new Set(["alarm", "verdict", "model", "mode", "version", "set_aside_as"]);
const VERBS = new Map([
  ["line_crossed", "crossed"],
  ["zone_entered", "entered"],
  ["zone_left", "left"],
  ["dwell_exceeded", "stayed too long in"],
]);

export function titleOf({ kind, label, track, rule, part, result, from, to, earlier_name }) {
  if (kind === "inspection") return `${rule}${part && ` #${part}`}: ${words(result)}`;
  if (kind === "coverage_gap") return `Not covered for ${duration((Date.parse(to) - Date.parse(from)) / 1000)}`;
  if (kind === "rule_renamed") return `${earlier_name} renamed to ${rule}`;
  return VERBS.has(kind) ? `${label} #${track} ${VERBS.get(kind)} ${rule}` : listed(sentence(kind), rule);
}

export function detailsOf(fields) {
  const shown = Object.entries(fields).filter(
    ([name, value]) => !NOT_DETAIL.has(name) && value != null && value !== false && value !== "",
  );
  return listed(fields.cause && fields.kind === "power_state" && words(fields.cause), ...shown.map(describe));
}

function describe([name, value]) {
  if (name.endsWith("_ms")) return `${words(name.slice(0, -3))} ${Math.round(value)} ms`;
  if (name.endsWith("_s")) return `${words(name.slice(0, -2))} ${value < 120 ? `${number(value)} s` : duration(value)}`;
  if (["from", "to", "counted_at"].includes(name)) return `${words(name)} ${dateTime(value)}`;
  if (name === "route")
    return { file: "from the file", page: "from the page", mqtt: "by command" }[value] ?? words(value);
  if (name === "totals") return listed(...Object.entries(value).map(([rule, { all }]) => `${rule}: ${pairs(all)}`));
  if (value === true) return words(name);
  if (Array.isArray(value)) return value.join("; ");
  if (typeof value === "object") return pairs(value);
  if (typeof value === "string") return NAMES.has(name) ? value : words(value);
  return `${words(name)} ${Number.isInteger(value) ? value : value.toFixed(2)}`;
}

const pairs = (values = {}) =>
  Object.entries(values)
    .map(([key, value]) => `${words(key)} ${value}`)
    .join(", ");
