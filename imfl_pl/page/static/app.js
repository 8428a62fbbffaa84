// The page's frame: which view is shown, and keeping it up to date with the server.

import { alert, fill, h, notice, own } from "./dom.js";
import { ignoreRepeats } from "./gestures.js";
import { labelView } from "./label.js";
import { historyView, searchView } from "./lists.js";
import { peopleView } from "./people.js";
import { resultsView } from "./results.js";
import { reviewView } from "./review.js";
import { get, isSaving, post, saveWhatIsUnsent } from "./server.js";
import { setupView } from "./setup.js";

const VIEWS = {
  label: labelView,
  history: historyView,
  search: searchView,
  review: reviewView,
  results: resultsView,
  people: peopleView,
};
const FOR_THE_EXPERT = ["results", "people"];
const [QUICKLY, SLOWLY, REVIEWS_EVERY] = [300, 2000, 6000]; // milliseconds

let view = { name: null };
let taken = 0; // counts the states, so that a slow reply cannot replace a newer one
let countedAt = 0;
let dismissed = ""; // what was last said about the sheets, once it has been read

const app = {
  state: null,
  task: null,
  reviews: 0,

  async take(state, mayMoveOn = false) {
    const mine = ++taken;
    if (state.task && state.task !== app.task?.version) app.task = await get("task");
    if (mine !== taken) return;
    app.state = state;
    drawFrame();
    const name = wantedView();
    if (view.name !== name) {
      view = { name, ...(VIEWS[name] ?? setupView)(app) };
      const main = fill(document.getElementById("main"), view.node);
      view.focus ? view.focus() : main.focus({ preventScroll: true });
      if (view.isLabelling && !state.turn) app.refresh();
    }
    view.update?.(state, mayMoveOn);
  },

  async refresh(mayMoveOn = false) {
    const before = taken;
    try {
      const state = await get("state", wantedView() === "label" || !app.state?.task ? { labelling: 1 } : {});
      alert("connection");
      if (before === taken) await app.take(state, mayMoveOn);
    } catch (error) {
      if (!isSaving()) alert("connection", error.message, error.status !== 403 && " Every answer so far is saved.");
    }
  },

  async countReviews() {
    countedAt = Date.now();
    const found = await get("review").catch(() => null);
    if (found) app.reviews = [found.disagreements, found.doubts, found.affected].flatMap((rows) => rows ?? []).length;
    drawFrame();
  },
};

const viewNames = () => Object.keys(VIEWS).filter((name) => app.state.is_expert || !FOR_THE_EXPERT.includes(name));

function wantedView() {
  if (!app.state?.task) return "setup";
  return viewNames().find((name) => name === location.hash.slice(1)) ?? "label";
}

function drawFrame() {
  const { run, person, doing, error, task, about_sheets } = app.state;
  const [names, nav] = [task ? viewNames() : [], document.getElementById("views")];
  document.title = `${run} · imfl`;
  fill(document.getElementById("run"), run);
  fill(document.getElementById("activity"), doing && h("span.doing", {}, doing), person && own(person));
  if (nav.children.length !== names.length) {
    fill(
      nav,
      names.map((name) => h("a", { href: `#${name}` }, name[0].toUpperCase() + name.slice(1), h("span.badge"))),
    );
  }
  for (const link of nav.children) {
    link.ariaCurrent = link.hash === `#${wantedView()}` ? "page" : null;
    fill(link.lastChild, link.hash === "#review" && app.reviews > 0 && String(app.reviews));
  }
  const again = () =>
    post("start", { job: "again" }).then(
      () => app.refresh(),
      (refusal) => notice(refusal.message),
    );
  const retry = !app.state.needs_setup && h("button", { onclick: again }, "Try again");
  alert("run", error && [h("span", {}, h("b", {}, "The run has stopped. "), error), retry]);
  drawSheetsAlert(about_sheets.join("\n"));
}

function drawSheetsAlert(words) {
  const dismiss = () => {
    dismissed = words;
    alert("sheets");
  };
  const isNews = words && words !== dismissed;
  alert("sheets", isNews && [h("span", {}, words), h("button", { onclick: dismiss }, "Close")]);
}

async function poll() {
  if (!isSaving()) await app.refresh();
  if (app.state?.progress?.of === "rounds" && Date.now() - countedAt > REVIEWS_EVERY) app.countReviews();
  setTimeout(poll, view.isWaiting?.() && app.state.job ? QUICKLY : SLOWLY);
}

addEventListener("hashchange", () => app.refresh());
addEventListener("keydown", (event) => (document.querySelector("dialog[open]") ?? view).onKey?.(event));
addEventListener("beforeunload", (event) => isSaving() && event.preventDefault());
document.addEventListener("visibilitychange", () => document.hidden || isSaving() || app.refresh(true));
ignoreRepeats();
await saveWhatIsUnsent();
poll();
