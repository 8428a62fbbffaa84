// The page's frame: which view is shown, and keeping it up to date with the server.

import { bulkView, newLabelView } from "./bulk.js";
import { alert, fill, h, notice, own } from "./dom.js";
import { ignoreRepeats } from "./gestures.js";
import { labelView } from "./label.js";
import { historyView, searchView } from "./lists.js";
import { llmAlert, llmView } from "./llm.js";
import { peopleView } from "./people.js";
import { resultsView } from "./results.js";
import { reviewView } from "./review.js";
import { get, isSaving, post, saveWhatIsUnsent } from "./server.js";
import { setupView } from "./setup.js";
import { taskView } from "./task.js";

// In the order of their tabs. One with no `tab` is reached by a link, such as #bulk or #bulk?label=billing.
const VIEWS = {
  label: { make: labelView, tab: "Label" },
  history: { make: historyView, tab: "History" },
  search: { make: searchView, tab: "Search" },
  review: { make: reviewView, tab: "Review" },
  bulk: { make: bulkView, isForTheExpert: true },
  new_label: { make: newLabelView },
  task: { make: taskView, tab: "Task", isForTheExpert: true },
  llm: { make: llmView, tab: "LLM", isForTheExpert: true },
  results: { make: resultsView, tab: "Results", isForTheExpert: true },
  people: { make: peopleView, tab: "People", isForTheExpert: true },
};
const STOPPED_FOR_A_COLLEAGUE = "The run has stopped, until the expert starts it again. Your answers are still saved.";
const QUICKLY = 300; // milliseconds
const SLOWLY = 2000;
const REVIEWS_EVERY = 6000;
const STATE_WITHIN = 60_000;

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
    if (!state.is_expert && VIEWS[askedView()]?.isForTheExpert) {
      notice("Only the expert can open that view. Here are your texts to label.");
      history.replaceState(null, "", "#label");
    }
    drawFrame();
    const name = wantedView();
    const query = location.hash.split("?")[1];
    if (view.name !== name || view.query !== query) {
      const make = VIEWS[name]?.make ?? setupView;
      view = { name, query, ...make(app, new URLSearchParams(query)) };
      const main = fill(document.getElementById("main"), view.node);
      view.focus ? view.focus() : main.focus({ preventScroll: true });
      if (view.isLabelling && !state.turn) app.refresh();
    }
    view.update?.(state, mayMoveOn);
  },

  async refresh(mayMoveOn = false) {
    const before = taken;
    const isLabelling = wantedView() === "label" || !app.state?.task;
    try {
      const state = await get("state", isLabelling ? { labelling: 1 } : {}, STATE_WITHIN);
      alert("connection");
      if (before === taken) await app.take(state, mayMoveOn);
    } catch (error) {
      if (!isSaving()) alert("connection", error.message, error.status !== 403 && " Every answer so far is saved.");
    }
  },

  async countReviews() {
    countedAt = Date.now();
    const found = await get("review_count").catch(() => null);
    if (found) app.reviews = found.count;
    drawFrame();
  },
};

const viewNames = () => Object.keys(VIEWS).filter((name) => app.state.is_expert || !VIEWS[name].isForTheExpert);
const askedView = () => location.hash.slice(1).split("?")[0];

function wantedView() {
  if (!app.state?.task) return "setup";
  return viewNames().find((name) => name === askedView()) ?? "label";
}

function drawFrame() {
  const { run, person, doing, error, task, about_sheets } = app.state;
  const names = task ? viewNames().filter((name) => VIEWS[name].tab) : [];
  const nav = document.getElementById("views");
  document.title = `${run} · imfl`;
  fill(document.getElementById("run"), run);
  fill(document.getElementById("activity"), doing && h("span.doing", {}, doing), person && own(person));
  if (nav.children.length !== names.length) {
    fill(
      nav,
      names.map((name) => h("a", { href: `#${name}` }, VIEWS[name].tab, h("span.badge"))),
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
  const title = app.state.needs_setup ? "The set-up did not work. " : "The run has stopped. ";
  const stopped = error && [h("span", {}, h("b", {}, title), error), retry];
  if (app.state.is_expert) alert("run", llmAlert(app, retry) ?? stopped);
  else alert("run", app.state.has_stopped && !app.state.rounds_are_over && STOPPED_FOR_A_COLLEAGUE);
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

function changeView() {
  for (const box of document.querySelectorAll("dialog[open]")) box.close();
  app.refresh();
}

addEventListener("hashchange", changeView);
addEventListener("keydown", (event) => (document.querySelector("dialog[open]") ?? view).onKey?.(event));
addEventListener("beforeunload", (event) => isSaving() && event.preventDefault());
document.addEventListener("visibilitychange", () => document.hidden || isSaving() || app.refresh(true));
ignoreRepeats();
await saveWhatIsUnsent();
poll();
