// Teaching a model from the good parts that pass a camera, seeing their scores, and putting it to use.

import { commandButton, outcomeLine, say } from "../action.js";
import { get, post, reasonOf, repeat } from "../api.js";
import { button, card, fill, labelled, make, setText, whenChanged } from "../dom.js";
import { plural } from "../text.js";
import { deviceOfNewModel } from "./camera-forms.js";
import { amount, classes } from "./fields.js";
import { toToml } from "./patch.js";

/** A model's scores are scaled so that its limit is always this. */
const LIMIT = 0.5;
const BARS = 25;
const HINT =
  "Show only good parts: the model takes whatever it sees as good. Start takes a picture a second. By hand, you take each one.";

/** Two cameras' names can come to the same letters, and one's lesson must not replace the other's model. */
export function nameOfTaughtModel(camera, tables) {
  const others = [tables.camera ?? []].flat().filter(({ name }) => name !== camera);
  const taken = new Set(others.flatMap(({ model, classifier }) => [model, classifier]));
  const usual = `${camera.replace(/[^\w-]/g, "_").slice(0, 50)}-taught`;
  let name = usual;
  for (let number = 2; taken.has(name); number++) name = `${usual}-${number}`;
  return name;
}

/** `show(labels, tables)` gives it the classes of the camera's detector, and the settings. */
export function teachCard(camera, { signal, outcome, reload }) {
  const line = outcomeLine();
  const body = make("div", { id: "teach" });
  const progress = make("span.grow", { role: "status" });
  let labels = [];
  let device;
  let name;
  let isTaking = false;
  let status = { stage: "idle" };

  async function send(lesson, route = "api/teaching", method = "POST") {
    try {
      show(await (await post(route, lesson, { method })).json());
      say(line, "");
    } catch (error) {
      say(line, `Not done: ${reasonOf(error)}.`, "bad");
    }
  }

  /** A double click must not take one part twice, nor two back. */
  const stepButton = (text, method, waitText, more) => {
    const step = async ({ detail: clicks }) => {
      if (isTaking || clicks > 1) return;
      isTaking = true;
      say(line, waitText);
      await send(null, "api/teaching/picture", method);
      isTaking = false;
    };
    return button(text, step, more);
  };
  const take = stepButton("Take a picture", "POST", "Leave the part in place…", { className: "primary" });
  const takeBack = stepButton("Take the last one back", "DELETE", "Deleting…");

  function lessonForm(failure) {
    const [[, buildCount], [, buildLabels]] = [
      amount("pictures", "Pictures to take", { min: 1, max: 200, step: 1, required: true }),
      classes("labels", "Teach these objects. With none ticked, the whole picture is taught", labels),
    ];
    const [count, chosen] = [buildCount(32), buildLabels()];
    const byHand = make("button", {}, "Start by hand");
    const onsubmit = (submit) => {
      submit.preventDefault();
      send({ camera, pictures: count.read(), labels: chosen.read(), by_hand: submit.submitter === byHand });
    };
    return make(
      "form",
      { onsubmit, ariaLabel: "Teach" },
      failure && make("p.bar.bad", {}, `Teaching failed: ${failure}`),
      make("p.bar.muted", {}, HINT),
      make("div.fields", {}, count.element, chosen.element),
      make("div.bar", {}, make("button", { id: "start-teaching" }, "Start"), byHand),
    );
  }

  function result({ lesson, path, report: { good } }) {
    const scores = good.map(({ score }) => score);
    const bars = Array.from({ length: BARS }, () => make("span"));
    const counts = bars.map(
      (_, index) => scores.filter((it) => Math.min(BARS - 1, Math.floor(it * BARS)) === index).length,
    );
    const rejected = make("p.bar", { role: "status" });
    // A moved limit rescales the scores, so it is moved from the usual one.
    const isUsual = lesson.limit == null;
    const limit = make("input", { name: "limit", type: "range", min: 0.05, max: 0.95, step: 0.01, value: LIMIT });
    limit.oninput = () => {
      const count = scores.filter((score) => score >= limit.valueAsNumber).length;
      setText(rejected, `At ${limit.value}, ${count} of ${plural(scores.length, "good part")} would be rejected.`);
      bars.forEach((bar, index) => {
        bar.style.height = `${(100 * counts[index]) / Math.max(...counts)}%`;
        bar.className = (index + 0.5) / BARS >= limit.valueAsNumber ? "bad" : "good";
      });
    };
    limit.oninput();
    const again = (moved) => () => send({ camera, labels: lesson.labels, limit: moved() });
    const isOfObjects = lesson.labels.length > 0;
    // It would call every object of a class that it was not taught defective.
    const role = isOfObjects ? { classifier: name, classify: lesson.labels } : { model: name };
    const patch = toToml({ models: { [name]: { path, device } }, camera: [{ name: camera, ...role }] });
    const use = commandButton("Use this model", outcome, {
      // It answers another question than the model before, so their results cannot be compared.
      fields: () => ({ command: "patch_config", patch, force: true }),
      question: !isOfObjects && "It replaces this camera's detector, so it can have no lines or zones. Go on?",
      onDone: () => send(null).then(reload),
    });
    return [
      make("div.scores", { role: "img", ariaLabel: "How many good parts have each score, from 0 to 1" }, bars),
      isUsual && make("div.fields", {}, labelled("Limit", limit)),
      rejected,
      make(
        "div.bar",
        {},
        isUsual
          ? button(
              "Move the limit here",
              again(() => limit.valueAsNumber),
            )
          : button(
              "Back to the usual limit",
              again(() => null),
            ),
        use,
        button("Discard", () => send(null)),
      ),
    ];
  }

  function show(latest = status) {
    status = latest;
    const { stage, lesson, taken, error } = status;
    const isOurs = lesson?.camera === camera;
    const isBusy = stage === "collecting" || stage === "teaching";
    const isCollecting = stage === "collecting" && Boolean(lesson.pictures);
    const doing = isCollecting ? `${taken} of ${lesson.pictures} pictures taken` : "Teaching";
    if (isBusy) setText(progress, `${doing}${isOurs ? "" : `, on ${lesson.camera}`}…`);
    takeBack.disabled = !taken;
    // The buttons stay from one picture to the next, so that one keeps the keyboard's focus.
    whenChanged(body, [{ ...status, taken: null }, labels, device, name], () => {
      if (!isBusy) return fill(body, isOurs && stage === "done" ? result(status) : lessonForm(isOurs && error));
      fill(
        body,
        make(
          "div.bar",
          {},
          progress,
          isOurs && isCollecting && lesson.by_hand && [take, takeBack],
          button("Stop", () => send(null)),
        ),
      );
    });
  }

  repeat(1000, () => get("api/teaching").then(show, () => {}), signal);
  return {
    element: card("Teach from good parts", null, body, line),
    show(known, tables) {
      labels = known;
      device = deviceOfNewModel(tables);
      name = nameOfTaughtModel(camera, tables);
      show();
    },
  };
}
