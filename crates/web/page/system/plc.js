// The wires and the Modbus registers, as the PLC would read them now.

import { get, reasonOf, repeat } from "../api.js";
import { card, fill, make, select, table, whenChanged } from "../dom.js";
import { number } from "../text.js";

const REFRESH_MS = 500;

export function plcCard(signal) {
  const chooser = make("div");
  const values = make("div", { id: "plc" });
  const say = (text) => whenChanged(values, text, () => fill(values, make("p.bar.muted", {}, text)));
  const wiring = make("div", { id: "wires" });
  let chosen;

  function showWires(wires) {
    const rows = wires.map(({ name, terminal, is_output, level, rises }) => {
      const [off, on] = is_output ? ["Off", "On"] : ["Low", "High"];
      const known = level === null ? ["Not known", "–"] : [level ? on : off, number(rises)];
      return [`${is_output ? "Output" : "Input"}: ${name}`, terminal, ...known];
    });
    whenChanged(wiring, rows, () => fill(wiring, rows.length > 0 && table(["Wire", "At", "Level", "Pulses"], rows)));
  }

  function showFailure(error) {
    showWires([]);
    say(`Not known: ${reasonOf(error)}.`);
  }

  function show({ blocks, wires }) {
    showWires(wires);
    const names = blocks.map(({ name }) => name);
    if (!names.includes(chosen)) chosen = names.find((name) => name.startsWith("inspection/")) ?? names[0];
    const onchange = ({ target }) => {
      chosen = target.value;
    };
    const choices = names.map((name) => [name, name]);
    whenChanged(chooser, names, () =>
      fill(chooser, chosen && select(choices, chosen, { ariaLabel: "Block", onchange })),
    );
    if (!chosen) return say("There is no [modbus] table, so no register is served.");
    const rows = blocks[names.indexOf(chosen)].fields.map(({ address, name, is_written, value }) => [
      String(address),
      is_written ? `${name}, from the PLC` : name,
      String(typeof value === "number" ? Number(value.toFixed(2)) : (value ?? "–")),
    ]);
    whenChanged(values, rows, () => fill(values, table(["Address", "Signal", "Value"], rows)));
  }

  repeat(REFRESH_MS, () => get("api/plc").then(show, showFailure), signal);
  return card("PLC", chooser, values, wiring);
}
