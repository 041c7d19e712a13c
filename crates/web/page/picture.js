// A camera's live picture, with what was found in it and its rules.

import { request, sleep } from "./api.js";
import { make, setText, surface } from "./dom.js";
import { Overlay } from "./overlay.js";

const IDLE_MS = 300;
const NEWLINE = 10;

export const crossings = (count) => (count?.forward ?? 0) + (count?.backward ?? 0);

export class Picture {
  canvas = make("canvas", { role: "img" });
  /** The last picture and its caption, which are only ever replaced together. */
  preview = null;
  /** The `kind` and `points` of what is being drawn, and the points of the rule that it `replaces`. */
  draft = null;
  /** Says whether an object would pass the thresholds that are being tried. */
  keeps = null;
  onPreview = () => {};

  #config = null;
  #isDown = true;
  #isOnScreen = false;
  #notice = make("div.notice");

  constructor(name, signal) {
    this.canvas.ariaLabel = `Live picture of ${name}`;
    this.element = make("div.stage", {}, this.canvas, this.#notice);
    const watcher = new IntersectionObserver((entries) => {
      this.#isOnScreen = entries.at(-1).isIntersecting;
    });
    watcher.observe(this.canvas);
    signal.addEventListener("abort", () => watcher.disconnect());
    addEventListener("resize", () => this.draw(), { signal });
    this.#watch(name, signal);
  }

  get isLive() {
    return !this.#isDown && this.#isOnScreen && this.preview !== null;
  }

  update(config, { isDown, word, problem }) {
    this.#config = config;
    this.#isDown = isDown;
    this.#notice.hidden = !isDown && word !== "Stopped";
    setText(this.#notice, problem ?? "");
    this.draw();
  }

  draw() {
    if (!this.#config) return;
    const { preview, draft } = this;
    const { masks, zones, lines, region } = this.#config;
    const overlay = new Overlay(surface(this.canvas));
    // The appliance keeps points in single precision.
    const keyOf = (points = []) => String(points.flat().map(Math.fround));
    const isSettled = ({ points }) => keyOf(points) !== keyOf(draft?.replaces);
    const counts = (preview ?? this.#config).counts;
    if (preview) overlay.picture(preview);
    if (region && draft?.kind !== "region") overlay.region(region);
    for (const mask of masks.filter(isSettled)) overlay.mask(mask);
    for (const zone of zones.filter(isSettled)) overlay.zone(zone, counts?.zones[zone.name]?.occupancy);
    for (const line of lines.filter(isSettled)) overlay.line(line, crossings(counts?.lines[line.name]));
    if (preview) overlay.objects(preview, this.keeps);
    overlay.labels();
    if (draft) overlay.draft(draft);
  }

  /** Asks for one picture at a time, and only while it can be seen. */
  async #watch(camera, signal) {
    while (!signal.aborted) {
      const asked = performance.now();
      const isWanted = !this.#isDown && this.#isOnScreen && !document.hidden;
      const preview = isWanted ? await fetchPreview(camera).catch(() => null) : null;
      if (preview) this.#show(preview);
      const pause = preview?.interval_ms ?? (isWanted || this.preview ? IDLE_MS : IDLE_MS / 6);
      await sleep(pause - (performance.now() - asked));
    }
    this.preview?.image.close();
    this.preview = null;
  }

  #show(preview) {
    this.preview?.image.close();
    this.preview = preview;
    this.canvas.style.setProperty("--aspect", preview.width / preview.height);
    this.onPreview(preview);
    this.draw();
  }
}

async function fetchPreview(camera) {
  const response = await request(`api/preview?${new URLSearchParams({ camera })}`);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const end = bytes.indexOf(NEWLINE);
  const caption = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
  if (caption.unavailable) return null;
  // The counts are as of the last commit to disk, but this is the frame's own.
  const inside = new Map(Object.entries(caption.occupancy));
  for (const [name, zone] of Object.entries(caption.counts?.zones ?? {})) zone.occupancy = inside.get(name) ?? 0;
  return { ...caption, image: await createImageBitmap(new Blob([bytes.subarray(end + 1)], { type: "image/jpeg" })) };
}
