// The Review view: the labels that are worth a second look, and the people's notes.

import { chip, count, fill, h, number, own, section } from "./dom.js";
import { answered, entry } from "./lists.js";
import { get } from "./server.js";

const FRESH_FOR = 3000; // milliseconds
const MOST_CHARACTERS = 400; // of a text under its note

const doubted = (row) => [
  h("span.muted", {}, row.source === "llm" ? "The LLM said" : "Labelled"),
  chip(row.label),
  h("span.muted", {}, "Perhaps"),
  chip(row.likelier),
];
const undecided = (row) => [h("span.muted", {}, row.source === "llm" ? "The LLM said" : "Was"), chip(row.split.name)];
const disputed = (row) =>
  row.votes.map((vote) => [
    h("bdi.muted", {}, vote.name),
    chip(vote.label),
    vote.note && h("i", { dir: "auto" }, vote.note),
  ]);

function part(title, about, nodes) {
  if (!nodes.length) return null;
  const heading = [title, h("span.badge", {}, number(nodes.length))];
  return section(heading, h("p.muted", {}, about), h("div.entries", {}, nodes));
}

function newLabel({ key, label, left, is_due }) {
  const link = h(is_due ? "a.button.primary" : "a.button", { href: `#new_label?${new URLSearchParams({ key })}` });
  const about = is_due
    ? `Some of your earlier answers may now belong under it. You have not looked through ${number(left)} of them.`
    : `The last screenful had none. You have not looked through ${count(left, "answer")} that are less like it.`;
  return section(
    ["The new label ", chip(label)],
    h("p.muted", {}, about),
    fill(link, h("span", {}, "Look for ", own(label))),
  );
}

const noted = ({ name, note, text, is_a_skip }) =>
  h(
    "div.noted",
    {},
    h("p", {}, h("b", {}, name ? own(name) : "You", is_a_skip ? " skipped it: " : ": "), own(note)),
    h("p.muted", { dir: "auto" }, text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text),
  );

export function reviewView(app) {
  const lists = h("div");
  let entries = new Map(); // by what each shows, so that one which has not changed keeps its place and the focus
  let drawn = null;
  let loadedAt = 0;

  function draw(found) {
    const before = entries;
    entries = new Map();
    const listed = (rows, describe) =>
      rows.map((row) => {
        const key = JSON.stringify(row);
        const details = (one) => (one.is_done ? answered : describe)(one);
        const request = () => ({ kind: "revisit", answers: row.answers });
        entries.set(key, before.get(key) ?? entry(app, row, details, request));
        return entries.get(key);
      });
    const parts = [
      ...found.new_labels.map(newLabel),
      part(
        "Disagreements",
        "People gave these texts different answers. Yours settles each. The run does not wait for this.",
        listed(found.disagreements, disputed),
      ),
      part(
        "Which part?",
        "The label of these texts was split, and the model cannot yet tell their part. Give a few, and train it again.",
        listed(found.parts, undecided),
      ),
      part(
        "Labels that may be wrong",
        "Going by the other answers, these are in doubt. Confirm or change each.",
        listed(found.doubts, doubted),
      ),
      part("Notes", "What people wrote beside their answers, the newest first.", found.notes.map(noted)),
    ];
    const focused = document.activeElement;
    const none = h("div.card.idle", {}, h("p", {}, "There is nothing to review at the moment."));
    fill(lists, parts.some(Boolean) ? parts : none);
    if (lists.contains(focused)) focused.focus({ preventScroll: true });
  }

  async function load() {
    loadedAt = Infinity;
    try {
      const found = await get("review");
      const shown = JSON.stringify(found);
      if (shown !== drawn && !document.querySelector("dialog[open]")) {
        draw(found);
        drawn = shown;
      }
    } catch (error) {
      if (!drawn) fill(lists, h("p.fault", {}, error.message));
    }
    loadedAt = Date.now();
  }

  const isBulkOffered = app.state.is_expert && app.task.shares_labels;
  const bulk =
    isBulkOffered &&
    h("p", {}, h("a", { href: "#bulk" }, "Label in bulk"), ": confirm a screenful of like texts at once.");
  const update = () => Date.now() - loadedAt > FRESH_FOR && !document.hidden && load();
  return { node: h("div.narrow", {}, h("h1", {}, "Review"), bulk, lists), update };
}
