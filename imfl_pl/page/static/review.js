// The Review view: the labels that are worth a second look.

import { chip, fill, h, number, own, section } from "./dom.js";
import { answered, entry } from "./lists.js";
import { get } from "./server.js";

const doubted = (row) => [
  h("span.muted", {}, row.source === "llm" ? "The LLM said" : "Labelled"),
  chip(row.label),
  h("span.muted", {}, "Perhaps"),
  chip(row.likelier),
];
const disputed = (row) =>
  row.votes.map((vote) => [
    h("bdi.muted", {}, vote.name),
    chip(vote.label),
    vote.note && h("i", { dir: "auto" }, vote.note),
  ]);

export function reviewView(app) {
  const lists = h("div");

  function part(title, about, rows, describe) {
    if (!rows?.length) return null;
    const entries = rows.map((row) =>
      entry(
        app,
        row,
        (one) => (one.is_done ? answered : describe)(one),
        () => ({ kind: "revisit" }),
      ),
    );
    return section(
      [title, h("span.badge", {}, number(rows.length))],
      h("p.muted", {}, about),
      h("div.entries", {}, entries),
    );
  }

  async function load() {
    const found = await get("review");
    const added = found.added.map((label) => ["“", own(label), "” "]);
    const parts = [
      part(
        "Disagreements",
        "People gave these texts different answers. Yours settles each. The run does not wait for this.",
        found.disagreements,
        disputed,
      ),
      part(
        "Answers that a new label may affect",
        ["You gave these before ", added, "joined the labels, and they are the most like it."],
        found.affected,
        answered,
      ),
      part(
        "Labels that may be wrong",
        "Going by the other answers, these are in doubt. Confirm or change each.",
        found.doubts,
        doubted,
      ),
    ];
    fill(
      lists,
      parts.some(Boolean) ? parts : h("div.card.idle", {}, h("p", {}, "There is nothing to review at the moment.")),
    );
  }

  const reload = () => load().catch((error) => fill(lists, h("p.fault", {}, error.message)));
  const update = () => app.reviews > 0 && !lists.querySelector(".entry") && reload();
  reload();
  return { node: h("div.narrow", {}, h("h1", {}, "Review"), lists), update };
}
