// Shows the view that the address names, and keeps it in step with the appliance.
//
// A view is a function that gives its `element`, and may give `update(state)` and `hasUnsavedWork()`.

import { readAddress } from "./address.js";
import { Refusal, get, post, repeat } from "./api.js";
import { problemsOf } from "./attention.js";
import { byId, setText } from "./dom.js";
import { eventsView } from "./events/view.js";
import { liveView } from "./live/view.js";
import { productionView } from "./production/view.js";
import { setupView } from "./setup/view.js";
import { systemView } from "./system/view.js";
import { capital, dateTime, setZone } from "./text.js";

const VIEWS = new Map([
  ["live", liveView],
  ["production", productionView],
  ["events", eventsView],
  ["setup", setupView],
  ["system", systemView],
]);

let state = null;
let view = null;
let lifetime = new AbortController();

function showView() {
  const { path, query } = readAddress();
  const name = VIEWS.has(path[0]) ? path[0] : "live";
  lifetime.abort();
  lifetime = new AbortController();
  for (const link of byId("views").children) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.text} · ${state.health.node} · Linewatch`;
  }
  document.body.classList.remove("filled");
  view = VIEWS.get(name)({ path: path.slice(1), query, state, signal: lifetime.signal });
  byId("view").replaceChildren(view.element);
  view.update?.(state);
}

async function refresh() {
  try {
    state = await get("api/state");
  } catch (error) {
    return showOffline(error);
  }
  try {
    showState();
  } catch (error) {
    // An earlier "All is well" must not stay.
    showVerdict("The page is out of date", "bad");
    throw error;
  }
}

function showState() {
  setZone(state.timezone);
  setText(byId("node"), state.health.node);
  document.body.classList.remove("offline");
  byId("offline").hidden = true;
  byId("sign-out").hidden = !state.has_session;
  const { length: count } = problemsOf(state);
  if (count) showVerdict(`${count} need${count === 1 ? "s" : ""} attention`, "warn");
  else showVerdict("All is well", "good");
  if (view) view.update?.(state);
  else showView();
}

function showOffline(error) {
  const isRefused = error instanceof Refusal;
  const reason = isRefused ? capital(error.message) : "The appliance does not answer";
  document.body.classList.add("offline");
  showVerdict(isRefused ? "No access" : "No connection", "bad");
  setText(byId("why"), `${reason}.${state ? ` What is shown is from ${dateTime(state.now)}.` : ""}`);
  Object.assign(byId("sign-in-again"), { hidden: error.code !== 401, href: `sign-in${location.hash}` });
  byId("offline").hidden = false;
}

function showVerdict(text, tone) {
  setText(byId("verdict"), text);
  byId("verdict").className = `pill ${tone}`;
}

byId("sign-out").onclick = () =>
  post("api/sign-out", {}).then(() => location.assign(`sign-in${location.hash}`), showOffline);
addEventListener("hashchange", ({ oldURL }) => {
  if (!state) return;
  if (view.hasUnsavedWork?.() && !confirm("Leave without saving?")) return history.pushState(null, "", oldURL);
  showView();
  byId("view").focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("beforeunload", (leaving) => view?.hasUnsavedWork?.() && leaving.preventDefault());

repeat(1000, refresh);
