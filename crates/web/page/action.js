// A button that gives one command, and says what came of it.

import { Refusal, command } from "./api.js";
import { button, make, setText } from "./dom.js";
import { capital } from "./text.js";

/** Where the outcome of a command is said. */
export const outcomeLine = () => make("p.outcome", { role: "status" });

export function say(line, text, tone = "muted") {
  setText(line, text);
  line.className = `outcome ${tone}`;
}

/** `fields` gives the command, or a list to be run in order. With a `question`, it is sent only once that has been confirmed. */
export function commandButton(text, line, { fields, question, ariaLabel, onDone }) {
  let isRunning = false;
  const run = async () => {
    if (isRunning || (question && !confirm(question))) return;
    isRunning = true;
    say(line, "Working…");
    try {
      let reply;
      for (const each of [fields()].flat()) reply = await command(each);
      say(line, `${capital(reply.result)}.`, "good");
      onDone?.();
    } catch (error) {
      const isRefused = error instanceof Refusal;
      say(line, isRefused ? `Not done: ${error.message}` : "No answer came, so this may or may not be done.", "bad");
    }
    isRunning = false;
  };
  return button(text, run, { ariaLabel });
}
