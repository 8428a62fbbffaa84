// Before the first text: the questions that make a config, and the wait for the run to start.

import { count, field, fill, form, h, own, table } from "./dom.js";
import { get, post } from "./server.js";

const KINDS = {
  Classification: "One label for each text",
  Tags: "Any number of tags",
  MultipleChoice: "One of the row’s own options",
  FreeText: "A written answer",
};

export function setupView(app) {
  const [asking, said] = [h("div"), h("pre")];
  const waiting = h(
    "div.card.idle",
    {},
    h("div.spinner"),
    h("h1", {}, "Choosing your first texts"),
    h("p", {}, "This takes under a minute, and longer the first time, when the models are downloaded."),
    said,
  );

  // What has been typed stays when the file is read in another way.
  const typed = {
    instruction: h("input", { dir: "auto", required: true, placeholder: "Which team should answer this ticket?" }),
    labels: h("textarea", { dir: "auto", rows: 5 }),
    guidelines: h("textarea", { dir: "auto", rows: 3 }),
  };
  const ask = (file) => fill(asking, questions(app, file, typed, ask));

  function update(state) {
    if (state.needs_setup && !asking.dataset.isAsked) {
      asking.dataset.isAsked = "yes";
      get("setup").then((file) => ask(file).querySelector("[required]").focus());
    }
    asking.hidden = !state.needs_setup || Boolean(state.job);
    waiting.hidden = !state.job;
    fill(said, state.messages.join("\n")).hidden = !state.messages.length;
  }

  return { node: h("div.narrow", {}, asking, waiting), update, isWaiting: () => true };
}

function ticks(title, columns, ticked = []) {
  const boxes = columns.map((name) => h("input", { type: "checkbox", value: name, checked: ticked.includes(name) }));
  const node = h(
    "fieldset",
    {},
    h("legend", {}, title),
    boxes.map((box) => h("label.tick", {}, box, own(box.value))),
  );
  return { node, chosen: () => boxes.filter((box) => box.checked).map((box) => box.value) };
}

function menu(options, chosen) {
  return h(
    "select",
    {},
    options.map(([value, name]) => h("option", { value, selected: value === chosen }, name)),
  );
}

// The worksheet and the header's rows. A change reads the file again.
function readingForm(file, ask) {
  const worksheet = menu(file.worksheets.map((name) => [name, name]), file.worksheet);
  const header = h("input", { type: "number", min: 0, value: file.header_row });
  const first = h("input", { type: "number", min: 1, value: file.first_row });
  let changes = {};
  const node = form(
    "form.inline.reading",
    async () => ask(await post("reading", { worksheet: file.worksheet, ...changes })),
    file.worksheet && field("Which part holds the texts?", worksheet),
    file.has_header_rows && [
      field("Row with the columns’ names", header, "0 if there is none"),
      field("First row of texts", first),
    ],
  );
  const rowIn = (input) => (input.value === "" ? null : Number(input.value));
  const readWith = (changed) => () => {
    changes = changed();
    node.requestSubmit();
  };
  worksheet.addEventListener("change", readWith(() => ({ worksheet: worksheet.value })));
  header.addEventListener("change", readWith(() => ({ header_row: rowIn(header) })));
  first.addEventListener("change", readWith(() => ({ header_row: rowIn(header), first_row: rowIn(first) })));
  return node;
}

function firstRows(file, roleOf) {
  const head = file.columns.map(({ name }) => [own(name), roleOf(name) && h("span.chip", {}, roleOf(name))]);
  const rows = file.columns[0].cells.map((_, row) =>
    file.columns.map((column) => h("bdi.cell", {}, column.cells[row])),
  );
  return table(head, rows);
}

function questions(app, file, { instruction, labels, guidelines }, ask) {
  const names = file.columns.map((column) => column.name);
  const texts = ticks("Which column holds the texts?", names, file.text_column);
  const context = ticks("Which others should you see while you label? No model reads them.", names);
  const options = ticks("Which columns hold each row’s options?", names, [file.options_column]);
  const kind = menu(Object.entries(KINDS), file.task);
  const labelled = [...new Set([...names, file.label_column])].filter(Boolean).map((name) => [name, name]);
  const known = menu([["", "No"], ...labelled], file.label_column ?? "");
  const eachTag = h("option", { value: "" }, "Yes, each tag has a column of its name");
  const ids = menu([["", "No"], ...names.map((name) => [name, name])], file.id_column ?? "");
  if (labels.value === labels.defaultValue) labels.value = labels.defaultValue = file.labels.join("\n");
  const preview = h("div.preview");
  const roleOf = (name) =>
    (texts.chosen().includes(name) && "text") || (ids.value === name && "id") || (known.value === name && "label");
  const holdout = h("input", { type: "checkbox" });
  const curve = `Spend ${file.holdout} of my labels on random texts, to see the accuracy after each round`;
  const labelsField = field("The labels, one on each line", labels);
  const adapt = () => {
    labelsField.hidden = !["Classification", "Tags"].includes(kind.value);
    options.node.hidden = kind.value !== "MultipleChoice";
    if (kind.value === "Tags") known.append(eachTag);
    else eachTag.remove();
    fill(preview, firstRows(file, roleOf));
  };
  for (const control of [kind, texts.node, ids, known]) control.addEventListener("change", adapt);
  adapt();

  async function submit() {
    await post("setup", {
      text_column: texts.chosen(),
      context_columns: context.chosen(),
      id_column: ids.value,
      task: kind.value,
      instruction: instruction.value,
      labels: labelsField.hidden ? [] : labels.value.split("\n"),
      options_column: options.node.hidden ? [] : options.chosen(),
      label_column: known.selectedOptions[0] === eachTag ? null : known.value,
      guidelines: guidelines.value,
      holdout: holdout.checked,
    });
    await app.refresh();
  }

  return [
    h("h1", {}, "Set up ", own(file.file)),
    h("p.muted", {}, `It has ${count(file.rows, "row")}, and begins like this.`),
    h(
      "div.card",
      {},
      preview,
      file.notes.map((note) => h("p.muted", {}, note)),
      readingForm(file, ask),
    ),
    form(
      "form.card",
      submit,
      texts.node,
      field("What question does a label answer?", instruction),
      field("What is an answer?", kind),
      labelsField,
      options.node,
      field("Guidelines", guidelines, "Optional advice on hard cases. It stays in view while you label."),
      names.length > 1 && [
        context.node,
        field("Does a column hold each row’s id?", ids),
        field("Does a column hold labels already?", known),
      ],
      file.holdout > 0 && h("p.field", {}, h("label.tick", {}, holdout, curve)),
      h("button.primary", {}, "Start labelling"),
    ),
  ];
}
