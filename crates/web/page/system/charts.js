// Readings over time. A band and a mark show when the governor acted.

import { colour, make, setText, surface } from "../dom.js";
import { dateTime, duration, words } from "../text.js";

const MARGIN = { left: 46, right: 14, top: 16, bottom: 18 };
const SHORTEST_SPAN_S = 60;
const BANDS = { capped: "#ffc14514", shedding: "#ffc14530", stopped: "#ff6b6b38" };

// The first series is the reading. The second is dashed, and named in the legend.
const charts = [
  {
    title: "Temperature",
    unit: "°C",
    series: ["temperature_c", "max_temp_c"],
    second: "limit",
    isLimit: true,
    tone: "bad",
  },
  {
    title: "Power",
    unit: "W",
    series: ["power_w", "budget_w"],
    second: "budget",
    isLimit: true,
    tone: "warn",
    floor: 0,
  },
  { title: "GPU clock", unit: "MHz", series: ["gpu_mhz", "cpu_mhz"], second: "CPU", tone: "accent", floor: 0 },
  { title: "Frame rate", unit: "fps", series: ["fps", "target_fps"], second: "allowed", tone: "good", floor: 0 },
].map((chart) => ({
  ...chart,
  canvas: make("canvas", { role: "img", ariaLabel: chart.title }),
  value: make("strong"),
  legend: make("p.legend.muted"),
}));

let samples = [];
/** Where the pointer is, as a share of the time axis. */
let pointer = null;

export const chartGrid = make("div.charts");

for (const { title, canvas, value, legend } of charts) {
  chartGrid.append(make("div.card.chart", {}, make("div.bar", {}, make("h2.grow", {}, title), value), canvas, legend));
  canvas.onpointermove = ({ offsetX }) =>
    point((offsetX - MARGIN.left) / (canvas.clientWidth - MARGIN.left - MARGIN.right));
  canvas.onpointerleave = () => point(null);
}

addEventListener("resize", () => showCharts());

function point(share) {
  pointer = share;
  showCharts();
}

const secondsOf = ({ time }) => Date.parse(time) / 1000;

export function showCharts(history) {
  samples = history ?? samples;
  if (samples.length === 0 || !chartGrid.isConnected) return;
  const end = secondsOf(samples.at(-1));
  const span = Math.max(SHORTEST_SPAN_S, end - secondsOf(samples[0]));
  const shareOf = (sample) => 1 - (end - secondsOf(sample)) / span;
  const chosen = pointer === null ? samples.at(-1) : (samples.findLast((it) => shareOf(it) <= pointer) ?? samples[0]);
  for (const chart of charts) {
    describe(chart, chosen);
    draw(chart, span, shareOf, chosen);
  }
}

function describe({ unit, series, second, isLimit, value, legend }, sample) {
  const [reading, other] = series.map(
    (key) => sample[key] != null && `${sample[key].toFixed(unit === "MHz" ? 0 : 1)} ${unit}`,
  );
  const governor =
    sample.state !== "normal" && `${words(sample.state)}${sample.cause ? `: ${words(sample.cause)}` : ""}`;
  setText(value, reading || "–");
  setText(
    legend,
    [pointer !== null && dateTime(sample.time), (reading || !isLimit) && other && `╌ ${second} ${other}`, governor]
      .filter(Boolean)
      .join(" · "),
  );
}

function draw({ canvas, series, isLimit, tone, floor }, span, shareOf, chosen) {
  const { pen, width, height } = surface(canvas);
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const write = (text, x, y, textAlign) =>
    Object.assign(pen, { textAlign, fillStyle: colour("muted") }).fillText(text, x, y);
  const trace = (points, strokeStyle, lineWidth, dashes = []) => {
    pen.beginPath();
    points.forEach((at, index) => at && pen[points[index - 1] ? "lineTo" : "moveTo"](...at));
    pen.setLineDash(dashes);
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  };
  Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle", lineJoin: "round" });
  const values = samples.flatMap((sample) => series.map((key) => sample[key])).filter((value) => value != null);
  const isSensed = isLimit ? samples.some((sample) => sample[series[0]] != null) : values.length > 0;
  if (!isSensed) return write("This machine has no such sensor", width / 2, height / 2, "center");

  const ticks = roundTicks(floor ?? Math.min(...values), Math.max(...values));
  const x = (sample) => left + shareOf(sample) * (right - left);
  const y = (value) => bottom - ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (bottom - top);
  for (const tick of ticks) {
    trace(
      [
        [left, y(tick)],
        [right, y(tick)],
      ],
      colour("edge"),
      1,
    );
    write(tick, left - 6, y(tick), "right");
  }
  write(`${duration(span)} ago`, left, height - 7, "left");
  write("now", right, height - 7, "right");

  let labelledUpTo = 0;
  samples.forEach((sample, index) => {
    const [before, after] = [samples[index - 1] ?? sample, samples[index + 1] ?? sample];
    pen.fillStyle = BANDS[sample.state] ?? "transparent";
    pen.fillRect(Math.round(x(sample)), top, Math.round(x(after)) - Math.round(x(sample)), bottom - top);
    const isNewMode = before.power_mode && before.power_mode !== sample.power_mode;
    const action = before.state !== sample.state ? words(sample.state) : isNewMode && sample.power_mode;
    if (!action) return;
    trace(
      [
        [x(sample), top - 3],
        [x(sample), bottom],
      ],
      colour("warn"),
      1,
    );
    const textWidth = pen.measureText(action).width;
    const start = Math.min(x(sample), width - textWidth - 2);
    if (start < labelledUpTo) return;
    write(action, start, top - 9, "left");
    labelledUpTo = start + textWidth + 6;
  });

  const [reading, other] = series.map((key) => samples.map((it) => it[key] != null && [x(it), y(it[key])]));
  trace(other, colour("muted"), 1.3, [4, 4]);
  trace(reading, colour(tone), 2);
  if (pointer !== null)
    trace(
      [
        [x(chosen), top],
        [x(chosen), bottom],
      ],
      colour("text"),
      1,
    );
}

/** A few round numbers that enclose the values. */
function roundTicks(low, high) {
  const rough = Math.max((high - low) / 3, 1);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const [first, last] = [Math.floor(low / step), Math.floor(high / step) + 1];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}
