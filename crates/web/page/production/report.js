// One rule's production: its figures, a bar for each period, and the same as a table.

import { addressOf } from "../address.js";
import { colour, fill, make, surface, table, whenChanged } from "../dom.js";
import { dateTime, duration, listed, number } from "../text.js";
import { figuresOf } from "./figures.js";

const MARGIN = { top: 16, bottom: 18 };

const yieldOf = ({ good, parts }) =>
  good === null || !parts ? "–" : `${number(Math.floor((good / parts) * 1000) / 10)}%`;
const startOf = ({ from }) => dateTime(from).slice(0, 16);

export class Report {
  #camera;
  #rule;
  #periods = [];
  #figures = make("dl.figures");
  #split = make("p.bar.muted");
  #aboutStops = make("p.bar.muted.controls");
  #canvas = make("canvas", { role: "img", ariaLabel: "Parts in each period. The table has the figures." });
  #rows = make("div");
  #details = make("details", { ontoggle: () => this.#tabulate() }, make("summary", {}, "Table"), this.#rows);

  constructor(camera, rule) {
    this.#camera = camera;
    this.#rule = rule;
    const title = make("div.bar", {}, make("h2", {}, `${camera} · ${rule.replace(/^deleted\/(.*)/, "$1 (deleted)")}`));
    this.element = make("section.card.report", {}, title, this.#figures, this.#canvas, this.#split, this.#details);
    this.#figures.after(this.#aboutStops);
    const alarms = make("a", { href: addressOf(["setup", "camera", camera]) }, "add an alarm under Set-up");
    const advice = ["To record stops, ", alarms, " that is raised when nothing passes."];
    fill(this.#aboutStops, make("span", {}, advice));
  }

  /** `stops` is null if the rule has no alarm that records them. */
  show(periods, stops) {
    const whole = figuresOf(periods, this.#camera, this.#rule);
    this.#periods = periods.map((period) => ({ ...period, ...figuresOf([period], this.#camera, this.#rule) }));
    const figure = (title, value, note, tone = "") =>
      make("div", {}, make("dt.muted", {}, title), make(`dd.value.${tone}`, {}, value), make("dd.muted", {}, note));
    const isShort = whole.uncovered >= 1;
    const noStops = whole.isInspection ? "see a line or zone" : "not recorded";
    fill(
      this.#figures,
      figure("Parts", number(whole.parts)),
      figure(
        "Yield",
        yieldOf(whole),
        whole.good === null ? "no verdicts" : `${number(whole.parts - whole.good)} not good`,
      ),
      figure("Stops", stops ? number(stops.count) : "–", stops ? duration(stops.seconds) : noStops),
      figure("Not covered", duration(whole.uncovered), isShort && "may be short", isShort ? "warn" : ""),
    );
    this.#aboutStops.hidden = Boolean(stops || whole.isInspection) || this.#rule.startsWith("deleted/");
    fill(this.#split, listed(...whole.split.map(([name, count]) => `${name} ${number(count)}`)));
    this.#tabulate();
    this.draw();
  }

  draw() {
    const periods = this.#periods;
    if (periods.length === 0) return;
    const { pen, width, height } = surface(this.#canvas);
    const most = Math.max(1, ...periods.map(({ parts }) => parts));
    const [bottom, step] = [height - MARGIN.bottom, width / periods.length];
    const tall = bottom - MARGIN.top;
    periods.forEach(({ parts, good, uncovered, from, to }, index) => {
      const bar = (share, tint) => {
        pen.fillStyle = tint;
        pen.fillRect(index * step, bottom, step > 4 ? step - 2 : step, -share * tall);
      };
      bar(Math.min(1, (uncovered * 1000) / (Date.parse(to) - Date.parse(from))), "#ffc14530");
      bar(parts / most, colour("accent"));
      bar((parts - (good ?? parts)) / most, colour("bad"));
    });
    Object.assign(pen, { font: "11px system-ui, sans-serif", fillStyle: colour("muted"), textAlign: "left" });
    pen.fillText(`Tallest bar: ${number(most)}. Red: not good. Amber: not covered.`, 0, 11, width);
    pen.fillText(startOf(periods[0]), 0, height - 4);
    pen.textAlign = "right";
    pen.fillText(startOf({ from: periods.at(-1).to }), width, height - 4);
  }

  #tabulate() {
    if (!this.#details.open) return;
    const rows = this.#periods.map((it) => [startOf(it), number(it.parts), yieldOf(it), duration(it.uncovered)]);
    whenChanged(this.#rows, rows, () => fill(this.#rows, table(["From", "Parts", "Yield", "Not covered"], rows)));
  }
}
