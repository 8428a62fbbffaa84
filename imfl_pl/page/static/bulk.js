// A screenful at a time: the person mends the exceptions, each of which is saved at once, and confirms the rest.

import { openCard } from "./card.js";
import { chip, count, field, fill, form, h, notice, own, paragraphs } from "./dom.js";
import { post, save } from "./server.js";

const ASK_AGAIN_AFTER = 1000; // milliseconds, while the run is still reading its files

// `load()` gives what to show in `place`. Only the newest call is shown.
function loader(place, load) {
  let latest = 0;
  return async function next() {
    const mine = ++latest;
    fill(place, h("div.card.idle", { role: "status" }, h("div.spinner"), h("p", {}, "Finding the texts…")));
    try {
      const made = await load();
      if (mine !== latest) return;
      fill(place, made);
      scrollTo(0, 0);
      place.querySelector("h2")?.focus({ preventScroll: true });
    } catch (error) {
      if (error.status === 503 && place.isConnected) return setTimeout(next, ASK_AGAIN_AFTER);
      fill(place, h("p.fault", { role: "alert" }, error.message), h("button", { onclick: next }, "Try again"));
    }
  };
}

// Each row has the `label` that it keeps unless `mend(row, label, note)` saves another. The `shared` one is in the title.
function screenful(app, { title, rows, shared, mend, maySkip, confirm, confirming }) {
  const done = h("button.primary");
  const rest = () => rows.filter((row) => !row.isMended);

  function entry(row) {
    const node = h("button.entry", { type: "button", "data-id": row.id, onclick: open });
    const context = row.context.map(([name, value]) => h("bdi.muted", {}, `${name}: ${value}`));

    function draw() {
      const details = [row.label !== shared && chip(row.label), row.isMended && h("span.saved", {}, "Saved"), context];
      node.classList.toggle("mended", Boolean(row.isMended));
      fill(done, h("span", {}, rest().length ? confirming(rest().length) : "Go on"));
      return fill(node, h("div.words", {}, paragraphs(row.text)), h("span.details", {}, details));
    }

    async function onAnswer(label, note) {
      await mend(row, label, note);
      Object.assign(row, { label, note, isMended: true });
      draw();
      return () => (node.nextElementSibling ?? done).focus();
    }

    function open() {
      openCard(app.task, row, { given: row.label, note: row.note, maySkip, onAnswer });
    }

    return draw();
  }

  return [
    h("h2", { tabindex: -1 }, title),
    h("div.entries.screenful", {}, rows.map(entry)),
    form("form.buttons", () => confirm(rest()), done),
  ];
}

const ids = (rows) => rows.map((row) => row.id);
const nothing = (words, link) => h("div.card.idle", {}, h("p", {}, words), link);

export function bulkView(app) {
  const place = h("div");
  const last = h("p.details", { role: "status" });
  let wanted = null; // the label that the person has chosen. With none, the labels take turns

  const next = loader(place, async () => {
    const found = await post("screenful", { label: wanted });
    if (found.label) return [choosing(found.labels), suggested(found.rows, found.label)];
    const link = h("a.button.primary", { href: "#label" }, "Label one at a time");
    return nothing(
      "The model has no more suggestions that it is sure enough of. It gets surer as you label more.",
      link,
    );
  });

  function choosing(labels) {
    const options = labels.map((label) =>
      h("option", { value: label, selected: label === wanted, dir: "auto" }, label),
    );
    const menu = h("select", {}, h("option", { value: "" }, "Each in its turn"), options);
    const submit = () => {
      wanted = menu.value;
      next();
    };
    return form(
      "form.inline",
      submit,
      field("Which labels?", menu, wanted && "Keeping to one label can tilt the model towards it."),
      h("button", {}, "Show"),
    );
  }

  function suggested(rows, suggestion) {
    const send = (fields) => save({ request: "bulk", suggestion, ...fields });

    async function undo(rest) {
      await save({ request: "undo_bulk", ids: ids(rest) });
      fill(last, `Undone: ${count(rest.length, "text")}. What you mended stays.`);
      next();
    }

    async function confirm(rest) {
      const { kept } = await send({ ids: ids(rest), label: suggestion });
      const undoing = h("button.quiet", { onclick: () => undo(rest).catch((error) => notice(error.message)) }, "Undo");
      const others = kept > 0 && `${count(kept, "text")} kept the answer that you gave elsewhere.`;
      fill(
        last,
        rest.length > 0 && [`Saved ${count(rest.length - kept, "text")} as`, chip(suggestion), others, undoing],
      );
      next();
    }

    async function mend(row, label, note) {
      const { kept } = await send({ id: row.id, ids: [row.id], label, note, is_mended: true });
      if (kept) throw new Error("You have answered this text elsewhere. Change that answer under History.");
    }

    return screenful(app, {
      title: ["Are these all ", chip(suggestion), "?"],
      rows: rows.map((row) => ({ ...row, label: suggestion })),
      mend,
      shared: suggestion,
      maySkip: true,
      confirm,
      confirming: (left) => [
        left === rows.length ? `Confirm all ${left} as ` : `Confirm the other ${left} as `,
        own(suggestion),
      ],
    });
  }

  const about =
    "Open any text whose label is wrong, and then confirm the rest. This costs no budget. " +
    "Since you see the suggestion, these answers never count as checks of the model.";
  next();
  return { node: h("div.narrow.bulk", {}, h("h1", {}, "Label in bulk"), h("p.muted", {}, about), last, place) };
}

export function newLabelView(app, params) {
  const place = h("div");
  const key = params.get("key");
  const back = () => h("a.button.primary", { href: "#review" }, "Back to Review");
  let isWanted = true; // the first screenful is shown even if the last one had none

  const next = loader(place, async () => {
    const { label, rows, left, is_due } = await post("earlier_answers", { key });
    if (!rows.length)
      return nothing(["You have looked through all your earlier answers for ", chip(label), "."], back());
    if (!is_due && !isWanted) {
      const more = () => {
        isWanted = true;
        next();
      };
      const words = [
        "The last screenful had no ",
        chip(label),
        `. The other ${count(left, "answer")} are less like it.`,
      ];
      return nothing(words, h("div.buttons", {}, back(), h("button", { onclick: more }, "Look at more all the same")));
    }
    isWanted = false;
    const confirm = async () => {
      await save({ request: "looked_through", key, ids: ids(rows) });
      app.countReviews();
      next();
    };
    return screenful(app, {
      title: ["Should any of these be ", chip(label), "?"],
      rows,
      mend: (row, given, note) => save({ kind: "change", id: row.id, label: given, note, was: row.label }),
      confirm,
      confirming: (rest) => (rest === rows.length ? "They are all fine" : "The rest are fine"),
    });
  });

  const about = "You answered these before the label was added, and they are the most like it. Open any to change it.";
  next();
  return { node: h("div.narrow.bulk", {}, h("h1", {}, "Look for a new label"), h("p.muted", {}, about), place) };
}
