// The events view: the history, a page at a time. The list changes only when the reader asks.

import { remember } from "../address.js";
import { get, queryOf, reasonOf, repeat } from "../api.js";
import { button, card, fill, labelled, make, select, setText } from "../dom.js";
import { capital, dateTime, listed, zoneNote } from "../text.js";
import { clipLink, thumbnail } from "./viewer.js";
import { detailsOf, titleOf } from "./wording.js";

const PAGE = 50;
const KINDS = [
  ["", "All"],
  ["line_crossed", "Crossings"],
  ["zone_entered,zone_left,dwell_exceeded", "Zones"],
  ["inspection", "Inspections"],
  ["alarm_raised,alarm_cleared", "Alarms"],
  ["coverage_gap,events_lost", "Gaps and losses"],
  ["camera_changed,picture_fault,picture_restored,resolution_changed", "Cameras"],
  ["period_closed,context_changed", "Hours, shifts and batches"],
  ["config_changed,config_rejected,model_changed,counter_reset,rule_added,rule_renamed", "Changes"],
  ["power_state,power_mode,recovery,restarted,board_fault,worker_restarted,update", "System"],
];

export function eventsView({ query, state, signal }) {
  let latest = state;
  const form = filterForm(query, state);
  const list = make("ol", { id: "event-list" });
  const said = make("p.muted.grow", { role: "status" });
  const exporter = make("a.button", { id: "export", download: "" }, "Export CSV");
  const newest = button("Newest", () => load({}), { id: "newest" });
  const newer = button("Newer", () => load({ after: events[0].id }), { id: "newer" });
  const older = button("Older", () => load({ before: events.at(-1).id }), { id: "older" });
  const filter = () => Object.fromEntries(new FormData(form));
  let events = [];
  /** Only the answer to the last question is shown. */
  let lastAsked = 0;

  async function load(cursor) {
    const asked = ++lastAsked;
    exporter.href = `api/events.csv?${queryOf(filter())}`;
    const page = await get("api/events", { ...filter(), ...cursor, limit: PAGE }).catch(reasonOf);
    if (asked !== lastAsked || signal.aborted) return;
    if (!Array.isArray(page)) return setText(said, `The events cannot be read: ${page}.`);
    if (cursor.after && page.length < PAGE) return load({});
    if (cursor.before && page.length === 0 && events.length) return setText(said, "There are no older events.");
    events = cursor.after ? page.reverse() : page;
    const isFirstPage = !cursor.before && !cursor.after;
    remember({ ...filter(), before: !isFirstPage && events[0]?.id + 1 });
    fill(list, ...events.map((fields) => row(fields, () => latest)));
    newer.disabled = isFirstPage || events.length === 0;
    older.disabled = events.length < PAGE || !events[0].id;
    newest.classList.remove("primary");
    setText(said, `${events.length ? "" : "No events match. "}${zoneNote()}`);
  }

  async function lookForNewer() {
    const [first] = await get("api/events", { ...filter(), limit: 1 }).catch(() => []);
    if (!first || signal.aborted) return;
    if (events.length === 0) return load({});
    newest.classList.toggle("primary", first.seq !== events[0].seq);
  }

  form.onchange = () => load({});
  form.onsubmit = (submit) => submit.preventDefault();
  load({ before: query.before }).then(() => repeat(2000, lookForNewer, signal));
  return {
    element: card("Events", exporter, form, make("div.bar", {}, said, newest, newer, older), list),
    update(next) {
      latest = next;
    },
  };
}

function filterForm(query, { cameras }) {
  const counted = cameras.flatMap(({ counts }) => [counts?.lines, counts?.zones, counts?.inspections]);
  const rules = counted.flatMap((byName) => Object.entries(byName ?? {}));
  const labels = rules.flatMap(([, count]) => Object.keys(count.labels ?? {}));
  const choice = (name, choices) => select(choices, query[name], { name, id: `event-${name}` });
  const input = (name, more) => make("input", { name, id: `event-${name}`, value: query[name] ?? "", ...more });
  // The history also has names that are no longer configured, so these are only suggested.
  const suggesting = (title, name, names) => {
    const options = [...new Set(names)].sort().map((it) => new Option(it));
    const control = input(name, { placeholder: "All", autocomplete: "off" });
    control.setAttribute("list", `${name}-names`);
    return [labelled(title, control), make("datalist", { id: `${name}-names` }, options)];
  };
  const ruleNames = rules.map(([name]) => name);
  const withSnapshot = input("snapshot", { type: "checkbox", value: "true", checked: Boolean(query.snapshot) });
  return make(
    "form.fields",
    { ariaLabel: "Filters" },
    labelled("Camera", choice("camera", [["", "All"], ...cameras.map(({ name }) => [name, name])])),
    labelled("Kind", choice("kind", KINDS)),
    suggesting("Rule", "rule", ruleNames),
    suggesting("Label or result", "label", [...labels, "pass", "fail", "no_result"]),
    suggesting("Verdict", "verdict", ["good", "defective"]),
    ["from", "to"].map((end) => labelled(capital(end), input(end, { type: "datetime-local" }))),
    make("label.check", {}, withSnapshot, "With a snapshot"),
  );
}

function row(fields, stateNow) {
  const title = titleOf(fields);
  const time = dateTime(fields.time);
  const caption = `${title}, ${time}`;
  const details = make("p.muted", {}, listed(fields.camera, detailsOf(fields)));
  return make(
    "li.bar",
    {},
    make("time.muted", { dateTime: fields.time }, time),
    make("div.grow", {}, make("p", {}, title), details),
    fields.clip_ready && clipLink(fields, caption),
    fields.snapshot_ready && thumbnail(fields, caption, stateNow),
  );
}
