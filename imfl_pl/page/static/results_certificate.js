// The certificate of the file that is in view: what is proved, and the way to prove more.

import { dollars, h, notice, own, section } from "./dom.js";
import { whyNot } from "./results_actions.js";
import { certifiedShares } from "./results_figures.js";
import { fileChooser } from "./results_files.js";
import { goalForm } from "./results_goals.js";
import { isCertified, isIdle } from "./results_next.js";

export function certifying(view) {
  const card = section(
    "Label a whole file, with a guarantee",
    view.live(about),
    fileChooser(view),
    view.live(outcome),
    view.live(whyNot("certify")),
    view.shownIf(isIdle, goalForm(view)),
  );
  card.id = "certificate";
  return view.shownIf((results) => results.can_certify, card);
}

function about(results) {
  const llm =
    results.most_usd != null
      ? `The LLM helps too, within its cap of ${dollars(results.most_usd)}.`
      : "An LLM that costs money is not asked, unless it has a cap.";
  return h(
    "p.muted",
    {},
    "The model labels every row, and you check as few as it takes to prove what you need. ",
    "Rows like those that you skip are left empty. ",
    results.asks_an_llm && llm,
  );
}

function outcome({ source }) {
  const { certificate, key, name, is_served } = source;
  if (!certificate) return null;
  if (!isCertified(source)) {
    return h("p.hint", {}, "The last certificate is out of date, since ", own(certificate.outdated_since), ".");
  }
  const href = `api/download?${new URLSearchParams({ file: "certify", source: key })}`;
  const file = is_served
    ? h("p", {}, h("a.button", { href }, h("span", {}, "Download ", own(name), " with its labels")))
    : h("p", {}, "It is about ", own(certificate.output), ". Certify again to get it here.");
  const caveats = certificate.caveats.map((caveat) => h("li", { dir: "auto" }, caveat));
  return h(
    "div.outcome",
    {},
    h("p.proved", { dir: "auto" }, certificate.statement),
    h("ul.muted", {}, caveats),
    file,
    certifiedShares(certificate),
    certificate.methods && methods(certificate.methods),
  );
}

function methods(text) {
  const paragraph = h("p", { dir: "ltr" }, text);

  // A page with no TLS on another machine has no clipboard.
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      notice("The paragraph is copied.");
    } catch {
      getSelection().selectAllChildren(paragraph);
      notice("The paragraph is selected. Copy it as you would any text.");
    }
  }

  const button = h("button", { type: "button", onclick: copy }, "Copy the paragraph");
  return h("details.methods", {}, h("summary", {}, "A methods paragraph, for a paper or a report"), paragraph, button);
}
