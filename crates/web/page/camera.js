// One camera's card: its live picture, its state and its rules' counts.

import { make, request, sentence, setText, sleep, surface, whenChanged } from "./dom.js";
import { Editor } from "./editor.js";
import { Inspections } from "./inspections.js";
import { Overlay } from "./overlay.js";

const IDLE_MS = 300;
const NEWLINE = 10;
const HELD = ["Detection is stopped", "The camera works, but the governor allows it no frames."];

export class Camera {
  #name;
  #onSaved;
  #config = { zones: [], lines: [], masks: [] };
  #isStreaming = false;
  #isOnScreen = false;
  #isClosed = false;
  /** The last picture and its caption, which are only ever replaced together. */
  #preview = null;
  #editor = null;
  #revision = null;
  #rows = [];
  #labels = new Set();
  #watcher = new IntersectionObserver((entries) => {
    this.#isOnScreen = entries.at(-1).isIntersecting;
  });

  #canvas = make("canvas", { role: "img" });
  #state = make("span.pill");
  #facts = make("span.muted.clip.grow");
  #notice = make("div.notice");
  #rules = make("ul");
  #inspections = new Inspections();
  #saved = make("p.bar.warn", { hidden: true });

  constructor(name, onSaved) {
    this.#name = name;
    this.#onSaved = onSaved;
    this.#canvas.ariaLabel = `Live picture of ${name}`;
    const add = (kind) => make(`button.add-${kind}`, { onclick: () => this.#edit(kind, null) }, `+ ${sentence(kind)}`);
    const title = make("div.bar", {}, make("h2", {}, name), this.#state, this.#facts, add("line"), add("zone"));
    const stage = make("div.stage", {}, this.#canvas, this.#notice);
    this.card = make("article.card.camera", {}, title, stage, this.#rules, this.#inspections.list, this.#saved);
    this.#watcher.observe(this.#canvas);
    this.#watch();
  }

  close() {
    this.#isClosed = true;
    this.#watcher.disconnect();
  }

  update(config, health = { state: "connecting" }, inspections = [], revision = null) {
    this.#revision = revision;
    this.#config = config;
    const { state, reason, detail, picture } = health;
    this.#isStreaming = state === "streaming";
    const trouble = picture ?? (health.below_floor ? "too slow" : null);
    setText(this.#state, sentence(trouble ?? state));
    this.#state.className = `pill ${reason ? "bad" : this.#isStreaming && !trouble ? "good" : "warn"}`;
    const size = health.width ? ` · ${health.width}×${health.height} · ${health.fps.toFixed(1)} fps` : "";
    setText(this.#facts, config.source + size);

    const isHeld = this.#isStreaming && health.target_fps === 0;
    this.#notice.hidden = this.#isStreaming && !isHeld;
    const notice = isHeld ? HELD : [sentence(reason ?? state), detail ?? ""];
    whenChanged(this.#notice, notice, () =>
      this.#notice.replaceChildren(make("strong", {}, notice[0]), make("span.muted", {}, notice[1])),
    );
    whenChanged(this.#rules, [config.lines, config.zones], () => this.#listRules());
    this.#inspections.update(inspections, config.counts);
    if (!this.#isStreaming || !this.#isOnScreen || !this.#preview) this.#showCounts(config.counts);
    this.#draw();
  }

  /** Asks for one picture at a time, and only while it can be seen. */
  async #watch() {
    while (!this.#isClosed) {
      const asked = performance.now();
      const isWanted = this.#isStreaming && this.#isOnScreen && !document.hidden;
      const preview = isWanted ? await this.#fetchPreview().catch(() => null) : null;
      if (preview) this.#show(preview);
      await sleep((preview?.interval_ms ?? IDLE_MS) - (performance.now() - asked));
    }
  }

  async #fetchPreview() {
    const response = await request(`api/preview?${new URLSearchParams({ camera: this.#name })}`);
    const bytes = new Uint8Array(await response.arrayBuffer());
    const end = bytes.indexOf(NEWLINE);
    const caption = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
    if (caption.unavailable) return null;
    // The counts are as of the last commit to disk, but this is the frame's own.
    const inside = new Map(Object.entries(caption.occupancy));
    for (const [name, zone] of Object.entries(caption.counts?.zones ?? {})) zone.occupancy = inside.get(name) ?? 0;
    return { ...caption, image: await createImageBitmap(new Blob([bytes.subarray(end + 1)], { type: "image/jpeg" })) };
  }

  #show(preview) {
    this.#preview?.image.close();
    this.#preview = preview;
    preview.tracks.forEach(({ label }) => this.#labels.add(label));
    this.#canvas.style.setProperty("--aspect", preview.width / preview.height);
    this.#showCounts(preview.counts);
    this.#draw();
  }

  #draw() {
    const overlay = new Overlay(surface(this.#canvas));
    const [preview, editor, { masks, zones, lines }] = [this.#preview, this.#editor, this.#config];
    const isSettled = ({ name }) => name !== editor?.replaces;
    const counts = preview?.counts;
    if (preview) overlay.picture(preview);
    if (this.#config.region) overlay.region(this.#config.region);
    for (const mask of masks) overlay.mask(mask);
    for (const zone of zones.filter(isSettled)) overlay.zone(zone, counts?.zones[zone.name]?.occupancy);
    if (preview) overlay.objects(preview);
    for (const line of lines.filter(isSettled)) overlay.line(line, crossings(counts?.lines[line.name]));
    if (editor) overlay.draft(editor.kind, editor.shape());
  }

  #listRules() {
    const rules = [...this.#config.lines.map((it) => ["line", it]), ...this.#config.zones.map((it) => ["zone", it])];
    this.#rows = rules.map(([kind, rule]) => {
      const [total, detail] = [make("span.total"), make("span.muted.clip.grow")];
      const edit = make("button", { onclick: () => this.#edit(kind, rule), ariaLabel: `Edit ${rule.name}` }, "Edit");
      const row = make(`li.bar.rule.${kind}`, {}, make("span.name.clip", {}, rule.name), total, detail, edit);
      return { kind, name: rule.name, row, total, detail };
    });
    this.#rules.replaceChildren(...this.#rows.map(({ row }) => row));
    this.#showCounts(this.#config.counts);
  }

  #showCounts(counts) {
    for (const { kind, name, total, detail } of this.#rows) {
      const count = counts?.[`${kind}s`][name];
      const sum = kind === "line" ? crossings : (zone) => zone?.entered ?? 0;
      const labels = Object.entries(count?.labels ?? {}).map(([label, ofLabel]) => `${label} ${sum(ofLabel)}`);
      const split =
        kind === "line" ? `crossed, ${count?.backward ?? 0} backward` : `entered, ${count?.occupancy ?? 0} inside`;
      setText(total, sum(count).toLocaleString());
      setText(detail, [split, ...labels].join(" · "));
    }
  }

  #edit(kind, rule) {
    this.#editor?.close();
    this.#editor = new Editor({
      camera: this.#name,
      kind,
      rule,
      revision: this.#revision,
      labels: [...this.#labels].sort(),
      canvas: this.#canvas,
      onChange: () => this.#draw(),
      onClose: (savedIn) => this.#stopEditing(savedIn),
    });
    this.#rules.before(this.#editor.form);
    this.card.classList.add("editing");
    this.#rules.hidden = true;
    this.card.scrollIntoView({ block: "nearest" });
    this.#draw();
  }

  #stopEditing(savedIn) {
    this.#editor = null;
    this.card.classList.remove("editing");
    this.#rules.hidden = false;
    this.#saved.hidden = savedIn !== "state";
    setText(this.#saved, "Saved in the state folder, not in the configuration file. Edits of that file keep it.");
    this.#draw();
    if (savedIn) this.#onSaved();
  }
}

const crossings = (count) => (count?.forward ?? 0) + (count?.backward ?? 0);
