// The LLM view: what is connected, and the form that tries and connects another.

import { count, dollars, fill, form, h, notice, number, own, section } from "./dom.js";
import { llmForm } from "./llm_form.js";
import { get, post } from "./server.js";

const KEY_PLACES = {
  memory: "Its key is kept until imfl is closed.",
  keyring: "Its key is in this computer’s keyring.",
  environment: "Its key was given to imfl when that was started.",
};
const MENDING = { key: "Enter the key", cap: "Raise the cap", other: "Check its settings" };

// The alert above every view, while the LLM has stopped the run or is about to.
export function llmAlert(app, retry) {
  const { error, llm } = app.state;
  if (!(llm?.fault || (llm?.lacks_key && !error))) return null;
  const fault = llm.fault || "key";
  const goOn = () => setPaused(app, true).catch((refusal) => notice(refusal.message));
  const words = llm.fault
    ? [h("b", {}, "The LLM has stopped. "), own(error), " Every answer is saved."]
    : [h("b", {}, "The LLM needs its key. "), `Enter the one for ${llm.lacks_key}. You can go on labelling meanwhile.`];
  return [
    h("span", {}, words),
    h(
      "span.mending",
      {},
      h("a.button", { href: `#llm?mend=${fault}` }, MENDING[fault]),
      llm.fault && retry,
      h("button", { onclick: goOn }, "Go on without it"),
    ),
  ];
}

async function setPaused(app, is_paused) {
  const { where } = await post("llm-pause", { is_paused });
  notice(
    is_paused ? "The run goes on without the LLM. You can use it again under LLM. " : "It is in use again. ",
    where,
  );
  await app.refresh();
}

function spending({ usd, cap }) {
  if (!usd && cap === null) return null;
  return cap === null ? `${dollars(usd)} spent, with no cap.` : `${dollars(usd)} spent, of at most ${dollars(cap)}.`;
}

function leftOut({ reason, texts }) {
  const why = reason === "cap" ? "The cap was reached" : "Its answers were of no help";
  const mend = reason === "cap" && " Raise the cap to have it label them.";
  return h("p.hint", {}, `${why}, so the run went on and the LLM left out ${count(texts, "text")}.`, mend);
}

export function llmView(app, params) {
  const status = h("div");
  const settings = h("div");
  let drawn;
  let editor;

  const action = (name, act) => form("form", () => act().then(load), h("button", {}, name));

  function connected(found) {
    const { chat, other, is_paused, answered, planned } = found;
    if (!(chat || other)) {
      const about = "An LLM labels many texts quickly, with your answers as its examples. You keep the last word.";
      return h("p.muted", {}, about, found.usd > 0 && ` So far: ${spending(found)}`);
    }
    const name = chat ? [h("b", {}, own(chat.model)), " at ", own(new URL(chat.url).host)] : other;
    const isTyped = ["memory", "keyring"].includes(chat?.key);
    const waiting = planned > answered && !is_paused;
    const isBehind = found.of_earlier_llms > 0 && !is_paused;
    const behind = `On ${count(found.of_earlier_llms, "text")}, the answer is that of an earlier LLM or an earlier task.`;
    return section(
      is_paused ? "Not in use" : "Connected",
      h("p", {}, name),
      h(
        "p.muted",
        {},
        `LLMs have labelled ${count(answered, "text")} in this run. `,
        waiting && `${number(planned - answered)} more are planned. It takes its turn when you have finished a round. `,
        [spending(found), KEY_PLACES[chat?.key]].filter(Boolean).join(" "),
      ),
      isBehind && h("p.hint", {}, behind),
      found.left_out && !is_paused && leftOut(found.left_out),
      h(
        "div.buttons",
        {},
        action(is_paused ? "Use it again" : "Go on without it", () => setPaused(app, !is_paused)),
        isBehind && action("Have it answer those too", () => post("llm-again", {})),
        isTyped && action("Forget the key", () => post("llm-forget-key", {})),
      ),
    );
  }

  async function load() {
    const found = await get("llm");
    if (drawn === JSON.stringify(found)) return;
    drawn = JSON.stringify(found);
    fill(status, connected(found));
    if (!editor) {
      editor = llmForm(found, onConnected);
      fill(settings, editor.node);
      editor.update(found);
      editor.focusOn(params.get("mend"));
    }
    editor.update(found);
  }

  async function onConnected(where) {
    notice("The LLM is connected. ", where);
    await Promise.all([load(), app.refresh()]);
    scrollTo(0, 0);
  }

  function update() {
    load().catch((error) => {
      drawn = null;
      fill(status, h("p.fault", {}, error.message));
    });
  }

  return { node: h("div.narrow", {}, h("h1", {}, "LLM"), status, settings), update };
}
