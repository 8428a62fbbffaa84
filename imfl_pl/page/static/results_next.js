// The one thing that the Results view advises doing next.

import { chip, count, h, notice, own } from "./dom.js";
import { post } from "./server.js";

const CHECKS = { evaluate: "evaluation", certify: "certificate" };

export async function start(app, job, options = {}) {
  await post("start", { job, ...options });
  if (job in CHECKS) location.hash = "label";
  await app.refresh();
}

export function starter(app, job, name, tag = "button") {
  const onclick = () => start(app, job).catch((error) => notice(error.message));
  return h(tag, { type: "button", onclick }, name);
}

export const isEvaluated = (results) => ["evaluation", "labelled file"].includes(results.accuracy?.source);
// It takes the results, which are about the run's own file, or their `source`, which is the file in view.
export const isCertified = ({ certificate }) => Boolean(certificate) && !certificate.outdated_since;
export const isIdle = (results) => results.is_finished && !results.job;

// A model that has been measured is not given up unless the person wants that.
export const shouldTrain = (results) =>
  isIdle(results) && results.is_behind && !isEvaluated(results) && !isCertified(results);

export function nextStep(results, app) {
  const { words, button } = stepFor(results, app);
  return [h("h2", {}, "What to do next"), h("p", {}, words), button && h("div.buttons", {}, button)];
}

function stepFor(results, app) {
  const link = (view, name) => h("a.button.primary", { href: `#${view}` }, name);
  const { job, labels_to_go, agreement } = results;
  if (job in CHECKS) {
    return { words: `Finish the ${CHECKS[job]} that is under way.`, button: link("label", "Go on labelling") };
  }
  if (!results.is_finished && app.state.error) {
    return { words: "The run has stopped. The message at the top of the page says why." };
  }
  if (!results.is_finished && !app.state.rounds_are_over && labels_to_go > 0) {
    const left = count(labels_to_go, "label");
    return { words: `Label more texts. The plan has ${left} to go.`, button: link("label", "Go on labelling") };
  }
  if (job) return { words: "Wait while the run finishes what it is doing. This view follows by itself." };
  if (results.source.key && results.is_finished) {
    const name = own(results.source.name);
    const words = results.source.is_served
      ? [name, " is labelled and certified. Download it."]
      : ["Certify ", name, "."];
    return { words, button: jump("certificate", "the certificate") };
  }
  if (results.users_file === "gone") {
    return { words: "Your file is no longer where it was. Put it back there, since the run reads its rows from it." };
  }
  if (results.users_file === "edited" || !results.is_finished) {
    const words = results.is_finished
      ? "Your file has changed since the run read it, so nothing here covers what is new."
      : "The run has not finished its rounds.";
    return { words, button: starter(app, "open", "Read the file and go on", "button.primary") };
  }
  if (!results.has_a_model) {
    return { words: "The model has no label to learn from. Raise the budget.", button: jump("budget", "the budget") };
  }
  if (isCertified(results) && results.files.includes("certify")) {
    return { words: "Your file is labelled and certified. Download it.", button: jump("downloads", "the downloads") };
  }
  if (results.new_labels.length) {
    const { key, label } = results.new_labels[0];
    const words = ["Look for ", chip(label), " among your earlier answers, so that the model has examples of it."];
    return { words, button: link(`new_label?${new URLSearchParams({ key })}`, "Look for it") };
  }
  if (agreement?.unsettled) {
    const words = `Settle ${count(agreement.unsettled, "disagreement")}, so that the model learns the right answers.`;
    return { words, button: link("review", "Settle them") };
  }
  if (shouldTrain(results)) {
    const words = "The model has not learnt your newest changes. Train it again before you measure it.";
    return { words, button: starter(app, "fit", "Train again", "button.primary") };
  }
  if (results.certificate) {
    const words = "Certify again, to get a file that is up to date.";
    return { words, button: jump("certificate", "the certificate") };
  }
  if (!isEvaluated(results)) {
    const words = "Find out how good the model is, by labelling some random texts.";
    return { words, button: jump("evaluation", "the evaluation") };
  }
  if (!results.can_certify) {
    const words = "If that is good enough, download the predictions. If not, raise the budget and label more.";
    return { words, button: jump("downloads", "the downloads") };
  }
  return {
    words:
      "Certify your file, to get a label in every row with a guarantee. " +
      "If the model is good enough as it is, you can download its predictions instead.",
    button: jump("certificate", "the certificate"),
  };
}

// A link would change the view, since the address names that.
function jump(id, name) {
  const onclick = () => {
    const part = document.getElementById(id);
    part.scrollIntoView({ block: "start" });
    part.querySelector("select, input, a, button")?.focus({ preventScroll: true });
  };
  return h("button.primary", { type: "button", onclick }, `Go to ${name}`);
}
