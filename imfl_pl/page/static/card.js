// One text with its context, the picker and a note: on the Label view, and in a dialog over a list.

import { dialog, fill, h, key, own, paragraphs } from "./dom.js";
import { answerOf, drafted, forget, hasDraft, noteOf } from "./drafts.js";
import { picker } from "./picker.js";
import { isSaving } from "./server.js";
import { MODIFIER, isComposing, isShortcut, typingIn } from "./typing.js";

const ARROWS = ["ArrowUp", "ArrowDown"];

const splitHint = ({ split, source }) => [
  source === "llm" ? "The LLM said “" : "This was labelled “",
  own(split.name),
  "”, which has since been split into “",
  own(split.parts.join("”, “")),
  "”.",
];

// `onAnswer(label, note)` may throw, which the card then shows. `commands` are {letter, name, run(note)}.
// With `savesNoteAlone`, a button saves a note beside the `given` answer, which must be the person's own.
export function card(task, item, { given, note = "", above, commands = [], savesNoteAlone, onAnswer }) {
  const fault = h("p.fault", { role: "alert" });
  const attempt = async (action) => {
    if (isSaving()) return;
    node.setAttribute("aria-busy", "true");
    try {
      await action(noteBox.value);
    } catch (error) {
      fill(fault, error.message).scrollIntoView({ block: "nearest" });
    }
    node.removeAttribute("aria-busy");
  };
  const picking = picker(task, item, given, (label) => attempt((written) => onAnswer(label, written)));
  const placeholder = "A note, saved with your answer";
  const noteBox = drafted(noteOf(item), h("input", { dir: "auto", placeholder, "aria-label": "Note", value: note }));
  const saveNote = () => attempt((written) => onAnswer(given, written));
  const canSaveNote = Boolean(given && savesNoteAlone);
  const saveButton = canSaveNote && h("button", { type: "button", onclick: saveNote }, "Save the note");
  const noteLine = h("div.note", { hidden: !(note || noteBox.value) }, noteBox, saveButton);
  const writeNote = () => {
    noteLine.hidden = false;
    noteBox.focus();
  };
  const all = [
    ...commands.map((command) => ({ ...command, onclick: () => attempt(command.run) })),
    { letter: "N", name: "Note", onclick: writeNote },
  ];
  const buttons = all.map(({ letter, name, onclick }) =>
    h("button.quiet", { type: "button", onclick }, name, key(picking.box ? `${MODIFIER} ${letter}` : letter)),
  );
  const context = item.context.map(([name, value]) => [
    h("dt", { dir: "auto" }, name),
    h("dd", { dir: "auto" }, value),
  ]);
  const node = h(
    "article.question",
    { tabindex: -1, "data-id": item.id },
    h("h1", { dir: "auto" }, task.instruction),
    h("div.text", {}, paragraphs(item.text)),
    context.length > 0 && h("dl.context", {}, context),
    above,
    item.split && h("p.hint", {}, splitHint(item)),
    item.suggestion && h("p.hint", {}, "The LLM suggests ", own(item.suggestion), "."),
    picking.node,
    noteLine,
    fault,
    h("div.commands", {}, buttons),
  );
  const typing = typingIn(node, picking.box);

  function focus() {
    typing.leaveNote();
    if (!picking.focus()) node.focus({ preventScroll: true });
  }

  function onKey(event) {
    if (typing.takes(event)) return;
    if (isComposing(event)) return;
    if (event.repeat && !ARROWS.includes(event.key)) return; // a key that is held down must not label text after text
    const letter = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code.replace("Key", "");
    const command = isShortcut(event) && all.find((one) => one.letter === letter);
    if (event.target === noteBox && ["Enter", "Escape"].includes(event.key)) focus();
    else if (command) command.onclick();
    else if (!picking.onKey(event)) return typing.unused(event);
    event.preventDefault();
  }

  return { node, focus, onKey };
}

export function openCard(task, item, options) {
  const onAnswer = async (label, note) => {
    const afterwards = await options.onAnswer(label, note);
    box.close();
    afterwards?.();
  };
  const commands = options.maySkip ? [{ letter: "S", name: "Skip", run: (note) => onAnswer(null, note) }] : [];
  const place = h("div");
  const box = dialog("Choose the answer", place);

  function discard() {
    forget(noteOf(item));
    forget(answerOf(item));
    draw();
  }

  function draw() {
    const isBegun = hasDraft({ id: item.id, label: options.given, note: options.note });
    const button = h("button", { type: "button", onclick: discard }, "Discard it");
    const unsaved = isBegun && h("p.hint.details", {}, "Below is what you began earlier. It is not saved yet.", button);
    const made = card(task, item, { ...options, above: [options.above, unsaved], commands, onAnswer });
    fill(place, made.node);
    box.onKey = made.onKey; // it gets every key, even while nothing in it has the focus
    made.focus();
    box.scrollTop = 0;
  }

  draw();
  return box;
}
