// An event's snapshot and clip.

import { command, reasonOf } from "../api.js";
import { byId, make, setText } from "../dom.js";

export function thumbnail({ camera, snapshot, box, marked_ready: isMarked }, caption, stateNow) {
  const src = `api/snapshots/${encodeURIComponent(snapshot)}${isMarked ? "?marked=true" : ""}`;
  const onclick = () => {
    // A camera that was still connecting when the list was made had no size then.
    const { role, health } = stateNow();
    const image = make("img", { alt: caption, src });
    const size = health.cameras.find(({ name }) => name === camera);
    if (box && !isMarked && size?.width) image.onload = () => outline(image, box, size);
    view(image, caption, role !== "viewer" && { camera, snapshot });
  };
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

/** Marks the event's object on a bare picture. Its box is in the camera's pixels, and the picture may be scaled down. */
function outline(image, [x1, y1, x2, y2], { width, height }) {
  const scale = image.naturalWidth / width;
  const isOfThatSize = scale <= 1 && Math.abs(image.naturalHeight - scale * height) <= 2;
  if (!isOfThatSize) return;
  const mark = make("span.object");
  const margins = [y1 / height, 1 - x2 / width, 1 - y2 / height, x1 / width];
  mark.style.inset = margins.map((share) => `${100 * share}%`).join(" ");
  image.after(mark);
}
