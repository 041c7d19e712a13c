// The list of recent events.

import { ask, byId, clock, make, sentence, setText, whenChanged, words } from "./dom.js";

const SHOWN = 50;
/** Fields that the row shows in its own way, or not at all. */
const NOT_DETAIL = new Set([
  "epoch",
  "seq",
  "boot_id",
  "clock_synchronised",
  "time",
  "kind",
  "camera",
  "rule",
  "label",
  "track",
  "snapshot",
  "snapshot_ready",
]);
const VERBS = {
  line_crossed: "crossed",
  zone_entered: "entered",
  zone_left: "left",
  dwell_exceeded: "stayed too long in",
};

const [list, cameraChoice, snapshotsOnly] = ["event-list", "event-camera", "event-snapshots"].map(byId);
let rows = new Map();

for (const filter of [cameraChoice, snapshotsOnly]) filter.onchange = refreshEvents;

export function offerCameras(names) {
  whenChanged(cameraChoice, names, () => {
    const options = names.map((name) => new Option(name, name, false, name === cameraChoice.value));
    cameraChoice.replaceChildren(new Option("All cameras", ""), ...options);
  });
}

export async function refreshEvents() {
  const filter = new URLSearchParams({ snapshot: snapshotsOnly.checked });
  if (cameraChoice.value) filter.set("camera", cameraChoice.value);
  byId("export").href = `api/events.csv?${filter}`;
  const events = await ask(`api/events?${filter}&limit=${SHOWN}`);
  if (!events) return;
  // Rows are kept, so that a snapshot is fetched once.
  const previous = rows;
  rows = new Map(events.map((event) => [key(event), previous.get(key(event)) ?? buildRow(event)]));
  for (const [key, row] of previous) if (!rows.has(key)) row.remove();
  [...rows.values()].forEach(
    (row, index) => list.children[index] === row || list.insertBefore(row, list.children[index] ?? null),
  );
}

const key = ({ epoch, seq, snapshot_ready }) => `${epoch} ${seq} ${snapshot_ready}`;

function buildRow(event) {
  const { kind, label, track, rule, camera, time, snapshot } = event;
  const title = kind in VERBS ? `${label} #${track} ${VERBS[kind]} ${rule}` : sentence(kind);
  const details = Object.entries(event).filter(
    ([name, value]) => !NOT_DETAIL.has(name) && value != null && value !== false,
  );
  const facts = [clock(time), camera, ...details.map(describe)].filter(Boolean).join(" · ");
  const text = make("div", {}, make("p", {}, title), make("p.muted", {}, facts));
  return make("li", {}, text, event.snapshot_ready ? buildThumbnail(snapshot, `${title}, ${clock(time)}`) : null);
}

function describe([name, value]) {
  if (name.endsWith("_s")) return `${words(name.slice(0, -2))} ${Number(value).toFixed(1)} s`;
  if (name === "from" || name === "to") return `${name} ${clock(value)}`;
  if (value === true) return words(name);
  return typeof value === "string" ? value : `${words(name)} ${JSON.stringify(value)}`;
}

function buildThumbnail(name, caption) {
  const src = `api/snapshots/${encodeURIComponent(name)}`;
  const onclick = () => {
    const viewer = byId("viewer");
    viewer.querySelector("img").src = src;
    setText(viewer.querySelector("h2"), caption);
    viewer.showModal();
  };
  const button = make("button.thumbnail", { onclick, ariaLabel: `Snapshot: ${caption}` });
  button.append(make("img", { loading: "lazy", alt: "", onerror: () => button.remove(), src }));
  return button;
}
