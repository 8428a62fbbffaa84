// The line above the text on the Label view, which says how far the work has come.

import { chip, h, number, own } from "./dom.js";

const TITLES = { rounds: "Labelled", evaluation: "Evaluation" };
const GOALS = { accuracy: "Checking that enough rows are right", shares: "Measuring how common each label is" };

export function progressOf(progress) {
  const { of, done, total } = progress;
  if (of === "certificate") return ofACertificate(progress);
  return [h("span", {}, TITLES[of]), bar(TITLES[of], done, total), h("b", {}, `${number(done)} of ${number(total)}`)];
}

// Nobody knows how many batches are to come. Those of a search are too short to be worth a bar.
function ofACertificate({ goal, file, label, answered, found, done, total }) {
  const what = goal === "recall" ? ["Looking for ", chip(label)] : GOALS[goal];
  const title = h("span.purpose", {}, what, file && [" in ", own(file)]);
  if (goal === "recall") return [title, h("b", {}, `${number(answered)} read, ${number(found)} found`)];
  const batch = total > 0 && [
    bar("This batch", done, total),
    h("b", {}, `${number(done)} of ${number(total)} in this batch`),
  ];
  return [title, batch, h("small.purpose", {}, `${number(answered)} checked so far. More batches may follow.`)];
}

const bar = (name, value, total) =>
  Object.assign(h("progress", { max: Math.max(total, 1), "aria-label": name }), { value });
