// A button that triggers an inspection, and says its result.

import { say } from "../action.js";
import { command, get, newId, reasonOf, sleep } from "../api.js";
import { button } from "../dom.js";
import { listed, words } from "../text.js";

const POLL_MS = 250;
/** How long after its deadline a result may take to reach the history. */
const GRACE_MS = 10000;

export function inspectButton(camera, { name, deadline_ms = 0 }, line) {
  let isRunning = false;

  /** The part's name tells its result from those of other triggers. */
  async function resultOf(part) {
    for (const end = performance.now() + deadline_ms + GRACE_MS; performance.now() < end; ) {
      await sleep(POLL_MS);
      const events = await get("api/events", { kind: "inspection", camera, rule: name, limit: 50 });
      const own = events.find((event) => event.part === part);
      if (own) return own;
    }
  }

  async function run() {
    if (isRunning) return;
    isRunning = true;
    say(line, "Inspecting…");
    try {
      const part = newId();
      await command({ command: "inspect", camera, inspection: name, part });
      const event = await resultOf(part);
      if (!event) say(line, "It was triggered, but its result is not among the events.", "bad");
      else say(line, listed(`${name}: ${words(event.result)}`, event.reason), event.result === "pass" ? "good" : "bad");
    } catch (error) {
      say(line, `No result: ${reasonOf(error)}.`, "bad");
    }
    isRunning = false;
  }

  return button("Inspect", run, { ariaLabel: `Inspect: ${name}` });
}
