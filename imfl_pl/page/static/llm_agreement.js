// The LLM against the expert, for beside the guidelines: where they disagree, and whether an edit has helped.

import { chip, count, fill, form, h, own, paragraphs, section } from "./dom.js";
import { get, post } from "./server.js";

const FIRST_SHOWN = 5;
const VERDICTS = {
  better: "Since your edit, the LLM agrees with you more.",
  worse: "Since your edit, the LLM agrees with you less.",
  same: "Your edit has made little or no difference.",
  unclear: "There are too few texts to tell whether your edit has helped.",
};

const points = (share, round) => {
  const rounded = round(100 * share);
  return rounded > 0 ? `+${rounded}` : String(rounded).replace("-", "−");
};

function comparison({ verdict, texts, before, after, change }) {
  const range = `${points(change.low, Math.floor)} to ${points(change.high, Math.ceil)}`;
  return h(
    "p.hint",
    {},
    h("b", {}, VERDICTS[verdict]),
    ` Of ${count(texts, "text")} that were never shown here, it agreed on ${before} before and on ${after} now. `,
    `That is ${points(change.value, Math.round)} percentage points (95% interval: ${range}).`,
  );
}

function disagreement({ text, yours, llms, note }) {
  return h(
    "li",
    {},
    h("div.words", { tabindex: 0 }, paragraphs(text)),
    h(
      "div.details",
      {},
      h("span", {}, "You ", chip(yours)),
      h("span", {}, "The LLM ", chip(llms ?? "no usable answer")),
    ),
    note && h("p.muted", {}, "Your note: ", own(note)),
  );
}

function disagreements({ rows, differing, shown, llm }) {
  if (!shown) return null;
  const list = (some) => h("ul.compared", {}, some.map(disagreement));
  const rest = rows.slice(FIRST_SHOWN);
  return [
    h(
      "p",
      {},
      own(llm),
      ` disagrees with you on ${differing} of ${count(shown, "text")}. `,
      h("span.muted", {}, "About as many more are kept out of sight, to test your edits on."),
    ),
    rows.length > 0 && list(rows.slice(0, FIRST_SHOWN)),
    rest.length > 0 && h("details", {}, h("summary", {}, `Show ${rest.length} more`), list(rest)),
  ];
}

function nextStep(found) {
  if (!found.has_llm) return ["To see where an LLM reads your guidelines otherwise, ", connectLink(), "."];
  if (!found.to_ask) return "Label some texts first. The LLM can then be asked about the same ones.";
  if (!found.is_checked)
    return "Ask the LLM before you edit, and again afterwards, to see whether the edit has helped.";
  if (found.is_outdated) return "You have edited the task since the LLM was asked. Ask it again to see what that did.";
  return !found.comparison && "Edit the guidelines or the descriptions, and then ask again to see whether that helps.";
}

const connectLink = () => h("a", { href: "#llm" }, "connect one");

export function llmAgreement(app) {
  const body = h("div");
  const button = h("button", {}, "Ask the LLM");
  const busy = h("span.muted", { role: "status" });
  const asking = form("form", ask, h("div.buttons", {}, button, busy));
  let loadedFor;
  let drawn;

  async function ask() {
    button.disabled = true;
    fill(busy, h("span.doing", {}, "Asking. You can go on working meanwhile."));
    try {
      await post("llm-check", {});
      await load();
    } finally {
      button.disabled = false;
      fill(busy);
    }
  }

  async function load() {
    const found = await get("llm-agreement");
    if (drawn === JSON.stringify(found)) return;
    drawn = JSON.stringify(found);
    const step = nextStep(found);
    const earlier = `You gave ${found.earlier_answers} of these answers before the task last changed. The LLM is compared with your latest answer to each.`;
    fill(
      body,
      found.comparison && comparison(found.comparison),
      disagreements(found),
      found.earlier_answers > 0 && h("p.muted", {}, earlier),
      step && h("p.muted", {}, step),
    );
    fill(button, `Ask the LLM about ${count(found.to_ask, "text")} of yours`);
    asking.hidden = !(found.has_llm && found.to_ask);
  }

  function update(state) {
    const basis = JSON.stringify([state.task, state.progress, state.job, state.doing === ""]);
    if (basis === loadedFor) return;
    loadedFor = basis;
    load().catch((error) => {
      loadedFor = drawn = null;
      fill(body, h("p.fault", {}, error.message));
    });
  }

  asking.hidden = true;
  return { node: section("Where the LLM disagrees with you", body, asking), update };
}
