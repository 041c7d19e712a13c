// A camera's inspections: their results so far, and whether they are ready.

import { make, setText, whenChanged } from "../dom.js";

export class Inspections {
  list = make("ul");
  #rows = [];

  update(inspections, counts) {
    const names = inspections.map(({ name }) => name);
    whenChanged(this.list, names, () => {
      this.#rows = names.map(buildRow);
      this.list.replaceChildren(...this.#rows.map(({ row }) => row));
    });
    inspections.forEach(({ name, ready, reason }, index) => {
      const { total, detail, state } = this.#rows[index];
      const count = { pass: 0, fail: 0, no_result: 0, ...counts?.inspections?.[name] };
      const rest = `passed, ${count.fail.toLocaleString()} failed, ${count.no_result.toLocaleString()} without a result`;
      setText(total, count.pass.toLocaleString());
      setText(detail, ready ? rest : `${rest} · ${reason}`);
      setText(state, ready ? "Ready" : "Not ready");
      state.className = `pill ${ready ? "good" : "bad"}`;
    });
  }
}

function buildRow(name) {
  const [total, detail, state] = [make("span.total"), make("span.muted.grow"), make("span.pill")];
  const row = make("li.bar.rule.inspection", {}, make("span.name", {}, name), total, detail, state);
  return { row, total, detail, state };
}
