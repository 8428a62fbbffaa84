// One text with its context, the picker and a note: on the Label view, and in a dialog over a list.

import { dialog, fill, h, isTyping, key, own, paragraphs } from "./dom.js";
import { picker } from "./picker.js";
import { isSaving } from "./server.js";
import { typingIn } from "./typing.js";

const ARROWS = ["ArrowUp", "ArrowDown"];

// `onAnswer(label, note)` may throw, which the card then shows. `commands` are {letter, name, run(note)}.
export function card(task, item, { given, note = "", above, commands = [], onAnswer }) {
  const draft = `note ${location.pathname} ${item.id}`;
  const fault = h("p.fault", { role: "alert" });
  const attempt = async (action) => {
    if (isSaving()) return;
    node.setAttribute("aria-busy", "true");
    try {
      await action(noteBox.value);
      sessionStorage.removeItem(draft);
    } catch (error) {
      fill(fault, error.message);
    }
    node.removeAttribute("aria-busy");
  };
  const picking = picker(task, item, given, (label) => attempt((written) => onAnswer(label, written)));
  const noteBox = h("input.note", { dir: "auto", placeholder: "A note, saved with your answer", "aria-label": "Note" });
  noteBox.hidden = !(noteBox.value = note || sessionStorage.getItem(draft) || "");
  noteBox.addEventListener("input", () => sessionStorage.setItem(draft, noteBox.value));
  const writeNote = () => Object.assign(noteBox, { hidden: false }).focus();
  const all = [
    ...commands.map((command) => ({ ...command, onclick: () => attempt(command.run) })),
    { letter: "N", name: "Note", onclick: writeNote },
  ];
  const buttons = all.map(({ letter, name, onclick }) =>
    h("button.quiet", { type: "button", onclick }, name, key(picking.box ? `Alt ${letter}` : letter)),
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
    item.suggestion && h("p.hint", {}, "The LLM suggests ", own(item.suggestion), "."),
    picking.node,
    noteBox,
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
    if (event.isComposing || ((event.ctrlKey || event.metaKey) && event.key !== "Enter")) return;
    if (event.repeat && !ARROWS.includes(event.key)) return; // a key that is held down must not label text after text
    const letter = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code.replace("Key", "");
    const command = (event.altKey || !isTyping(event)) && all.find((one) => one.letter === letter);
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
  const made = card(task, item, { ...options, commands, onAnswer });
  const box = dialog("Choose the answer", made.node);
  box.onKey = made.onKey; // it gets every key, even while nothing in it has the focus
  made.focus();
}
