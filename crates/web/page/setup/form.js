// A form for one table of the configuration. It writes only the keys that were changed in it.

import { outcomeLine, say } from "../action.js";
import { Refusal, command, get, newId } from "../api.js";
import { button, make } from "../dom.js";
import { capital } from "../text.js";
import { conflicts, isSame, toToml } from "./patch.js";

/** A camera that shows nothing for this long is taken not to work. */
const TRIAL_S = 30;

export class Form {
  #options;
  #controls;
  #atOpening;
  #outcome = outcomeLine();
  #isSaving = false;
  /** A command that got no answer. It may have been carried out, so it is sent again under its id. */
  #unanswered = null;

  /**
   * `find(tables)` gives the table, unless it is being added, and `patch(before, after, tables)` what is sent.
   * `removal(before, tables)` offers Delete. A `drawing` adds its own keys. A field `force` goes to the command.
   */
  constructor(options) {
    const { title, hint, fields, tables, find, removal, drawing, saveText = "Save" } = options;
    this.#options = options;
    this.before = find?.(tables);
    this.#controls = fields.map(([key, build]) => [key, build(this.before?.[key])]);
    this.#atOpening = this.#readControls();
    const remove = () => confirm(`Delete “${this.before.name ?? title}”?`) && this.#save(null);
    const actions = [
      removal && this.before && button("Delete", remove, { className: "bad" }),
      make("span.grow"),
      button("Cancel", () => this.close()),
      make("button.primary", {}, saveText),
    ];
    const onsubmit = (submit) => {
      submit.preventDefault();
      this.#save(this.read());
    };
    this.element = make(
      "form.card.editor",
      { onsubmit, ariaLabel: title, oninput: () => options.onInput?.(this.read()) },
      make("div.bar", {}, make("h2", {}, title)),
      hint && make("p.bar.muted", {}, hint),
      drawing?.element,
      make("div.fields", {}, ...this.#controls.map(([, { element }]) => element)),
      this.#outcome,
      make("div.bar", {}, actions),
    );
  }

  /** The table as the form has it. A control that was left alone changes nothing, however its key was written. */
  read() {
    const touched = this.#readControls().filter(([, value], index) => {
      return !this.before || !isSame(value, this.#atOpening[index][1]);
    });
    return { ...this.before, ...Object.fromEntries(touched), ...this.#options.drawing?.read() };
  }

  get hasUnsavedWork() {
    return !isSame(this.#readControls(), this.#atOpening) || Boolean(this.#options.drawing?.hasChanged);
  }

  /** Not while it is being saved, since a refusal would then go unseen. */
  close() {
    if (!this.#isSaving) this.#options.onClose();
  }

  #readControls() {
    return this.#controls.map(([key, { read }]) => [key, read()]);
  }

  /** Without `after`, the table is deleted. */
  async #save(after) {
    if (this.#isSaving) return;
    if (after && this.before && !this.hasUnsavedWork && !this.#unanswered) return this.close();
    const lack = after && this.#options.drawing?.lack();
    if (lack) return say(this.#outcome, lack, "bad");
    this.#isSaving = true;
    say(this.#outcome, after ? (this.#options.waitText ?? "Saving…") : "Deleting…");
    try {
      if (!this.#unanswered || !isSame(this.#unanswered.after, after)) {
        this.#unanswered = { after, fields: await this.#commandFor(after), id: newId() };
      }
      const { result } = await command(this.#unanswered.fields, this.#unanswered.id);
      this.#options.onClose(`${capital(result)}.`);
    } catch (error) {
      if (error instanceof Refusal) this.#unanswered = null;
      say(this.#outcome, this.#describe(error), "bad");
    }
    this.#isSaving = false;
  }

  async #commandFor(after) {
    const { find, patch, removal } = this.#options;
    const { tables } = await get("api/settings");
    if (this.before && conflicts(this.before, find(tables), after ?? this.before)) {
      throw new Refusal("this has been changed elsewhere since you opened it. Cancel, and open it again");
    }
    const { force, ...table } = after ?? {};
    const changes = after ? patch(this.before, table, tables) : removal(this.before, tables);
    return { command: "patch_config", patch: toToml(changes), timeout_s: TRIAL_S, force };
  }

  #describe(error) {
    if (error instanceof Refusal) return `Not saved: ${error.message}`;
    if (!this.#unanswered) return "Not saved: the appliance does not answer.";
    return "No answer came, so this may or may not be saved. Try again to find out: it will not be saved twice.";
  }
}
