// The parts of the Results view that only show figures.

import { curve } from "./curve.js";
import { count, dollars, estimate, h, number, own, percent, section, table } from "./dom.js";
import { isCertified, isEvaluated } from "./results_next.js";

const TOO_WIDE = 0.3; // of an accuracy's interval, at which its value says nothing
const RARE = 0.05; // a share below which all are shown to a tenth of a point
const MOST_OPEN = 4; // labels whose groups are all shown at first
const AT_EACH_END = 6; // rows of a long table
const MEASURED_ON = {
  evaluation: "random text",
  "labelled file": "labelled text",
  "test set": "test text",
  "set aside": "random text",
};
const BEYOND_THE_PLAN = {
  evaluation: "for evaluating",
  certificate: "for certifying",
  "in bulk": "in bulk",
  found: "by searching",
  initial: "brought along",
};

export const lines = (said) => said.map((line) => h("p", { dir: "auto" }, line));
const sentences = (...parts) => parts.filter(Boolean).join(" ");

// The file's guarantee and the model's accuracy are two things. The first counts the rows that the person checked.
export function quality(results) {
  const { source } = results;
  if (!isCertified(source)) return ofTheModel(results);
  const title = h("h2", {}, "What is proved of ", own(source.name), "?");
  const file = [title, h("p.statement", { dir: "auto" }, source.certificate.statement)];
  return [file, h("div.beside", {}, ofTheModel(results))];
}

function ofTheModel(results) {
  const title = h(
    "h2",
    {},
    isCertified(results.source) ? "How good is the model alone, on new texts?" : "How good is the model?",
  );
  const since = results.since_the_evaluation;
  const outdated = since && !isEvaluated(results) && h("p.muted", {}, "Since the last evaluation, ", own(since), ".");
  if (!results.accuracy) {
    const why = results.has_a_model ? "It has not been measured on random texts." : "It has not been trained yet.";
    return [title, h("p.headline", {}, "Not known yet"), h("p", {}, why), outdated];
  }
  const { share, figure, range, texts, source, caveats } = results.accuracy;
  const isTooRough = !isEvaluated(results) && share.high - share.low > TOO_WIDE;
  const sample = count(texts, MEASURED_ON[source]);
  const words = isTooRough
    ? `It has been measured on only ${sample}, so it could be right on anything from ${range}.`
    : `With 90% confidence, it is right on ${range} of texts like the ${sample} that it was measured on.`;
  const report =
    results.files.includes("evaluate") &&
    h("p", {}, h("a", { href: "api/download?file=evaluate", target: "_blank" }, "Open the full report"));
  const headline = h("p.headline", {}, isTooRough ? "Not known yet" : `Right on ${figure}`);
  return [title, headline, h("p", {}, words), h("div.muted", {}, lines(caveats)), outdated, report];
}

export function figures(results) {
  const figure = (value, name, more) =>
    h("div.card.figure", {}, h("b", {}, value), h("span", {}, name), more && h("small", {}, more));
  const { texts, other_answers: others } = results;
  const given = (source) => `Planned labels: ${number(results.labels[source])} of ${number(results.budget[source])}.`;
  const labelled = (source, by) => [number(texts[source] ?? 0), `${texts[source] === 1 ? "text" : "texts"} ${by}`];
  const beyond = Object.keys(BEYOND_THE_PLAN)
    .filter((kind) => others[kind])
    .map((kind) => `${number(others[kind])} ${BEYOND_THE_PLAN[kind]}`);
  const people = sentences(
    given("human"),
    beyond.length > 0 && `Also ${beyond.join(", ")}.`,
    others.skipped > 0 && `Skipped: ${number(others.skipped)}.`,
  );
  const inColumns = others["from LLM columns"] ?? 0;
  const llm = sentences(
    given("llm"),
    inColumns > 0 && `Also ${count(inColumns, "answer")} from the file’s own columns.`,
    results.extra_llm_answers > 0 && `Also ${count(results.extra_llm_answers, "answer")} outside the plan.`,
    results.llm && `It agrees with you on ${estimate(results.llm)} of ${count(results.llm.items, "random text")}.`,
  );
  const money = sentences(
    results.most_usd != null && `The cap is ${dollars(Number(results.most_usd))}.`,
    results.unconfirmed_usd > 0 &&
      `At most ${dollars(results.unconfirmed_usd)} more is for requests with no reply yet.`,
  );
  const hasLLM = results.budget.llm || results.extra_llm_answers || inColumns || texts.llm;
  return h(
    "div.figures",
    {},
    figure(...labelled("human", "labelled by people"), people),
    hasLLM
      ? figure(...labelled("llm", "labelled by the LLM alone"), llm)
      : figure("No LLM", "helps with the labelling", h("a", { href: "#llm" }, "Connect one")),
    Boolean(hasLLM || results.usd) && figure(dollars(results.usd), "spent on the LLM", money),
    figure(`${results.rounds.closed} of ${results.rounds.all}`, "rounds labelled"),
  );
}

// The rows go from the commonest to the rarest. Both ends matter, so it is the middle of a long table that is folded.
function longTable(head, rows) {
  const made = table(head, rows);
  made.tabIndex = 0;
  const middle = [...made.querySelectorAll("tbody tr")].slice(AT_EACH_END, -AT_EACH_END);
  if (middle.length > 2) {
    const unfold = () => {
      made.classList.add("unfolded");
      made.focus();
    };
    const button = h("button.quiet", { type: "button", onclick: unfold }, `Show the ${middle.length} between`);
    middle[0].before(h("tr.fold", {}, h("td", { colspan: head.length }, button)));
    for (const row of middle) row.classList.add("folded");
  }
  return h("div.counts", {}, made);
}

function bar(...parts) {
  const spans = parts.map(([kind, share]) => {
    const span = h(`span.${kind}`);
    span.style.width = `${100 * share}%`;
    return span;
  });
  return h("div.stack", {}, spans);
}

// `rows` are pairs of a name and its share. The bars' whole width stands for the share `most`.
function sharesTable(head, rows, most, isFine) {
  const steps = isFine ? 1000 : 100;
  const inPercent = (share, round) =>
    `${((100 * round(Number((steps * share).toFixed(6)))) / steps).toFixed(isFine ? 1 : 0)}%`;
  const cells = rows.map(([name, { value, low, high }]) => [
    name,
    bar(["human", value / (most || 1)]),
    inPercent(value, Math.round),
    `${inPercent(low, Math.floor)} to ${inPercent(high, Math.ceil)}`,
  ]);
  return longTable([head, "", "Share", "Range"], cells);
}

const highest = (shares) => shares.reduce((most, share) => Math.max(most, share.high), 0);
const commonestFirst = (byLabel) => Object.entries(byLabel).sort(([, one], [, other]) => other.value - one.value);

function labelsTable(byLabel, isFine) {
  const rows = commonestFirst(byLabel).map(([label, share]) => [own(label), share]);
  return sharesTable("Label", rows, highest(Object.values(byLabel)), isFine || rows.at(-1)[1].value < RARE);
}

// A certificate's ranges are shown to a tenth of a point, or rounding outwards would make them wider than its margin.
export function certifiedShares({ shares, by, shares_by, rows_by, confidence }) {
  const all = Object.values(shares);
  if (!by && all.every((share) => share.high - share.low > TOO_WIDE)) return null;
  const groups = Object.keys(shares_by).sort((one, other) => rows_by[other] - rows_by[one]);
  const most = highest(groups.flatMap((group) => Object.values(shares_by[group])));
  const ofLabel = ([label]) => {
    const rows = groups.map((group) => [
      [own(group), " ", h("small", {}, count(rows_by[group], "row"))],
      shares_by[group][label],
    ]);
    const table = sharesTable(own(by), rows, most, true);
    return h("details", { open: all.length <= MOST_OPEN }, h("summary", {}, own(label)), table);
  };
  const about = `These are shares of the rows, from the certificate. Each range holds with ${percent(confidence)} confidence.`;
  return [
    h("h3", {}, "How common each label is"),
    h("p.muted", {}, about),
    h("div.groups", {}, labelsTable(shares, true)),
    by && [h("h3", {}, "For each ", own(by)), h("div.groups", {}, commonestFirst(shares).map(ofLabel))],
  ];
}

export function shares(results) {
  const title = results.source.key ? "How common each label is in your first file" : "How common each label is";
  if (!results.shares) {
    const how = "Not known yet. An evaluation gives rough shares, and a certificate gives closer ones.";
    return Object.keys(results.by_label).length > 0 && section(title, h("p.muted", {}, how));
  }
  const { by_label, confidence, source, drawn, skipped, lacks_the_test_set } = results.shares;
  const isShownAbove = source === "certificate" && !results.source.key && isCertified(results);
  if (isShownAbove) return null;
  const about = sentences(
    source === "certificate"
      ? "These are shares of your file’s rows, from the certificate, which takes your answers as the truth."
      : `These are shares of your file’s rows, from your own answers to ${count(drawn, "random row")}.`,
    skipped > 0 && `You skipped ${number(skipped)} of those, which count for no label.`,
    lacks_the_test_set && "The rows of the test set are left out.",
    `Each range holds with ${percent(confidence)} confidence.`,
  );
  return section(title, labelsTable(by_label, source === "certificate"), h("p.muted", {}, about));
}

export function labels(results) {
  const total = ({ human, llm }) => human + llm;
  const rows = Object.entries(results.by_label).sort(([, one], [, other]) => total(other) - total(one));
  if (!rows.length) return null;
  const most = Math.max(1, total(rows[0][1]));
  const hasLLM = results.texts.llm > 0;
  const cells = rows.map(([label, { human, llm }]) => [
    own(label),
    bar(["human", human / most], ["llm", llm / most]),
    number(human),
    ...(hasLLM ? [number(llm)] : []),
  ]);
  const head = ["Label", "", "People", ...(hasLLM ? ["LLM alone"] : [])];
  const about = h("p.muted", {}, "The run chose most of these texts, so this is not how common each label is.");
  return section("Texts by label", longTable(head, cells), about);
}

export function learning(results) {
  const measured = results.curve.filter((point) => point.accuracy);
  if (measured.length) {
    const { round, on, accuracy } = measured.at(-1);
    const same = measured.filter((point) => point.on === on);
    const points = same.map((point) => ({ labels: point.labels, value: point.accuracy.accuracy, ...point.accuracy }));
    const texts = count(accuracy.items, on === "test set" ? "test text" : "random text");
    const about =
      `After round ${round}, the model was right on ${estimate(accuracy)} of ${texts} that it never learns from. ` +
      "Each range holds with 90% confidence.";
    return section("How it has learnt", curve(points, about), h("p.muted", {}, about));
  }
  const points = results.curve
    .filter((point) => point.changed)
    .map(({ labels, changed }) => ({ labels, value: changed.count / changed.of }));
  if (!points.length) return null;
  const about = "The share of some fixed texts on which each round changed the model’s answer.";
  const top = Math.max(0.2, Math.ceil(5 * Math.max(...points.map((point) => point.value))) / 5);
  return section("How much each round changed", curve(points, about, top), h("p.muted", {}, about));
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
      ? "How well people agree is not known yet. That takes texts that two people have answered, of more than one label."
      : `On a scale from 0 for chance to 1 for full agreement, people score ${alpha.toFixed(2)} ` +
        `(${low.toFixed(2)} to ${high.toFixed(2)}) on ${count(items, "text")} that several have answered. ` +
        "Papers call this score Krippendorff’s alpha. Each range holds with 90% confidence.";
  const queue =
    unsettled > 0 && h("p", {}, h("a", { href: "#review" }, `${count(unsettled, "disagreement")} to settle`));
  return section(
    "Agreement",
    h("p", {}, finding),
    table(["Person", "Texts", "Agrees with the others on"], rows),
    queue,
  );
}
