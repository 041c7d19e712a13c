// Drawing a frame, what was found in it, and the rules. Rules' points are fractions of the picture.

import { colour } from "./dom.js";

const PALETTE = ["#3ddc97", "#5cb8ff", "#c9a2ff", "#ff8fc7", "#7ee8e0", "#d4e86a", "#ffab70"];
const INK = "#0d1218";
const TAG_HEIGHT = 17;
/** A key point with a lower score is hidden. */
const KEYPOINT_SEEN = 0.5;
/** A heat map's tint begins this far under the limit, or under its peak if that is lower. All are in hundredths. */
const HEAT = { limit: 50, margin: 5 };

const cornersOf = ([x1, y1, x2, y2]) => [
  [x1, y1],
  [x2, y1],
  [x2, y2],
  [x1, y2],
];
/** The left, top, right and bottom between two corners. */
export const regionOf = ([[x1, y1], [x2, y2]]) => [
  Math.min(x1, x2),
  Math.min(y1, y2),
  Math.max(x1, x2),
  Math.max(y1, y2),
];
const topOf = (points) => points.reduce((best, point) => (point[1] < best[1] ? point : best));

/** Each label keeps the colour that it got when it was first seen. */
const labelColours = new Map();
function colourOf(label) {
  if (!labelColours.has(label)) labelColours.set(label, PALETTE[labelColours.size % PALETTE.length]);
  return labelColours.get(label);
}

export class Overlay {
  #tags = [];

  constructor({ pen, width, height }) {
    Object.assign(this, { pen, width, height });
    Object.assign(pen, { font: "600 11.5px system-ui, sans-serif", textBaseline: "middle", lineJoin: "round" });
  }

  picture({ image }) {
    this.pen.drawImage(image, 0, 0, this.width, this.height);
  }

  /** Tracks carry their number. A detection that is not followed yet gets a thin box. With `keeps`, they carry scores. */
  objects({ tracks, detections, weak_detections = [], width, height, label_kinds, heat_maps = [], anomaly }, keeps) {
    for (const map of heat_maps) this.#heat(map, this.width / width, this.height / height);
    if (anomaly) {
      const text = `${anomaly.ok ? "good" : "defective"} ${anomaly.score.toFixed(2)}`;
      this.#tag(text, [0, 0], colour(anomaly.ok ? "good" : "bad"));
    }
    const tintOf = (...labels) =>
      labels.some((label) => label_kinds[label] === "defect") ? colour("bad") : colourOf(labels.join(": "));
    const inFractions = ([x, y]) => [x / width, y / height];
    /** Gives the point for a tag. An outline or a rotated box takes the place of the box. */
    const outline = ({ box, outline: edge, corners, keypoints = [] }, tint, thickness) => {
      const points = (edge ?? corners ?? cornersOf(box)).map(inFractions);
      this.#shape(points, tint, thickness);
      for (const point of keypoints) if (point[2] >= KEYPOINT_SEEN) this.#dot(inFractions(point), 3.5, tint, 1);
      return topOf(points);
    };
    if (keeps) {
      for (const found of [...detections, ...weak_detections]) {
        const isKept = keeps(found);
        const tint = isKept ? tintOf(found.label) : colour("muted");
        const text = `${found.label} ${found.score.toFixed(2)}${isKept ? "" : " dropped"}`;
        this.#tag(text, outline(found, tint, isKept ? 2 : 1), tint);
      }
      return;
    }
    const followed = new Set(tracks.map(({ box }) => String(box)));
    const byBox = new Map(detections.map((detection) => [String(detection.box), detection]));
    for (const detection of detections) {
      if (!followed.has(String(detection.box))) outline(detection, tintOf(detection.label), 1);
    }
    for (const track of tracks) {
      const labels = track.verdict ? [track.label, track.verdict] : [track.label];
      const tint = tintOf(...labels);
      this.#tag(`${labels.join(": ")} #${track.id}`, outline(byBox.get(String(track.box)) ?? track, tint, 2), tint);
    }
  }

  /** Darkens what is not analysed, so that nobody draws a rule there. */
  region([left, top, right, bottom]) {
    const [[x1, y1], [x2, y2]] = [this.#place([left, top]), this.#place([right, bottom])];
    const outside = new Path2D();
    outside.rect(0, 0, this.width, this.height);
    outside.rect(x1, y1, x2 - x1, y2 - y1);
    this.pen.fillStyle = "#000a";
    this.pen.fill(outside, "evenodd");
  }

  mask({ points }) {
    this.#shape(points, colour("muted"), 1, "#000a");
  }

  zone({ name, points }, occupancy) {
    this.#shape(points, colour("warn"), 2, "#ffc14520");
    if (name) this.#tag(`${name}: ${occupancy ?? 0} inside`, topOf(points), colour("warn"));
  }

  /** The arrow points the way that counts as forward. */
  line({ name, points }, total) {
    this.#shape(points, INK, 5);
    this.#shape(points, colour("accent"), 3);
    if (points.length < 2) return;
    const [[x1, y1], [x2, y2]] = points.map((point) => this.#place(point));
    const { pen } = this;
    pen.save();
    pen.translate((x1 + x2) / 2, (y1 + y2) / 2);
    pen.rotate(Math.atan2(y2 - y1, x2 - x1) - Math.PI / 2);
    pen.fillStyle = colour("accent");
    pen.fill(new Path2D("M0 -10 L15 0 L0 10 Z"));
    pen.restore();
    if (name) this.#tag(`${name}: ${total}`, points[0], colour("accent"));
  }

  scale({ points }) {
    this.#shape(points, "#fff", 2);
  }

  /** What is being drawn, with a handle on each point. */
  draft({ kind, points, selected }) {
    if (kind !== "region") this[kind]({ points });
    else if (points.length === 2) this.region(regionOf(points));
    points.forEach((point, index) => this.#dot(point, 7, index === selected ? colour("warn") : "#fff", 2));
  }

  /** Writes the labels in the order in which they came. Each takes a free place near its point, or is left out. */
  labels() {
    const { pen } = this;
    const taken = [];
    for (const { text, point, background } of this.#tags) {
      const width = Math.min(pen.measureText(text).width + 10, this.width);
      const [x, y] = this.#place(point);
      const left = Math.max(0, Math.min(x - 1, this.width - width));
      const hides = (other, row) =>
        left < other.right && other.left < left + width && Math.abs(row - other.top) < TAG_HEIGHT;
      const top = [-1, 0, 1, -2, 2]
        .map((rows) => Math.max(0, Math.min(y + rows * TAG_HEIGHT, this.height - TAG_HEIGHT)))
        .find((row) => !taken.some((other) => hides(other, row)));
      if (top === undefined) continue;
      taken.push({ left, right: left + width, top });
      pen.fillStyle = background;
      pen.fillRect(left, top, width, TAG_HEIGHT);
      pen.fillStyle = INK;
      pen.fillText(text, left + 5, top + TAG_HEIGHT / 2 + 1, width - 10);
    }
    return taken;
  }

  /** From yellow at the limit to red at the worst. */
  #heat({ box: [x1, y1, x2, y2], cells }, across, down) {
    const scores = cells.flat();
    if (scores.length === 0) return;
    const peak = Math.max(...scores);
    const lowest = Math.min(peak, HEAT.limit) - HEAT.margin;
    const tint = new ImageData(cells[0].length, cells.length);
    scores.forEach((score, index) => {
      const heat = Math.max(0, (score - lowest) / (peak - lowest));
      tint.data.set([255, 220 * (1 - heat), 0, 150 * Math.sqrt(heat)], 4 * index);
    });
    const small = new OffscreenCanvas(tint.width, tint.height);
    small.getContext("2d").putImageData(tint, 0, 0);
    this.pen.drawImage(small, x1 * across, y1 * down, (x2 - x1) * across, (y2 - y1) * down);
  }

  #dot(point, radius, fillStyle, lineWidth) {
    this.pen.beginPath();
    this.pen.arc(...this.#place(point), radius, 0, 2 * Math.PI);
    Object.assign(this.pen, { fillStyle, strokeStyle: INK, lineWidth });
    this.pen.fill();
    this.pen.stroke();
  }

  #place([x, y]) {
    return [x * this.width, y * this.height];
  }

  #shape(points, strokeStyle, lineWidth, fillStyle) {
    const { pen } = this;
    pen.beginPath();
    for (const point of points) pen.lineTo(...this.#place(point));
    pen.closePath();
    if (fillStyle) Object.assign(pen, { fillStyle }).fill();
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  }

  #tag(text, point, background) {
    this.#tags.push({ text, point, background });
  }
}
