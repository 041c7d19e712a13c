// An event's snapshot and clip.

import { command, reasonOf } from "../api.js";
import { byId, make, setText } from "../dom.js";

/** With `canMark`, the snapshot can be collected as one whose result was wrong. */
export function thumbnail({ camera, snapshot, marked_ready: isMarked }, caption, canMark) {
  const src = `api/snapshots/${encodeURIComponent(snapshot)}${isMarked ? "?marked=true" : ""}`;
  const onclick = () => view(make("img", { alt: caption, src }), caption, canMark && { camera, snapshot });
  const opener = make("button.thumbnail", { onclick, ariaLabel: `Snapshot: ${caption}` });
  opener.append(make("img", { loading: "lazy", alt: "", onerror: () => opener.remove(), src }));
  return opener;
}

export function clipLink({ clip }, caption) {
  const href = `api/clips/${encodeURIComponent(clip)}`;
  const onclick = (click) => {
    click.preventDefault();
    const video = make("video", { controls: true, autoplay: true, muted: true, src: href });
    video.onerror = () => video.replaceWith(make("p.bar", {}, "This browser cannot play the clip: download it."));
    view(video, caption);
  };
  return make("a.button.clip", { href, onclick, ariaLabel: `Clip: ${caption}` }, "Clip");
}

function view(media, caption, mark) {
  const viewer = byId("viewer");
  const holder = byId("viewed");
  holder.replaceChildren(media);
  byId("viewer-download").href = media.src;
  setText(byId("viewer-title"), caption);
  const wrong = byId("viewer-wrong");
  Object.assign(wrong, { hidden: !mark, disabled: false, onclick: () => markWrong(wrong, mark) });
  setText(wrong, "This was wrong");
  viewer.onclose = () => holder.replaceChildren();
  viewer.showModal();
}

async function markWrong(button, mark) {
  button.disabled = true;
  try {
    await command({ command: "mark_wrong", ...mark });
    setText(button, "Saved for labelling");
  } catch (error) {
    setText(button, `Not saved: ${reasonOf(error)}`);
    button.disabled = false;
  }
}
