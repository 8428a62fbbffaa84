// The Label view: one text at a time.

import { card, openCard } from "./card.js";
import { chip, count, fill, h, notice, number, own, paragraphs } from "./dom.js";
import { answerOf, hasDraft, keep, kept, noteOf } from "./drafts.js";
import { takesTyping } from "./picker.js";
import { progressOf } from "./progress.js";
import { isSaving, save } from "./server.js";
import { hasModifier, isBare } from "./typing.js";

const CHECKS = ["evaluate", "certify"];
const SHORT_GAP = 2500; // milliseconds, for which a check's last text stays while the next are chosen
const MOST_MEANINGS = 40;

export function labelView(app) {
  const progress = h("div.progress");
  const stage = h("div.card.stage");
  const last = h("p.last");
  const side = h("aside", { tabindex: 0, "aria-label": "Guidelines" }); // which may scroll
  let shown = null; // the text on the screen, with its card
  let version = null;
  let answeredAt = -Infinity;

  async function send(answer) {
    try {
      const { state, outcome } = await save(answer);
      if (outcome === "repeated" && answer.kind === "answer") notice("That answer was saved already, and counts once.");
      shown = null;
      answeredAt = Date.now();
      await app.take(state);
    } catch (error) {
      if (error.status !== 409) throw error;
      const notes = new Set([error.body.note, answer.note.trim()].filter(Boolean));
      const change = { ...answer, kind: "change", was: error.body.standing, note: [...notes].join(" ") };
      const overrule = () =>
        save(change).then(
          () => notice("Changed."),
          (refusal) => notice(refusal.message),
        );
      const offer =
        answer.label && h("button", { onclick: overrule }, "Change it to ", chip(answer.label, shown?.turn));
      notice(error.message, hasDraft({ id: answer.id }) && " What you typed here is under History.", offer);
      shown = null;
      await app.refresh();
    }
  }

  async function undo() {
    const answer = app.state.last;
    if (!answer) return notice("There is nothing to undo.");
    if (answer.can_undo) {
      keep(noteOf(answer), kept(noteOf(answer)) ?? answer.note);
      if (app.task.form === "text") keep(answerOf(answer), kept(answerOf(answer)) ?? answer.label);
      await send({ kind: "undo", id: answer.id });
      return notice("Undone. It was ", chip(answer.label, answer), ".");
    }
    const above = h("p.hint", {}, "This answer can no longer be taken back, but you can change it.");
    const onAnswer = async (label, note) => {
      await save({ kind: "change", id: answer.id, label, note, was: answer.label });
      return () => (app.refresh(), shown?.card.focus());
    };
    openCard(app.task, answer, { given: answer.label, note: answer.note, above, savesNoteAlone: true, onAnswer });
  }

  function ask(turn) {
    const answer = (label, note) => send({ kind: "answer", id: turn.id, label, note });
    const commands = [
      { letter: "S", name: "Skip", run: (note) => answer(null, note) },
      { letter: "U", name: "Undo", run: undo },
    ];
    const above = turn.skips_stay_empty && h("p.hint", {}, "Here a skipped text is left empty, as are texts like it.");
    shown = { turn, card: card(app.task, turn, { above, commands, onAnswer: answer }) };
    fill(stage, shown.card.node);
    if (document.querySelector("dialog")) return;
    scrollTo(0, 0);
    shown.card.focus();
  }

  // A text is never swapped while the person may be reading it, or their next key would label the wrong one.
  function update(state, mayMoveOn) {
    if (version !== app.task.version) {
      version = app.task.version;
      fill(side, guide(app));
      if (shown) ask(shown.turn);
    }
    const isResuming = !state.turn && state.doing && CHECKS.includes(state.job); // as after a restart
    const hasGone = shown && mayMoveOn && !isSaving() && !isResuming && state.turn?.id !== shown.turn.id;
    if (hasGone && hasDraft({ id: shown.turn.id })) {
      notice("This text has been answered elsewhere. Answer it here too, to save what you have typed.");
    } else if (hasGone) {
      notice("The text that was here has been answered elsewhere.");
      shown = null;
    }
    const answered = !shown && stage.querySelector(".question");
    const isBetweenBatches = answered && state.job === "certify" && Date.now() - answeredAt < SHORT_GAP;
    if (!shown && state.turn) ask(state.turn);
    else if (isBetweenBatches) Object.assign(answered, { inert: true, ariaBusy: "true" });
    else if (!shown) {
      const made = idle(state);
      if (made.textContent !== stage.textContent) fill(stage, made);
    }
    fill(progress, progressOf(state.progress));
    fill(
      last,
      state.last && [
        h("span", {}, "Saved"),
        chip(state.last.label, state.last),
        h("bdi.clipped", {}, state.last.text.slice(0, 200)),
      ],
    );
  }

  function onKey(event) {
    if (shown) return shown.card.onKey(event);
    if (event.code !== "KeyU" || event.repeat || isSaving()) return;
    const mayBeBare = !takesTyping(app.task, app.state.last ?? {});
    if (hasModifier(event) || (mayBeBare && isBare(event))) undo().catch((error) => notice(error.message));
  }

  const node = h("div.labelling", {}, h("div", {}, progress, stage, last), side);
  return { node, update, onKey, isLabelling: true, isWaiting: () => !shown };
}

function idle(state) {
  const isChecking = state.is_expert && CHECKS.includes(state.job);
  const waitsForOthers = Object.keys(state.waiting_for).length > 0 && !state.doing;
  const isComing = state.more_will_come || isChecking;
  const isAtWork = isComing && state.job && !waitsForOthers;
  const { title, words } = idleWords(state, isChecking, isAtWork);
  const results = state.is_expert && !isComing && h("a.button.primary", { href: "#results" }, "See the results");
  return h(
    "div.idle",
    {},
    isAtWork && h("div.spinner"),
    h("h1", {}, title),
    h("p", {}, words),
    llmAtWork(state),
    results,
  );
}

// A small computer can take seconds for each answer.
function llmAtWork(state) {
  if (!state.llm?.progress) return null;
  const [done, total] = state.llm.progress;
  const leaving = h("a", { href: "#llm" }, "go on without it");
  return h(
    "p",
    {},
    `The LLM has answered ${number(done)} of ${count(total, "text")}. If that is too slow, `,
    leaving,
    ".",
  );
}

function idleWords(state, isChecking, isAtWork) {
  if (isChecking) {
    const words = "Any texts for you will appear here by themselves, and the outcome under Results.";
    return { title: "Working on it", words };
  }
  if (isAtWork) return { title: "Choosing your next texts", words: "They will appear here by themselves." };
  const title = "That is all of your labels";
  const others = Object.entries(state.waiting_for).map(([name, left], place) => [
    place > 0 && ", ",
    own(name),
    ` (${count(left, "text")})`,
  ]);
  if (others.length && state.job && state.more_will_come) {
    const words = ["The run waits for ", others, ". Any more texts for you will then appear here by themselves."];
    return { title: "Nothing for you just now", words };
  }
  if (!state.job && !state.rounds_are_over) {
    const next = state.is_expert ? "Results says how to go on." : "It goes on when the expert starts it again.";
    return { title: "The run has stopped", words: `Everything is saved. ${next}` };
  }
  if (others.length) return { title, words: ["Thank you. The run now waits for ", others, "."] };
  if (!state.job) return { title, words: "Thank you. Everything is saved, and the model is trained." };
  return { title, words: "Thank you. Everything is saved. The model is still being made, for as long as imfl runs." };
}

function guide(app) {
  const { task, state } = app;
  const described = task.choices.length > 9 ? task.choices.filter((choice) => choice.meaning) : [];
  const meanings = described.map((one) => [h("dt", { dir: "auto" }, one.value), h("dd", { dir: "auto" }, one.meaning)]);
  const none = h("p.muted", {}, "There are none. Answer as you think best, and skip what you cannot tell.");
  return [
    h("h2", {}, "Guidelines"),
    task.guidelines ? paragraphs(task.guidelines) : none,
    meanings.length > 0 && meanings.length <= MOST_MEANINGS && h("dl", {}, meanings),
    state.is_expert &&
      h(
        "div.buttons",
        {},
        h("a.button", { href: "#task" }, "Edit the task"),
        task.shares_labels && h("a.button", { href: "#bulk" }, "Label in bulk"),
        !state.llm.is_in_use && h("a.button", { href: "#llm" }, "Have an LLM help"),
      ),
  ];
}
