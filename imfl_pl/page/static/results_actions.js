// The parts of the Results view that have boxes: evaluating, trying the model, and the budget.

import { count, field, fill, form, h, notice, number, own, percent, section } from "./dom.js";
import { drafted } from "./drafts.js";
import { lines } from "./results_figures.js";
import { isEvaluated, isIdle, shouldTrain, start, starter } from "./results_next.js";
import { post } from "./server.js";

const named = (id, node) => Object.assign(node, { id });

// Stands in for a check's form, while that cannot be used.
export function whyNot(job) {
  return (results, app) => {
    if (results.job === job) {
      const words = results.being_certified
        ? ["It is under way for ", own(results.being_certified)]
        : "It is under way";
      return h("div.buttons", {}, h("span", {}, words, "."), starter(app, "none", "Put it aside"));
    }
    if (isIdle(results)) return null;
    const when = results.is_finished ? "the run has finished what it is doing" : "the last round has been trained on";
    return h("p.muted", {}, `You can do this once ${when}.`);
  };
}

export function evaluating(view) {
  const items = drafted("random texts", h("input", { type: "number", min: 1, required: true, value: 200 }));
  const withTexts = drafted("report with texts", h("input", { type: "checkbox" }));
  const submit = () => start(view.app, "evaluate", { items: Number(items.value), with_texts: withTexts.checked });
  const controls = form(
    "form.inline",
    submit,
    h("label.tick.whole", {}, withTexts, "List the texts that it gets wrong in the report"),
    field("Random texts", items),
    h("button", {}, "Evaluate"),
  );
  const about =
    "You label random texts, and the model is measured on them. More texts give a narrower range. " +
    "Those that you have labelled already are not asked again.";
  return named(
    "evaluation",
    section(
      "Measure the model",
      h("p.muted", {}, about),
      view.live(whyNot("evaluate")),
      view.shownIf(isIdle, controls),
    ),
  );
}

export function trying(view) {
  const boxes = new Map(); // by column
  const places = h("div");
  const reply = h("div.tried", { role: "status" });
  let asked = 0;

  view.follow((results) => {
    const columns = results.boxes.map((box) => box.column);
    if (JSON.stringify(columns) === JSON.stringify([...boxes.keys()])) return;
    boxes.clear();
    const isOnly = results.boxes.filter((box) => box.is_text).length === 1;
    const fields = results.boxes.map(({ column, is_text }) => {
      const box = drafted(`try ${column}`, h("textarea", { rows: 2, dir: "auto" }));
      boxes.set(column, box);
      const isList = !is_text && results.boxes.filter((other) => !other.is_text).length === 1;
      return field(is_text && isOnly ? "Your text" : own(column), box, isList && "Write one on each line.");
    });
    fill(places, fields);
  });

  async function submit() {
    const mine = ++asked;
    const cells = Object.fromEntries([...boxes].map(([column, box]) => [column, box.value]));
    fill(reply, h("p.muted", {}, "Asking the model…"));
    let words = null;
    try {
      words = answerInWords((await post("try", { cells })).answers);
    } finally {
      if (mine === asked) fill(reply, words);
    }
  }

  // An answer never stands beside a text that it is not about.
  places.addEventListener("input", () => {
    asked++;
    fill(reply);
  });
  const controls = form("form", submit, places, h("button", {}, "Try it"), reply);
  const later = h("p.muted", {}, "You can do this once the first round has been trained on.");
  return section(
    "Try the model",
    h("p.muted", {}, "See what it makes of a text of your own. It learns nothing from that."),
    view.shownIf((results) => !results.has_a_model, later),
    view.shownIf((results) => results.has_a_model, controls),
  );
}

function answerInWords([first, ...others]) {
  const sureness = ({ confidence }) => (confidence > 0.99 ? "over 99%" : percent(confidence));
  const next = others.map((other, place) => [place > 0 && ", ", own(other.label), ` (${sureness(other)})`]);
  return [
    h("p", {}, "It says ", h("bdi.chip", {}, first.label), `, with a confidence of ${sureness(first)}.`),
    others.length > 0 && h("p.muted", {}, "Next come ", next, "."),
  ];
}

export function improving(view) {
  const budget = drafted("budget", h("input", { type: "number", min: 0, required: true }));
  view.follow((results) => (budget.defaultValue = results.budget.human)); // which never replaces what is typed
  const submit = async () => {
    const { where, is_changed } = await post("budget", { human: Number(budget.value) });
    notice(is_changed === false ? "That is the budget already." : `The budget is changed. ${where}`);
    await view.app.refresh();
  };
  const change = form(
    "form.inline",
    submit,
    field("People’s labels in all", budget),
    h("button", {}, "Change the budget"),
  );
  return named("budget", section("Label more, or stop?", view.live(advice), change));
}

function advice(results, app) {
  const { round, changed } = results.curve.findLast((point) => point.changed) ?? {};
  const moving = changed
    ? `The model’s answers have not settled: round ${round} changed them on ${number(changed.count)} of ` +
      `${count(changed.of, "text")}. They count as settled after two rounds that change hardly any.`
    : "It is too early to say whether more labels would change the model’s answers.";
  const isOffered = isIdle(results) && results.is_behind && !shouldTrain(results);
  const unlearnt =
    results.unlearnt > 0 && `The model has not learnt the newest answers to ${count(results.unlearnt, "text")}.`;
  const behind = h(
    "div.buttons",
    {},
    h("span", {}, unlearnt, isEvaluated(results) && " A new one would have to be evaluated anew."),
    starter(app, "fit", "Train again"),
  );
  return [!results.is_settled && h("p", {}, moving), lines(results.advice), isOffered && behind];
}
