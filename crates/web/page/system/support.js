// The findings of `linewatch doctor`, and the archive for support.

import { outcomeLine, say } from "../action.js";
import { post, reasonOf } from "../api.js";
import { button, card, fill, make } from "../dom.js";

const TIMEOUT_MS = 55000;
const VERDICTS = { ok: ["OK", "good"], warn: ["Warning", "warn"], fail: ["Failed", "bad"] };

export function supportCard() {
  const line = outcomeLine();
  const findings = make("ul", { id: "findings" });
  const run = async () => {
    say(line, "Checking…");
    try {
      const response = await post("api/doctor", {}, { signal: AbortSignal.timeout(TIMEOUT_MS) });
      fill(findings, (await response.json()).map(row));
      say(line, "The machine has been checked.");
    } catch (error) {
      say(line, `Not checked: ${reasonOf(error)}.`, "bad");
    }
  };
  const archive = make("a.button", { href: "api/support.tar", download: "" }, "Download the support archive");
  const actions = make("div.bar", {}, button("Check the machine", run, { id: "doctor" }), archive);
  return card("Support", null, actions, line, findings);
}

function row({ check, verdict, detail, fix }) {
  const [word, tone] = VERDICTS[verdict];
  const text = make("div.grow", {}, make("p", {}, `${check}: ${detail}`), fix && make("p.muted", {}, `To fix: ${fix}`));
  return make("li.bar.rule", {}, text, make(`span.pill.${tone}`, {}, word));
}
