// The one form that is open, and where the focus goes when it opens and closes.

import { say } from "../action.js";
import { byId } from "../dom.js";
import { Form } from "./form.js";

export class Editing {
  /** Those that a form is opened with. */
  tables = {};
  #form = null;
  #signal;
  #outcome;
  #reload;

  /** `outcome` is where a save is reported, and `reload` brings the page up to date. */
  constructor(signal, outcome, reload) {
    this.#signal = signal;
    this.#outcome = outcome;
    this.#reload = reload;
    const escape = ({ key }) => {
      if (key !== "Escape" || !this.#form) return;
      if (!this.hasUnsavedWork || confirm("Discard your changes?")) this.#form.close();
    };
    addEventListener("keydown", escape, { signal });
  }

  get hasUnsavedWork() {
    return this.#form?.hasUnsavedWork ?? false;
  }

  /** Shows a form in `place`, and hides what it `replaces` meanwhile. `opener` is the id of what gets the focus after. */
  open(options, opener, place, replaces) {
    const onClose = async (said) => {
      if (said) say(this.#outcome, said, "good");
      this.#form = null;
      options.drawing?.close();
      options.onEnd?.();
      form.element.remove();
      await this.#reload();
      replaces.hidden = false;
      (byId(opener) ?? byId("view")).focus();
      if (!this.#signal.aborted) options.onClosed?.(said && form.read());
    };
    const form = new Form({ ...options, tables: this.tables, onClose });
    this.#form = form;
    say(this.#outcome, "");
    replaces.hidden = true;
    place.replaceChildren(form.element);
    form.element.querySelector("input, select")?.focus({ preventScroll: Boolean(options.drawing) });
    return form;
  }
}
