// The Results view: where the run stands, and what to do with it.

import { curve } from "./curve.js";
import { count, estimate, field, fill, form, h, notice, number, own, percent, section, table } from "./dom.js";
import { get, post } from "./server.js";

const FRESH_FOR = 3000; // milliseconds
const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
const lines = (said) => said.map((line) => h("p", {}, line));
const hasLLM = (results) => results.budget.llm > 0 || "from LLM columns" in results.other_answers;

export function resultsView(app) {
  const parts = [figures, labels, learning, agreement, stopping, evaluating, certifying, downloads, messages];
  const places = parts.map(() => h("div"));
  let [loadedAt, job] = [0, null];

  async function load() {
    loadedAt = Infinity;
    try {
      const results = { ...(await get("results")), job: (job = app.state.job) };
      parts.forEach((part, place) => {
        const made = fill(h("div"), part(results, app));
        // Only what has changed is drawn again, so that what is being typed elsewhere stays.
        if (made.textContent !== places[place].textContent) fill(places[place], [...made.children]);
      });
    } finally {
      loadedAt = Date.now();
    }
  }

  const [top, byLabel, progress, ...rest] = places;
  const columns = h("div.columns", {}, byLabel, progress);
  const update = (state) =>
    (Date.now() - loadedAt > FRESH_FOR || (state.job !== job && loadedAt < Infinity)) && load().catch(() => {});
  return { node: h("div.results", {}, h("h1", {}, "Results"), top, columns, rest), update };
}

async function start(app, job, options = {}) {
  await post("start", { job, ...options });
  if (["evaluate", "certify"].includes(job)) location.hash = "label";
  await app.refresh();
}

const starter = (app, job, name) =>
  h("button", { type: "button", onclick: () => start(app, job).catch((error) => notice(error.message)) }, name);
const download = (file, name) => h("a.button", { href: `api/download?file=${file}` }, name);

function figures(results) {
  const figure = (value, name, more) =>
    h("div.card.figure", {}, h("b", {}, value), h("span", {}, name), more && h("small", {}, more));
  const { initial = 0, found = 0, corrections, skipped } = results.other_answers;
  const extra = Object.entries({ "brought along": initial, found, corrected: corrections, skipped }).filter(
    ([, n]) => n,
  );
  const money = [
    results.most_usd != null && `The cap is ${dollars(Number(results.most_usd))}.`,
    results.unconfirmed_usd > 0 &&
      `At most ${dollars(results.unconfirmed_usd)} more is for requests with no reply yet.`,
  ];
  const of = (source) => `${number(results.labels[source])} of ${number(results.budget[source])}`;
  const inColumns = results.other_answers["from LLM columns"] ?? 0;
  const llm = [
    inColumns > 0 && `Also ${count(inColumns, "answer")} from the file's own columns.`,
    results.extra_llm_answers > 0 &&
      `Also ${count(results.extra_llm_answers, "answer")} outside the budget.`,
    results.llm &&
      `It agrees with the expert on ${estimate(results.llm)} of ${count(results.llm.items, "random text")}.`,
  ];
  return h(
    "div.figures",
    {},
    figure(
      of("human"),
      "labels from people",
      extra.length > 0 && `Also ${extra.map(([name, n]) => `${number(n)} ${name}`).join(", ")}.`,
    ),
    results.budget.llm || results.extra_llm_answers || inColumns
      ? figure(of("llm"), "labels from the LLM", llm.filter(Boolean).join(" "))
      : figure("None", "from an LLM", "To use one, set annotation.llm in the config."),
    figure(dollars(results.usd), "spent on the LLM", money.filter(Boolean).join(" ")),
    figure(`${results.rounds.closed} of ${results.rounds.all}`, "rounds labelled"),
  );
}

function labels(results) {
  const rows = Object.entries(results.by_label).sort(
    ([, one], [, other]) => other.human + other.llm - one.human - one.llm,
  );
  if (!rows.length) return null;
  const most = Math.max(1, ...rows.map(([, { human, llm }]) => human + llm));
  const bar = (counts) =>
    h(
      "div.stack",
      {},
      ["human", "llm"].map((source) => {
        const part = h(`span.${source}`);
        part.style.width = `${(100 * counts[source]) / most}%`;
        return part;
      }),
    );
  const cells = rows.map(([label, counts]) => [
    own(label),
    bar(counts),
    number(counts.human),
    hasLLM(results) && number(counts.llm),
  ]);
  const about = h("p.muted", {}, "The run chose these texts, so this is not how common each label is.");
  const made = table(["Label", "", "People", hasLLM(results) && "LLM only"], cells);
  made.tabIndex = 0;
  return section("Texts by label", h("div.counts", {}, made), about);
}

function learning(results) {
  const measured = results.curve.filter((point) => point.accuracy);
  if (measured.length) {
    const { round, on, accuracy } = measured.at(-1);
    const model = round === results.curve.at(-1).round ? "The newest model" : `The model of round ${round}`;
    const same = measured.filter((point) => point.on === on);
    const points = same.map((point) => ({ labels: point.labels, value: point.accuracy.accuracy, ...point.accuracy }));
    const about = `${model} is right on ${estimate(accuracy)} of the ${on}’s ${count(accuracy.items, "text")}. Ranges are 90% intervals.`;
    return section("Learning curve", curve(points, about), h("p.muted", {}, about));
  }
  const points = results.curve
    .filter((point) => point.changed)
    .map(({ labels, changed }) => ({ labels, value: changed.count / changed.of }));
  const why = "No random texts are set aside in this run, so accuracy is known only once you evaluate.";
  if (!points.length)
    return section(
      "Learning curve",
      h("p.muted", {}, results.curve.length ? why : "It begins when the first round has been trained on."),
    );
  const about = "The share of some fixed texts on which each round changed the model’s answer.";
  const top = Math.max(0.2, Math.ceil(5 * Math.max(...points.map((point) => point.value))) / 5);
  return section("How much each round changed", curve(points, about, top), h("p.muted", {}, `${about} ${why}`));
}

export function agreement(results) {
  if (!results.agreement) return null;
  const { alpha, low, high, items, unsettled, people } = results.agreement;
  const rows = Object.entries(people).map(([name, one]) => [
    own(name),
    number(one.answers),
    one.with_others ? `${estimate(one.with_others)} of ${count(one.with_others.items, "text")}` : "Not known yet",
  ]);
  const finding =
    alpha === null
      ? "Krippendorff’s alpha is not known yet. It takes texts that two people have answered, of more than one label."
      : `Krippendorff’s alpha is ${alpha.toFixed(2)} (${low.toFixed(2)} to ${high.toFixed(2)}) on ${count(items, "text")} that several people answered. 1 is full agreement, and 0 is chance. Ranges are 90% intervals.`;
  const queue =
    unsettled > 0 && h("p", {}, h("a", { href: "#review" }, `${count(unsettled, "disagreement")} to settle`));
  return section(
    "Agreement",
    h("p", {}, finding),
    table(["Person", "Texts", "Agrees with the others on"], rows),
    queue,
  );
}

function stopping(results, app) {
  const { round, changed } = results.curve.findLast((point) => point.changed) ?? {};
  const moving =
    !results.is_settled &&
    (changed
      ? `The model’s answers have not settled. Round ${round} changed ${changed.count} of ${changed.of} watched ones (${percent(changed.count / changed.of)}). They count as settled after two rounds that change hardly any.`
      : "There is nothing to go by yet. That takes two rounds whose models were trained on different labels, and labels that are chosen and not written.");
  const budget = h("input", { type: "number", min: 0, required: true, value: results.budget.human });
  const submit = async () => {
    notice(`The budget is changed. ${(await post("budget", { human: Number(budget.value) })).where}`);
    await app.refresh();
  };
  const behind =
    results.is_finished &&
    results.unlearnt > 0 &&
    !results.job &&
    h(
      "div.buttons",
      {},
      h(
        "span",
        {},
        `The model has not learnt the newest answers to ${count(results.unlearnt, "text")}.`,
        results.files.includes("evaluate") && " A new one would have to be evaluated anew.",
      ),
      starter(app, "fit", "Train again"),
    );
  const change = form(
    "form.inline",
    submit,
    field(`People’s labels in all (now ${number(results.budget.human)})`, budget),
    h("button", {}, "Change the budget"),
  );
  return section("When to stop", lines([moving, ...results.advice].filter(Boolean)), behind, change);
}

function check(results, app, job, controls) {
  if (results.job === job) {
    return h(
      "div.buttons",
      {},
      h("a.button.primary", { href: "#label" }, "Go on labelling"),
      starter(app, "none", "Put it aside"),
    );
  }
  if (!results.is_finished) return h("p.muted", {}, "You can do this once the last round has been trained on.");
  return results.job ? h("p.muted", {}, "You can do this once the run has finished what it is doing.") : controls;
}

function evaluating(results, app) {
  const items = h("input", { type: "number", min: 1, required: true, value: 200 });
  const withTexts = h("input", { type: "checkbox" });
  const submit = () => start(app, "evaluate", { items: Number(items.value), with_texts: withTexts.checked });
  const report =
    results.files.includes("evaluate") &&
    h("p", {}, h("a", { href: "api/download?file=evaluate", target: "_blank" }, "Open the full report"));
  const about = h(
    "p.muted",
    {},
    "You label random texts, and the model is measured on them. Texts that you have labelled already are not asked again.",
  );
  const controls = form(
    "form.inline",
    submit,
    field("Random texts", items),
    h("label", {}, withTexts, " Show the texts that it gets wrong in the report"),
    h("button.primary", {}, "Evaluate"),
  );
  return section(
    "How good is the model?",
    about,
    lines(results.evaluation),
    report,
    check(results, app, "evaluate", controls),
  );
}

function certifying(results, app) {
  if (!results.can_certify) return null;
  const accuracy = h("input", { type: "number", min: 1, max: 100, step: "any", required: true, value: 95 });
  const submit = () => start(app, "certify", { accuracy: Number((accuracy.value / 100).toFixed(6)) });
  const about = h(
    "p.muted",
    {},
    "Every row gets a label, with a guarantee on how many are right. Rows like those that you skip are left empty. You are asked about as few as that takes. ",
    results.budget.llm > 0 &&
      (results.most_usd != null
        ? `The LLM helps too, within the run’s cap of ${dollars(results.most_usd)}.`
        : "An LLM that costs money is not asked, unless you have given the run a cap."),
  );
  const controls = form(
    "form.inline",
    submit,
    field("Rows that must be right (%)", accuracy),
    h("button.primary", {}, "Certify"),
  );
  const file =
    results.files.includes("certify") &&
    h("p", {}, h("a", { href: "api/download?file=certify" }, "Download the certified file"));
  return section(
    "Label the whole file",
    about,
    lines(results.certificate),
    file,
    check(results, app, "certify", controls),
  );
}

function downloads(results, app) {
  const made = (job, name) => {
    if (results.files.includes(job)) return download(job, `Download the ${name}`);
    if (results.job === job) return h("span.muted", {}, `Preparing the ${name}…`);
    return results.is_finished && !results.job && starter(app, job, `Prepare the ${name}`);
  };
  const later = !results.is_finished && h("span.muted", {}, "The predictions and the model come after the last round.");
  return section(
    "Downloads",
    h(
      "div.buttons",
      {},
      download("labels", "Download the labels"),
      made("predict", "predictions"),
      made("model", "model"),
      later,
    ),
  );
}

const messages = (results) =>
  results.messages.length > 0 &&
  section("The run’s latest messages", h("pre", { tabindex: 0 }, results.messages.toReversed().join("\n")));
