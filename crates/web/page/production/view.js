// The production view: what each rule has counted in a period.

import { remember } from "../address.js";
import { get, reasonOf, repeat } from "../api.js";
import { attentionList } from "../attention.js";
import { button, card, fill, labelled, make, select, setText, whenChanged } from "../dom.js";
import { dateTime, sentence, zoneNote } from "../text.js";
import { rulesIn, stopsOf } from "./figures.js";
import { Report } from "./report.js";

const REFRESH_MS = 10000;
const HOUR_MS = 3600000;
/** The most events that one answer has. */
const MAX_EVENTS = 5000;

/** The plant's date, some days before `now`. */
const day = (now, back) =>
  new Date(Date.parse(dateTime(now).slice(0, 10)) - back * 24 * HOUR_MS).toISOString().slice(0, 10);

/** Each period's name, its usual step, and its ends. Without ends, the appliance takes the running shift or day. */
const PERIODS = {
  "": ["This shift", "hour", () => ({})],
  hour: ["Last hour", "minute", (now) => ({ from: new Date(now - (now % 60000) - HOUR_MS).toISOString() })],
  today: ["Today", "hour", (now) => ({ from: day(now, 0) })],
  yesterday: ["Yesterday", "hour", (now) => ({ from: day(now, 1), to: day(now, 0) })],
  week: ["Last 7 days", "day", (now) => ({ from: day(now, 6) })],
  month: ["Last 30 days", "day", (now) => ({ from: day(now, 29) })],
  dates: ["Between dates", "hour", (now, { from, to }) => ({ from, to })],
};

export function productionView({ query, state: first, signal }) {
  let state = first;
  let reports = new Map();
  let lastAsked = 0;
  const attention = attentionList();
  const form = choiceForm(query, state);
  const said = make("p.bar.muted");
  const warning = make("p.note.warn", { role: "status", hidden: true });
  const grid = make("div.reports");
  const wall = button("", () => showWall(!document.body.classList.contains("filled")), { id: "wall" });
  const choices = () => Object.fromEntries(new FormData(form));
  const keep = () => remember({ ...choices(), wall: document.body.classList.contains("filled") });
  const redraw = () => reports.forEach((report) => report.draw());

  function showWall(isWall) {
    document.body.classList.toggle("filled", isWall);
    setText(wall, isWall ? "Show the controls" : "Wall display");
    keep();
    redraw();
  }

  function warn(text) {
    warning.hidden = !text;
    setText(warning, text);
  }

  async function load() {
    const asked = ++lastAsked;
    const { period, by, camera, ...dates } = choices();
    const [, usualStep, endsOf] = PERIODS[period] ?? PERIODS[""];
    const ends = endsOf(Date.parse(state.now), dates);
    const cameras = state.cameras.filter(({ name }) => !camera || name === camera);
    try {
      const { periods } = await get("api/totals", { ...ends, by: by || usualStep, camera });
      const stops = await fetchStops(cameras, periods);
      if (asked === lastAsked) show(periods, stops, cameras);
    } catch (error) {
      if (asked !== lastAsked) return;
      warn(`The totals cannot be read: ${reasonOf(error)}.`);
      grid.classList.add("stale");
    }
  }

  function show(periods, stops, cameras) {
    const order = cameras.map(({ name }) => name);
    const rules = rulesIn(periods, order);
    const earlier = reports;
    reports = new Map(rules.map((it) => [it.join("/"), earlier.get(it.join("/")) ?? new Report(...it)]));
    const cards = [...reports.values()].map(({ element }) => element);
    const none = make("p.card.bar", {}, "Nothing counts in this period. Draw a line or a zone under Set-up.");
    whenChanged(grid, rules, () => fill(grid, cards.length ? cards : none));
    grid.classList.remove("stale");
    reports.forEach((report, key) => report.show(periods, stops.get(key)));
    const span = periods.length ? `From ${dateTime(periods[0].from)} to ${dateTime(periods.at(-1).to)}. ` : "";
    setText(said, span + zoneNote());
    const isWhole = periods.every(({ complete }) => complete);
    warn(isWhole ? "" : "The history does not have all of this period, so these figures may be short.");
  }

  form.onchange = () => {
    for (const field of form.querySelectorAll(".dates")) field.hidden = form.elements.period.value !== "dates";
    keep();
    return load();
  };
  form.onsubmit = (submit) => submit.preventDefault();
  addEventListener("resize", redraw, { signal });
  showWall(Boolean(query.wall));
  repeat(REFRESH_MS, load, signal);
  return {
    element: make("div.stack", {}, attention.element, card("Production", wall, form, said), warning, grid),
    update(latest) {
      state = latest;
      attention.update(latest);
    },
  };
}

function choiceForm(query, { cameras, has_shifts }) {
  const choice = (title, name, choices) => labelled(title, select(choices, query[name], { name, id: name }));
  const periods = Object.entries(PERIODS)
    .filter(([key]) => has_shifts || key !== "today")
    .map(([key, [title]]) => [key, key || has_shifts ? title : "Today"]);
  const steps = ["minute", "hour", has_shifts && "shift", "day"].filter(Boolean).map((it) => [it, sentence(it)]);
  const date = (name) => {
    const field = labelled(sentence(name), make("input", { name, type: "datetime-local", value: query[name] ?? "" }));
    field.classList.add("dates");
    return Object.assign(field, { hidden: query.period !== "dates" });
  };
  return make(
    "form.fields.controls",
    { ariaLabel: "Period" },
    choice("Period", "period", periods),
    ["from", "to"].map(date),
    choice("By", "by", [["", "Automatic"], ...steps]),
    choice("Camera", "camera", [["", "All"], ...cameras.map(({ name }) => [name, name])]),
  );
}

/** By `CAMERA/RULE`, for each rule that an idle alarm watches. The one that is raised soonest counts. */
async function fetchStops(cameras, periods) {
  const stops = new Map();
  if (periods.length === 0) return stops;
  const [from, to] = [periods[0].from, periods.at(-1).to];
  for (const { name: camera, alarms } of cameras) {
    const idle = alarms.filter(({ when }) => when === "idle").sort((one, other) => other.for_s - one.for_s);
    if (idle.length === 0) continue;
    const filter = { camera, kind: "alarm_raised,alarm_cleared" };
    const events = (await get("api/events", { ...filter, to: from, limit: 200 })).reverse();
    for (let page = { length: MAX_EVENTS }, after = "0"; page.length === MAX_EVENTS; after = page.at(-1)?.id) {
      page = await get("api/events", { ...filter, from, to, after });
      events.push(...page);
    }
    for (const { name, rule, for_s } of idle) {
      const own = events.filter(({ alarm }) => alarm === `${camera}/${name}`);
      stops.set(`${camera}/${rule}`, stopsOf(own, for_s, Date.parse(from), Date.parse(to)));
    }
  }
  return stops;
}
