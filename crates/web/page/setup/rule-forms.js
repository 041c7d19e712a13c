// The forms of a camera's lines, zones, masks, alarms and inspections.

import { Refusal } from "../api.js";
import { amount, byClass, choice, classes, flag, repeated, text } from "./fields.js";
import { limits, measurements } from "./limits.js";
import { differences, isSame, itemDifferences } from "./patch.js";

export const cameraIn = (tables, name) => tables.camera?.find((camera) => camera.name === name);

const nameField = text("name", "Name", { required: true, maxLength: 64 });
const evidence = [flag("snapshot", "Save snapshots"), flag("clip", "Save clips")];
const namesOf = (rules = []) => rules.map(({ name }) => name);
const ruleNames = (camera) => [...namesOf(camera.line), ...namesOf(camera.zone)];

const counting = ({ camera, labels, verdicts }) => [
  choice("anchor", "Judged by the box's", [
    [undefined, "Centre"],
    ["bottom", "Bottom edge"],
  ]),
  ...evidence,
  classes("labels", "Counts only these. With none ticked, all count", labels),
  classes("verdicts", "Counts only these verdicts", verdicts),
  limits("within", "Count only objects within limits", camera),
  limits("outside", "Count only objects outside limits", camera),
];

/** `6`, or `5-6`. */
function parseAmount(written) {
  const ends = written.split("-").map(Number);
  return ends.length === 1 ? ends[0] : ends;
}

const paired = (names) => names.map((it) => [it, it]);

/** What an inspection demands in one place. */
const checking = ({ camera, labels, verdicts }) => [
  choice("zone", "Checks", [[undefined, "The whole picture"], ...paired(namesOf(camera.zone))]),
  choice("inside", "Inside each", [[undefined, "Not inside an object"], ...paired(labels)]),
  byClass("expect", "How many there must be, as 6 or 5-6", labels, { pattern: "\\d+(-\\d+)?" }, parseAmount),
  classes("verdicts", "Verdicts that pass", verdicts),
  measurements("measure", labels, camera),
];

/** By the key of each list. `known` has the camera's table, and the `labels` and `verdicts` of its models. */
const FIELDS = {
  line: (known) => [
    nameField,
    choice("direction", "Counts", [
      [undefined, "Both ways"],
      ["forward", "Forward"],
      ["backward", "Backward"],
    ]),
    ...counting(known),
  ],
  zone: (known) => [
    nameField,
    amount("min_dwell_s", "Counts after (s)", { min: 0, placeholder: "0" }),
    amount("dwell_alarm_s", "Stayed too long after (s)", { min: 0.1, placeholder: "Never" }),
    ...counting(known),
  ],
  mask: ({ labels }) => [
    text("name", "Name", { maxLength: 64 }),
    classes("labels", "Hides only these. With none ticked, all are hidden", labels),
  ],
  alarm: ({ camera }) => [
    nameField,
    choice("rule", "Watches", paired(ruleNames(camera))),
    choice("when", "Raised when", [
      ["idle", "Nothing passes"],
      ["slow", "Fewer parts a minute pass"],
      ["above", "More are in the zone"],
      ["below", "Fewer are in the zone"],
      ["dwell", "One stays in the zone"],
    ]),
    amount("limit", "Limit, for fewer or more", { min: 0 }),
    amount("for_s", "For (s)", { min: 0 }),
    ...evidence,
  ],
  inspection: ({ camera, labels, verdicts }) => [
    nameField,
    choice("trigger", "Triggered by", [["command", "A command"], ...ruleNames(camera).map((rule) => [{ rule }, rule])]),
    amount("deadline_ms", "Deadline (ms)", { min: 10, step: 1, placeholder: "200" }),
    amount("delay_ms", "Delay (ms)", { step: 1, placeholder: "0" }),
    amount("anomaly_limit", "Limit of a taught model", { min: 0.01, max: 1 }),
    amount("sure_score", "Unsure under this score", { min: 0, max: 1, placeholder: "0" }),
    flag("snapshot", "Save snapshots of rejects"),
    ...checking({ camera, labels, verdicts }),
    repeated("check", "further check", checking({ camera, labels, verdicts })),
  ],
};

/** The options of the form for one of a camera's rules, or without `rule` for a further one. */
export function ruleForm(kind, rule, known) {
  const inCamera = (changes) => ({ camera: [{ name: known.camera.name, ...changes }] });
  const presentCamera = (tables) => cameraIn(tables, known.camera.name) ?? {};
  const isIt = (other) => (kind === "mask" ? isSame(other, rule) : other.name === rule.name);
  const canBeNamed = kind === "line" || kind === "zone";
  const form = {
    title: rule ? `Edit the ${kind} ${rule.name ?? ""}` : `Add ${/^[ai]/.test(kind) ? "an" : "a"} ${kind}`,
    fields: FIELDS[kind](known),
    find: rule && ((tables) => presentCamera(tables)[kind]?.find(isIt)),
    patch: (before, after, tables) =>
      inCamera({
        [kind]: [itemDifferences(before, after)],
        ...(before && canBeNamed && following(presentCamera(tables), before.name, after.name)),
      }),
    removal({ name }, tables) {
      const users = canBeNamed ? Object.entries(following(presentCamera(tables), name, "")) : [];
      const named = users.flatMap(([list, items]) => items.map((item) => `the ${list} “${item.name}”`));
      if (named.length) throw new Refusal(`it is used by ${named.join(" and ")}. Change or delete that first.`);
      return inCamera({ [kind]: [{ name, remove: true }] });
    },
  };
  if (kind !== "mask" || !rule) return form;
  // A mask need not have a name to be found by, so the whole list is written.
  const replaced = (tables, ...others) => {
    const masks = presentCamera(tables).mask.flatMap((mask) => (isIt(mask) ? others : mask));
    return inCamera({ unset: ["mask"], mask: masks.map((mask) => ({ ...differences({}, mask), add: true })) });
  };
  return { ...form, patch: (_, after, tables) => replaced(tables, after), removal: (_, tables) => replaced(tables) };
}

/** The changes by which alarms and inspections go on naming a rule that is renamed. */
function following({ alarm = [], inspection = [] }, from, to) {
  if (from === to) return {};
  const renamed = (table, key) => (table?.[key] === from ? { ...table, [key]: to } : table);
  const changes = (items, change) =>
    items.map((item) => itemDifferences(item, change(item))).filter((it) => Object.keys(it).length > 1);
  const lists = {
    alarm: changes(alarm, (item) => renamed(item, "rule")),
    inspection: changes(inspection, (item) => ({
      ...renamed(item, "zone"),
      trigger: renamed(item.trigger, "rule"),
      check: item.check?.map((check) => renamed(check, "zone")),
    })),
  };
  return Object.fromEntries(Object.entries(lists).filter(([, list]) => list.length));
}
