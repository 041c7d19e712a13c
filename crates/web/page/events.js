// The list of recent events.

import { ask, byId, clock, make, request, sentence, setText, whenChanged, words } from "./dom.js";

const SHOWN = 50;
/** Fields that the row shows in its own way, or not at all. */
const NOT_DETAIL = new Set([
  "id",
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
  "box",
  "part",
  "result",
  "snapshot",
  "snapshot_ready",
  "marked_ready",
  "clip",
  "clip_ready",
  "sha256",
]);
const VERBS = {
  line_crossed: "crossed",
  zone_entered: "entered",
  zone_left: "left",
  dwell_exceeded: "stayed too long in",
};

const [list, cameraChoice, snapshotsOnly] = ["event-list", "event-camera", "event-snapshots"].map(byId);
let rows = new Map();
let isCollecting = false;

for (const filter of [cameraChoice, snapshotsOnly]) filter.onchange = refreshEvents;

export function offerCameras(names) {
  whenChanged(cameraChoice, names, () => {
    const options = names.map((name) => new Option(name, name, false, name === cameraChoice.value));
    cameraChoice.replaceChildren(new Option("All cameras", ""), ...options);
  });
}

/** Snapshots can be marked as wrong while the node collects frames for labelling. */
export function offerMarking(isOffered) {
  isCollecting = isOffered;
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

const key = ({ epoch, seq, snapshot_ready, clip_ready }) => `${epoch} ${seq} ${snapshot_ready} ${clip_ready}`;

function buildRow(event) {
  const { camera, time } = event;
  const title = titleOf(event);
  const details = Object.entries(event).filter(
    ([name, value]) => !NOT_DETAIL.has(name) && value != null && value !== false && value !== "",
  );
  const facts = [clock(time), camera, ...details.map(describe)].filter(Boolean).join(" · ");
  const text = make("div", {}, make("p", {}, title), make("p.muted", {}, facts));
  const caption = `${title}, ${clock(time)}`;
  const clip = event.clip_ready ? buildClipLink(event, caption) : null;
  return make("li", {}, text, clip, event.snapshot_ready ? buildThumbnail(event, caption) : null);
}

function titleOf({ kind, label, track, rule, part, result }) {
  if (kind === "inspection") return `${rule}${part && ` #${part}`}: ${words(result)}`;
  return kind in VERBS ? `${label} #${track} ${VERBS[kind]} ${rule}` : sentence(kind);
}

function describe([name, value]) {
  if (name.endsWith("_ms")) return `${words(name.slice(0, -3))} ${Math.round(value)} ms`;
  if (name.endsWith("_s")) return `${words(name.slice(0, -2))} ${Number(value).toFixed(1)} s`;
  if (name === "from" || name === "to") return `${name} ${clock(value)}`;
  if (name === "changes") return value.join("; ");
  if (value === true) return words(name);
  return typeof value === "string" ? value : `${words(name)} ${JSON.stringify(value)}`;
}

function buildThumbnail({ camera, snapshot, marked_ready: isMarked }, caption) {
  const src = `api/snapshots/${encodeURIComponent(snapshot)}${isMarked ? "?marked=true" : ""}`;
  const onclick = () => view(make("img", { alt: "The event's snapshot", src }), caption, { camera, snapshot });
  const button = make("button.thumbnail", { onclick, ariaLabel: `Snapshot: ${caption}` });
  button.append(make("img", { loading: "lazy", alt: "", onerror: () => button.remove(), src }));
  return button;
}

function buildClipLink({ clip }, caption) {
  const href = `api/clips/${encodeURIComponent(clip)}`;
  const onclick = (click) => {
    click.preventDefault();
    const video = make("video", { controls: true, autoplay: true, muted: true, src: href });
    video.onerror = () => video.replaceWith(make("p.bar", {}, "This browser cannot play the clip: download it."));
    view(video, caption);
  };
  return make("a.button.clip", { href, onclick, ariaLabel: `Clip: ${caption}` }, "Clip");
}

/** Shows a picture or a video over the page. `mark` names a snapshot that can be marked as wrong. */
function view(media, caption, mark) {
  const viewer = byId("viewer");
  const holder = byId("viewed");
  holder.replaceChildren(media);
  byId("viewer-download").href = media.src;
  setText(viewer.querySelector("h2"), caption);
  const wrong = byId("viewer-wrong");
  Object.assign(wrong, { hidden: !(mark && isCollecting), disabled: false, onclick: () => markWrong(wrong, mark) });
  setText(wrong, "Mark as wrong");
  viewer.onclose = () => holder.replaceChildren();
  viewer.showModal();
}

async function markWrong(button, mark) {
  button.disabled = true;
  const headers = { "content-type": "application/json" };
  try {
    await request("api/mark_wrong", { method: "POST", headers, body: JSON.stringify(mark) });
    setText(button, "Saved for labelling");
  } catch (refusal) {
    setText(button, `Not saved: ${refusal.message}`);
  }
}
