// Placing and moving the points of a line, a zone, a mask, a region or a scale, by mouse, finger or keyboard.

import { button, make, setText } from "../dom.js";
import { regionOf } from "../overlay.js";
import { isSame } from "./patch.js";

/** How near a press must be to take hold, in pixels. */
const REACH = { mouse: 16, finger: 34 };
/** A press that moves less than this many pixels is a click. */
const CLICK = 6;
/** A point this near an edge of the picture goes onto it, so that nothing slips past a line's end. */
const SNAP = 0.015;
const STEP = 0.01;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = "On the picture, Enter adds a point, Space picks the next, arrows move it, and Shift with them moves all.";

const POLYGON = {
  least: 3,
  most: 128,
  hint: "Click each corner in turn. Drag a corner to move it, or the middle to move all.",
  usual: [
    [0.3, 0.3],
    [0.7, 0.3],
    [0.7, 0.7],
    [0.3, 0.7],
  ],
};
/** `usual` is where the keyboard puts the first points. */
const KINDS = {
  line: {
    least: 2,
    most: 2,
    hint: "Click both ends, or drag it out. Drag an end to move it, or the middle to move all. The arrow points forward.",
    usual: [
      [0.5, 0],
      [0.5, 1],
    ],
  },
  region: {
    least: 2,
    most: 2,
    hint: "Drag out the part that is analysed. Drag a corner to move it, or the middle to move all.",
    usual: [
      [0.2, 0.2],
      [0.8, 0.8],
    ],
  },
  scale: {
    least: 2,
    most: 2,
    hint: "Click two marks that lie at the height of the parts, such as the ends of a ruler.",
    usual: [
      [0.2, 0.5],
      [0.8, 0.5],
    ],
  },
  zone: POLYGON,
  mask: POLYGON,
};

const rounded = (share) => Math.round(Math.min(1, Math.max(0, share)) * 1000) / 1000;
const snapped = (share) => (share < SNAP ? 0 : share > 1 - SNAP ? 1 : rounded(share));

export class Drawing {
  #picture;
  #kind;
  #original;
  #points;
  #selected = 0;
  /** Where the press began, what it holds, and the points as they were then. */
  #press = null;
  #listeners = new AbortController();
  #position = make("span.muted.grow", { role: "status" });

  constructor(picture, kind, points = []) {
    this.#picture = picture;
    this.#kind = kind;
    this.#original = points;
    this.#points = structuredClone(points);
    const { canvas } = picture;
    const listen = (type, handler) => canvas.addEventListener(type, handler, { signal: this.#listeners.signal });
    listen("pointerdown", (pointer) => this.#begin(pointer));
    listen("pointermove", (pointer) => this.#drag(pointer));
    listen("pointerup", (pointer) => this.#release(pointer));
    listen("pointercancel", () => this.#release());
    listen("keydown", (key) => this.#type(key));
    Object.assign(canvas, { tabIndex: 0, role: "application", className: "drawing" });
    const tools = [button("Add a point", () => this.#add()), button("Remove the point", () => this.#remove())];
    if (kind === "line") tools.push(button("Turn the arrow", () => this.#turn()));
    const hint = make("p.bar.muted", {}, `${KINDS[kind].hint} ${KEYS}`);
    this.element = make("div", {}, hint, make("div.bar", {}, this.#position, tools));
    this.#changed();
  }

  close() {
    this.#listeners.abort();
    Object.assign(this.#picture.canvas, { role: "img", className: "" }).removeAttribute("tabindex");
    this.#picture.draft = null;
    this.#picture.draw();
  }

  get hasChanged() {
    return !isSame(this.#points, this.#original);
  }

  read() {
    if (!this.hasChanged || this.lack()) return {};
    return this.#kind === "region" ? { region: regionOf(this.#points) } : { points: structuredClone(this.#points) };
  }

  /** Why it cannot be saved yet. */
  lack() {
    const { least } = KINDS[this.#kind];
    return this.#points.length < least && `Place at least ${least} points on the picture first.`;
  }

  /** Only a shape that is being drawn gains points by a click, so that a slip cannot spoil one that is in use. */
  get #takesClicks() {
    const { least, most } = KINDS[this.#kind];
    return this.#points.length < (this.#original.length ? least : most);
  }

  #begin(pointer) {
    if (pointer.button !== 0 || !pointer.isPrimary) return;
    const at = this.#pointAt(pointer);
    const reach = pointer.pointerType === "mouse" ? REACH.mouse : REACH.finger;
    const distances = this.#points.map((point) => this.#pixelsBetween(at, point));
    const nearest = Math.min(...distances);
    let holds = "point";
    if (nearest < reach) this.#selected = distances.indexOf(nearest);
    else if (this.#covers(at, reach)) holds = "all";
    else if (this.#takesClicks) this.#selected = this.#points.push(at.map(snapped)) - 1;
    else return;
    this.#press = { at, holds, points: structuredClone(this.#points), hasMoved: false };
    pointer.target.setPointerCapture(pointer.pointerId);
    this.#changed();
  }

  #drag(pointer) {
    const press = this.#press;
    if (!press || !pointer.isPrimary) return;
    const at = this.#pointAt(pointer);
    press.hasMoved ||= this.#pixelsBetween(at, press.at) > CLICK;
    if (!press.hasMoved) return;
    const shift = at.map((share, axis) => share - press.at[axis]);
    if (press.holds === "all") return this.#moveAll(press.points, shift);
    const isDraggedOut = KINDS[this.#kind].most === 2 && press.points.length === 1;
    if (isDraggedOut) this.#selected = 1;
    const from = press.points[isDraggedOut ? 0 : this.#selected];
    this.#points[this.#selected] = from.map((share, axis) => snapped(share + shift[axis]));
    this.#changed();
  }

  #release(pointer) {
    const press = this.#press;
    this.#press = null;
    if (!pointer || press?.holds !== "all" || press.hasMoved || !this.#takesClicks) return;
    this.#selected = this.#points.push(press.at.map(snapped)) - 1;
    this.#changed();
  }

  #type(key) {
    const step = ARROWS[key.key]?.map((steps) => steps * STEP);
    const point = this.#points[this.#selected];
    if (key.key === "Enter") this.#add();
    else if (!point) return;
    else if (key.key === " ") this.#selected = (this.#selected + 1) % this.#points.length;
    else if (key.key === "Delete" || key.key === "Backspace") this.#remove();
    else if (step && key.shiftKey) this.#moveAll(this.#points, step);
    else if (step) this.#points[this.#selected] = point.map((share, axis) => rounded(share + step[axis]));
    else return;
    key.preventDefault();
    this.#changed();
  }

  #add() {
    const { most, usual } = KINDS[this.#kind];
    const points = this.#points;
    if (points.length === most) return;
    if (points.length < usual.length && this.#takesClicks) this.#selected = points.push(usual[points.length]) - 1;
    else {
      const next = points[(this.#selected + 1) % points.length];
      const middle = points[this.#selected].map((share, axis) => rounded((share + next[axis]) / 2));
      this.#selected += 1;
      points.splice(this.#selected, 0, middle);
    }
    this.#changed();
  }

  #remove() {
    this.#points.splice(this.#selected, 1);
    this.#selected = Math.max(0, this.#selected - 1);
    this.#changed();
  }

  #turn() {
    this.#points.reverse();
    this.#changed();
  }

  /** The shape stops at the picture's edge, and keeps its form. */
  #moveAll(points, wanted) {
    const shift = wanted.map((by, axis) => {
      const shares = points.map((point) => point[axis]);
      return Math.min(1 - Math.max(...shares), Math.max(-Math.min(...shares), by));
    });
    this.#points = points.map((point) => point.map((share, axis) => rounded(share + shift[axis])));
    this.#changed();
  }

  #covers(at, reach) {
    if (this.lack()) return false;
    const outline = new Path2D();
    const [[x1, y1], [x2, y2]] = this.#points.map((point) => this.#inPixels(point));
    if (this.#kind === "region") outline.rect(x1, y1, x2 - x1, y2 - y1);
    else for (const point of this.#points) outline.lineTo(...this.#inPixels(point));
    const isSegment = ["line", "scale"].includes(this.#kind);
    const pen = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { lineWidth: 2 * reach });
    return pen[isSegment ? "isPointInStroke" : "isPointInPath"](outline, ...this.#inPixels(at));
  }

  #pointAt({ clientX, clientY }) {
    const { left, top, width, height } = this.#picture.canvas.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height];
  }

  #inPixels([x, y]) {
    const { clientWidth, clientHeight } = this.#picture.canvas;
    return [x * clientWidth, y * clientHeight];
  }

  #pixelsBetween([x1, y1], [x2, y2]) {
    return Math.hypot(...this.#inPixels([x2 - x1, y2 - y1]));
  }

  #changed() {
    const [x, y] = (this.#points[this.#selected] ?? []).map((share) => Math.round(share * 100));
    const { length: count } = this.#points;
    setText(this.#position, count ? `Point ${this.#selected + 1} of ${count}: ${x}% across, ${y}% down` : "No points");
    this.#picture.draft = {
      kind: this.#kind,
      points: this.#points,
      selected: this.#selected,
      replaces: this.#original,
    };
    this.#picture.draw();
  }
}
