// Drawing a frame, what was found in it, and the rules. Rules' points are fractions of the picture.

import { colour } from "./dom.js";

const PALETTE = ["#3ddc97", "#5cb8ff", "#c9a2ff", "#ff8fc7", "#7ee8e0", "#d4e86a", "#ffab70"];
const INK = "#0d1218";
const TAG_HEIGHT = 17;
/** A key point with a lower score is hidden. */
const KEYPOINT_SEEN = 0.5;

const cornersOf = ([x1, y1, x2, y2]) => [
  [x1, y1],
  [x2, y1],
  [x2, y2],
  [x1, y2],
];
const topOf = (points) => points.reduce((best, point) => (point[1] < best[1] ? point : best));

/** Each label keeps the colour that it got when it was first seen. */
const labelColours = new Map();
function colourOf(label) {
  if (!labelColours.has(label)) labelColours.set(label, PALETTE[labelColours.size % PALETTE.length]);
  return labelColours.get(label);
}

export class Overlay {
  constructor({ pen, width, height }) {
    Object.assign(this, { pen, width, height });
    Object.assign(pen, { font: "600 11.5px system-ui, sans-serif", textBaseline: "middle", lineJoin: "round" });
  }

  picture({ image }) {
    this.pen.drawImage(image, 0, 0, this.width, this.height);
  }

  /** Tracks carry their number. A detection that is not followed yet gets a thin box. */
  objects({ tracks, detections, width, height, label_kinds }) {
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

  /** The rule that is being edited, with a handle on each point. */
  draft(kind, points) {
    if (points.length) this[kind]({ points });
    for (const point of points) this.#dot(point, 7, "#fff", 2);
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

  /** A label above a point, kept inside the picture. */
  #tag(text, point, background) {
    const { pen } = this;
    const width = pen.measureText(text).width + 10;
    const [x, y] = this.#place(point);
    const [left, top] = [Math.max(0, Math.min(x - 1, this.width - width)), Math.max(0, y - TAG_HEIGHT)];
    pen.fillStyle = background;
    pen.fillRect(left, top, width, TAG_HEIGHT);
    pen.fillStyle = INK;
    pen.fillText(text, left + 5, top + TAG_HEIGHT / 2 + 1);
  }
}
