// Before the first text: the questions that make a config, and the wait for the run to start.

import { count, field, fill, form, h, menu, own } from "./dom.js";
import { forget, keep, kept } from "./drafts.js";
import { firstRows, readingForm } from "./reading.js";
import { get, post } from "./server.js";

const DRAFT = "setup";
const EACH_TAG = " each tag"; // which is no column's name, since those are trimmed
const KINDS = {
  Classification: "One label for each text",
  Tags: "Any number of tags",
  MultipleChoice: "One of the row’s own options",
  FreeText: "A written answer",
};

export function setupView(app) {
  const asking = h("div");
  const said = h("pre", { tabindex: 0 });
  const waiting = h(
    "div.card.idle",
    {},
    h("div.spinner"),
    h("h1", {}, "Choosing your first texts"),
    h("p", {}, "This takes under a minute, and longer the first time, when the models are downloaded."),
    said,
  );
  let isAsked = false;

  function ask(file) {
    const focused = document.activeElement.name;
    const preview = h("div.preview");
    const isReadable = file.columns.length > 0;
    const notes = file.notes.map((note) => h("p.muted", {}, note));
    fill(
      asking,
      h("h1", {}, "Set up ", own(file.file)),
      isReadable && h("p.muted", {}, `It has ${count(file.rows, "row")}, and begins like this.`),
      h("div.card", {}, preview, notes, readingForm(file, ask)),
      isReadable && questions(app, file, preview),
    );
    asking.querySelector(`[name=${focused || "instruction"}]`)?.focus({ preventScroll: true });
  }

  function update(state) {
    if (!state.needs_setup) forget(DRAFT);
    else if (!isAsked) {
      isAsked = true;
      get("setup").then(ask, () => (isAsked = false));
    }
    asking.hidden = !state.needs_setup || Boolean(state.job);
    waiting.hidden = !state.job;
    fill(said, state.messages.join("\n")).hidden = !state.messages.length;
  }

  return { node: h("div.narrow", {}, asking, waiting), update, isWaiting: () => true };
}

// Its `value` lists the columns that are ticked.
function ticks(title, columns, ticked) {
  const boxes = columns.map((name) => h("input", { type: "checkbox", value: name, checked: ticked.includes(name) }));
  const labels = boxes.map((box) => h("label.tick", {}, box, own(box.value)));
  const node = h("fieldset", {}, h("legend", {}, title), labels);
  const chosen = () => boxes.filter((box) => box.checked).map((box) => box.value);
  return Object.defineProperty(node, "value", { get: chosen });
}

const linesOf = (text) => text.split("\n").filter((line) => line.trim());

// What the person has answered outlasts a reload, a failed set-up and another reading. The rest is the file's guess.
function questions(app, file, preview) {
  const draft = kept(DRAFT) ?? {};
  const names = file.columns.map((column) => column.name);
  const columns = (name, guess) => (draft[name]?.every((one) => names.includes(one)) ? draft[name] : guess);
  const oneColumn = (name, others) => {
    const offered = [...new Set(["", ...names, file[name], ...others])];
    const options = offered.map((value) => [value, value || "No"]);
    return menu(options, offered.includes(draft[name]) ? draft[name] : file[name]);
  };
  const placeholder = "Which team should answer this ticket?";
  const boxes = {
    text_column: ticks("Which column holds the texts?", names, columns("text_column", file.text_column)),
    context_columns: ticks(
      "Which others should you see while you label? No model reads them.",
      names,
      columns("context_columns", []),
    ),
    options_column: ticks(
      "Which columns hold each row’s options?",
      names,
      columns("options_column", [file.options_column]),
    ),
    id_column: oneColumn("id_column", []),
    label_column: oneColumn("label_column", [EACH_TAG]),
    task: menu(Object.entries(KINDS), draft.task ?? draft.found_task ?? file.task),
    instruction: h("input", { dir: "auto", required: true, placeholder, value: draft.instruction ?? "" }),
    labels: h("textarea", { dir: "auto", rows: 5, value: draft.labels ?? file.labels.join("\n") }),
    guidelines: h("textarea", { dir: "auto", rows: 3, value: draft.guidelines ?? "" }),
    human_labels: h("input", { type: "number", min: 1, value: draft.human_labels ?? "" }),
    holdout: h("input", { type: "checkbox", checked: draft.holdout }),
  };
  const known = boxes.label_column;
  const eachTag = Object.assign(known.lastChild, { text: "Yes, each tag has a column of its name" });
  const labelsField = field("The labels, one on each line", boxes.labels);
  const aboutLabels = h("span", { role: "status" });
  const valueOf = (name) => (name === "holdout" ? boxes[name].checked : boxes[name].value);
  const remember = (name, value = valueOf(name)) => keep(DRAFT, Object.assign(draft, { [name]: value }));

  function roleOf(name) {
    if (valueOf("text_column").includes(name)) return "text";
    return (valueOf("id_column") === name && "id") || (known.value === name && "label");
  }

  function adapt() {
    const kind = valueOf("task");
    labelsField.hidden = !["Classification", "Tags"].includes(kind);
    boxes.options_column.hidden = kind !== "MultipleChoice";
    if (kind !== "Tags") eachTag.remove();
    else if (!eachTag.parentNode) known.append(eachTag);
    fill(preview, firstRows(file, roleOf));
  }

  // The labels that were last filled in make way. Those that the person has written stay.
  async function fillInLabels() {
    const column = known.value;
    fill(aboutLabels);
    if (!column || column === EACH_TAG) return;
    const found = await get("labels_in_column", { column, task: draft.task ?? "" });
    if (column !== known.value) return;
    const theirOwn = linesOf(valueOf("labels")).filter((line) => !(draft.found ?? file.labels).includes(line));
    boxes.labels.value = [...new Set([...found.labels, ...theirOwn])].join("\n");
    boxes.task.value = found.task;
    remember("labels");
    remember("found", found.labels);
    remember("found_task", found.task);
    fill(aboutLabels, found.labels.length > 0 && `${count(found.labels.length, "label")} found, and filled in.`);
    adapt();
  }

  async function submit() {
    const answers = Object.fromEntries(Object.keys(boxes).map((name) => [name, valueOf(name)]));
    await post("setup", {
      ...answers,
      labels: labelsField.hidden ? [] : linesOf(answers.labels),
      options_column: boxes.options_column.hidden ? [] : answers.options_column,
      label_column: known.value === EACH_TAG ? null : known.value,
      human_labels: answers.human_labels ? Number(answers.human_labels) : null,
      holdout: answers.holdout && file.holdout > 0,
    });
    await app.refresh();
  }

  for (const [name, box] of Object.entries(boxes)) {
    box.name = name;
    box.addEventListener("input", () => remember(name));
  }
  for (const box of [boxes.task, boxes.text_column, boxes.id_column, known]) box.addEventListener("change", adapt);
  for (const box of [boxes.task, known]) {
    box.addEventListener("change", () => fillInLabels().catch((error) => fill(aboutLabels, error.message)));
  }
  adapt();

  const curve = `Spend ${file.holdout} of my labels on random texts, to see the accuracy after each round`;
  const aboutTime = "Left empty, it is 200, or fewer for a small file. You can change it later.";
  return form(
    "form.card",
    submit,
    boxes.text_column,
    names.length > 1 && field("Does a column hold labels already?", known, aboutLabels),
    field("What question does a label answer?", boxes.instruction),
    field("What is an answer?", boxes.task),
    labelsField,
    boxes.options_column,
    field("Guidelines", boxes.guidelines, "Optional advice on hard cases. It stays in view while you label."),
    names.length > 1 && [boxes.context_columns, field("Does a column hold each row’s id?", boxes.id_column)],
    file.asks_for_time && field("How many texts do you have time to label?", boxes.human_labels, aboutTime),
    file.holdout > 0 && h("p.field", {}, h("label.tick", {}, boxes.holdout, curve)),
    h("button.primary", {}, "Start labelling"),
  );
}
