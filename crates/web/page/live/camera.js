// One camera's card: its live picture, its state and its rules' counts.

import { addressOf } from "../address.js";
import { cameraStatus } from "../attention.js";
import { button, fill, make, setText, whenChanged } from "../dom.js";
import { Picture, crossings } from "../picture.js";
import { listed, number } from "../text.js";
import { Inspections } from "./inspections.js";

export class Camera {
  #lifetime = new AbortController();
  #picture;
  #rows = [];
  #state = make("span.pill");
  #rate = make("span.rate");
  #facts = make("span.muted");
  #rules = make("ul");
  #inspections = new Inspections();

  constructor(name, isAlone) {
    this.#picture = new Picture(name, this.#lifetime.signal);
    this.#picture.onPreview = ({ counts }) => this.#showCounts(counts);
    const link = (path, text) => make("a.button", { href: addressOf(path), ariaLabel: `${text}: ${name}` }, text);
    const fillScreen = () => this.#picture.element.requestFullscreen();
    const actions = isAlone
      ? [document.fullscreenEnabled && button("Full screen", fillScreen), link(["live"], "All cameras")]
      : link(["live", name], "Enlarge");
    const title = make("div.bar", {}, make("h2", {}, name), this.#state, make("span.grow"), actions);
    const facts = make("p.bar", {}, this.#rate, this.#facts);
    const parts = [title, this.#picture.element, facts, this.#rules, this.#inspections.list];
    this.card = make("article.card.camera", {}, ...parts);
  }

  close() {
    this.#lifetime.abort();
  }

  update(config, health) {
    const status = cameraStatus(config, health);
    const { width, height, planned_stop } = health.cameras.find(({ name }) => name === config.name) ?? {};
    setText(this.#state, status.word);
    this.#state.className = `pill ${status.tone}`;
    setText(this.#rate, status.rate);
    this.#rate.className = `rate ${status.problem ? status.tone : ""}`;
    setText(this.#facts, listed(config.source, width && `${width}×${height}`, planned_stop && "planned stop"));
    whenChanged(this.#rules, [config.lines, config.zones], () => this.#listRules(config));
    const inspections = (health.inspections ?? []).filter(({ camera }) => camera === config.name);
    this.#inspections.update(inspections, config.counts);
    this.#picture.update(config, status);
    if (!this.#picture.isLive) this.#showCounts(config.counts);
  }

  #listRules({ lines, zones, counts }) {
    const rules = [...lines.map((it) => ["line", it]), ...zones.map((it) => ["zone", it])];
    this.#rows = rules.map(([kind, { name }]) => {
      const [total, detail] = [make("span.total"), make("span.muted.grow")];
      const row = make(`li.bar.rule.${kind}`, {}, make("span.name", {}, name), total, detail);
      return { kind, name, row, total, detail };
    });
    fill(this.#rules, ...this.#rows.map(({ row }) => row));
    this.#showCounts(counts);
  }

  #showCounts(counts) {
    for (const { kind, name, total, detail } of this.#rows) {
      const count = counts?.[`${kind}s`][name];
      const sum = kind === "line" ? crossings : (zone) => zone?.entered ?? 0;
      const labels = Object.entries(count?.labels ?? {}).map(
        ([label, ofLabel]) => `${label}\u00a0${number(sum(ofLabel))}`,
      );
      const split =
        kind === "line" ? `crossed, ${count?.backward ?? 0} backward` : `entered, ${count?.occupancy ?? 0} inside`;
      setText(total, number(sum(count)));
      setText(detail, listed(split, count?.per_minute != null && `${number(count.per_minute)} a minute`, ...labels));
    }
  }
}
