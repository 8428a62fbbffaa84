// History and Search: lists of texts, any of which opens to be answered.

import { openCard } from "./card.js";
import { chip, count, fill, h } from "./dom.js";
import { get, save } from "./server.js";

const MOST_CHARACTERS = 400; // of a text in a list. It is shown whole once it is opened

// `describe(row)` gives its details, and `request(row)` the kind of answer that it takes.
export function entry(app, row, describe, request) {
  const node = h("button.entry", { type: "button", "data-id": row.id, onclick: open });
  const text = row.text.length > MOST_CHARACTERS ? `${row.text.slice(0, MOST_CHARACTERS)}…` : row.text;
  const draw = () => fill(node, h("span.words", { dir: "auto" }, text), h("span.details", {}, describe(row)));

  function open() {
    const above = (row.votes || row.likelier) && h("p.hint.details", {}, describe(row));
    const onAnswer = async (label, note) => {
      await save({ id: row.id, label, note, ...request(row) }).catch((error) => {
        if (error.status === 409) Object.assign(row, { is_answered: true, label: error.body.standing });
        throw error;
      });
      Object.assign(row, { is_answered: true, is_done: true, label: stored(app.task, label), note });
      draw();
      return () => ((node.nextElementSibling ?? node).focus(), app.countReviews());
    };
    openCard(app.task, row, { given: row.label, note: row.note, above, onAnswer });
  }

  return draw();
}

// As the server spells it.
function stored(task, label) {
  if (task.form !== "several" || label === "none") return label.trim();
  return task.choices
    .map((choice) => choice.value)
    .filter((tag) => label.split("; ").includes(tag))
    .join("; ");
}

export const answered = (row) => [
  row.is_answered ? chip(row.label) : h("span.muted", {}, "Not labelled by you"),
  row.note && h("bdi.muted", {}, row.note),
  row.is_done && h("span.saved", {}, "Saved"),
];
const changing = (row) => (row.is_answered ? { kind: "change", was: row.label } : { kind: "found" });

function searchable(app, name, title, about, placeholder, summary) {
  const [list, total] = [h("div.entries"), h("p.muted", { role: "status" })];
  const more = h("button", { type: "button", hidden: true, onclick: () => load(list.children.length) }, "Show more");
  const input = h("input", { type: "search", dir: "auto", placeholder, "aria-label": placeholder });
  let latest = 0;
  let typing;

  async function load(start) {
    const mine = ++latest;
    try {
      const found = await get(name, { words: input.value, start });
      if (mine !== latest) return;
      const rows = found.rows.map((row) => entry(app, row, answered, changing));
      start ? list.append(...rows) : fill(list, rows);
      if (start) rows[0]?.focus();
      fill(total, summary(found.total, input.value.trim()));
      more.hidden = list.children.length >= found.total;
    } catch (error) {
      fill(total, error.message);
      if (error.status === 503 && input.isConnected) typing = setTimeout(() => load(start), 1000);
    }
  }

  input.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => load(0), 200);
  });
  load(0);
  const node = h("div.narrow", {}, h("h1", {}, title), h("p.muted", {}, about), input, total, list, more);
  return { node, focus: () => input.focus() };
}

export const historyView = (app) =>
  searchable(
    app,
    "history",
    "Your answers",
    "The newest come first. Open one to change it, at no cost to the budget.",
    "Find by words, label or note",
    (total) => count(total, "answer"),
  );

export const searchView = (app) =>
  searchable(
    app,
    "search",
    "Search the texts",
    "Use this to find examples of a rare label. What you label here is trained on, and costs no budget.",
    "Words that a text must hold",
    (total, words) => words && `${count(total, "text")} found`,
  );
