// Sending a model's file to the appliance.

import { outcomeLine, say } from "../action.js";
import { queryOf, reasonOf, request } from "../api.js";
import { card, labelled, make } from "../dom.js";

const MAX_BYTES = 2 ** 30;

/** With `isSigned`, the appliance takes only a model that comes with its signature. */
export function uploadCard(isSigned, onStored) {
  const line = outcomeLine();
  const file = make("input", { name: "file", type: "file", accept: ".onnx", required: true });
  const signature = make("input", { name: "signature", required: isSigned, autocomplete: "off" });
  const onsubmit = async (submit) => {
    submit.preventDefault();
    const [body] = file.files;
    if (body.size > MAX_BYTES) return say(line, "Not stored: a model has at most 1,024 MiB.", "bad");
    say(line, `Sending ${body.name}…`);
    try {
      const query = queryOf({ name: body.name, signature: signature.value });
      await request(`api/models?${query}`, { method: "POST", body, signal: null });
      say(line, `${body.name} is stored. To use it, edit or add a model and choose this file.`, "good");
      onStored();
    } catch (error) {
      say(line, `Not stored: ${reasonOf(error)}.`, "bad");
    }
  };
  const controls = [labelled("ONNX file", file), isSigned && labelled("Its signature, in Base64", signature)];
  const form = make("form.bar.end", { onsubmit }, controls, make("button", { id: "upload" }, "Upload"));
  return card("Upload a model", null, form, line);
}
