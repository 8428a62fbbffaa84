// History and Search: lists of texts, any of which opens to be answered.

import { openCard } from "./card.js";
import { chip, count, fill, h, own } from "./dom.js";
import { drafted, hasDraft } from "./drafts.js";
import { get, save } from "./server.js";

const MOST_CHARACTERS = 400; // of a text in a list. It is shown whole once it is opened

function wordsOf(row) {
  if (row.excerpt) return row.excerpt.map((piece, place) => (place % 2 ? h("mark", {}, piece) : piece));
  return row.text.length > MOST_CHARACTERS ? `${row.text.slice(0, MOST_CHARACTERS)}…` : row.text;
}

// `describe(row)` gives its details, and `request(row)` the kind of answer that it takes.
export function entry(app, row, describe, request) {
  const node = h("button.entry", { type: "button", "data-id": row.id, onclick: open });

  function draw() {
    const unsaved = hasDraft(row) && h("span.unsaved", {}, "Has changes that are not saved");
    return fill(node, h("span.words", { dir: "auto" }, wordsOf(row)), h("span.details", {}, describe(row), unsaved));
  }

  function open() {
    const above = (row.votes || row.likelier) && h("p.hint.details", {}, describe(row));
    const onAnswer = async (label, note) => {
      await save({ id: row.id, label, note, ...request(row) }).catch((error) => {
        if (error.status === 409) Object.assign(row, { is_answered: true, label: error.body.standing });
        throw error;
      });
      Object.assign(row, { is_answered: true, is_done: true, label: stored(app.task, label), note: note.trim() });
      draw();
      return () => ((node.nextElementSibling ?? node).focus(), app.countReviews());
    };
    const savesNoteAlone = request(row).kind === "change";
    const box = openCard(app.task, row, { given: row.label, note: row.note, above, savesNoteAlone, onAnswer });
    box.addEventListener("close", draw);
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
  row.is_answered ? chip(row.label, row) : h("span.muted", {}, "Not labelled by you"),
  row.note && h("bdi.muted", {}, row.note),
  row.has_that_id && h("span.muted", {}, "Its id is ", h("mark", {}, own(row.id))),
  row.is_done && h("span.saved", {}, "Saved"),
];
const changing = (row) => (row.is_answered ? { kind: "change", was: row.label } : { kind: "found" });

// All that is shown is fetched at once, so that no row is doubled or left out when the list has changed meanwhile.
function searchable(app, name, title, about, placeholder, summary) {
  const list = h("div.entries");
  const total = h("p.muted", { role: "status" });
  const more = h("button", { type: "button", hidden: true, onclick: showMore }, "Show more");
  const input = drafted(name, h("input", { type: "search", dir: "auto", placeholder, "aria-label": placeholder }));
  let shown = new Map(); // by id, each row with its node
  let version = ""; // of what is shown. The server sends no rows while it holds
  let pages = 1;
  let latest = 0;
  let isLoading = false;
  let typing;

  function draw(rows) {
    const focused = [...list.children].indexOf(document.activeElement);
    const before = shown;
    shown = new Map(rows.map((row) => [row.id, itemFor(row, before.get(row.id))]));
    const nodes = [...shown.values()].map((one) => one.node);
    // A row that stays is not touched, since a click or the focus on it would be lost.
    for (const node of [...list.children]) if (!nodes.includes(node)) node.remove();
    nodes.forEach((node, place) => list.children[place] === node || list.insertBefore(node, list.children[place]));
    if (focused >= 0 && !list.contains(document.activeElement)) (nodes[focused] ?? input).focus();
  }

  function itemFor(row, old) {
    const looks = (one) => JSON.stringify([one.label, one.note, one.text, one.excerpt, one.has_that_id]);
    return old && looks(old.row) === looks(row) ? old : { row, node: entry(app, row, answered, changing) };
  }

  async function load() {
    const mine = ++latest;
    isLoading = true;
    try {
      const found = await get(name, { words: input.value, pages, version });
      if (mine !== latest || !found.rows || document.querySelector("dialog[open]")) return;
      version = found.version;
      draw(found.rows);
      fill(total, summary(found.total, input.value.trim()));
      more.hidden = found.rows.length >= found.total;
    } catch (error) {
      version = "";
      fill(total, error.message);
    } finally {
      if (mine === latest) isLoading = false;
    }
  }

  async function showMore() {
    const last = list.lastChild;
    pages++;
    await load();
    last.nextElementSibling?.focus();
  }

  input.addEventListener("input", () => {
    pages = 1;
    clearTimeout(typing);
    typing = setTimeout(load, 200);
  });
  const node = h("div.narrow", {}, h("h1", {}, title), h("p.muted", {}, about), input, total, list, more);
  return { node, focus: () => input.focus(), update: () => isLoading || load() };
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
    "Words, a “phrase in quotes”, or an id",
    (total, words) => words && `${count(total, "text")} found`,
  );
