// The top of the set-up: the file's first rows, and the choices of how it is read.

import { field, form, h, menu, own, table } from "./dom.js";
import { post } from "./server.js";

const UNSET = ["", "Work it out"];
const SEPARATORS = [
  UNSET,
  [",", "Commas"],
  [";", "Semicolons"],
  ["tab", "Tabs"],
  ["|", "Bars"],
  ["none", "Nothing: each line is one text"],
];
const QUOTES = [UNSET, ["standard", "They enclose cells"], ["none", "They are part of the texts"]];
const ENCODINGS = [
  UNSET,
  ["utf-8", "Unicode (UTF-8)"],
  ["cp1252", "Western European"],
  ["cp1250", "Central European"],
  ["cp1257", "Baltic"],
  ["cp1251", "Cyrillic"],
  ["cp1253", "Greek"],
  ["cp1254", "Turkish"],
  ["cp1255", "Hebrew"],
  ["cp1256", "Arabic"],
  ["cp874", "Thai"],
  ["cp1258", "Vietnamese"],
  ["cp932", "Japanese"],
  ["cp949", "Korean"],
  ["gb18030", "Simplified Chinese"],
  ["cp950", "Traditional Chinese"],
];

export function firstRows(file, roleOf) {
  const head = file.columns.map(({ name }) => [own(name), roleOf(name) && h("span.chip", {}, roleOf(name))]);
  const rows = file.columns[0].cells.map((_, row) =>
    file.columns.map((column) => h("bdi.cell", {}, column.cells[row])),
  );
  return table(head, rows);
}

// A change reads the file again, and gives it to `onRead`.
export function readingForm(file, onRead) {
  let changes = {};

  async function read() {
    const sent = changes;
    const found = await post("reading", { ...file.stated, worksheet: file.worksheet, ...sent });
    return sent === changes ? onRead(found) : read(); // unless another was made meanwhile
  }

  function readWith(more) {
    changes = { ...changes, ...more };
    node.requestSubmit();
  }

  // `resets` are the choices that no longer hold once this one has changed.
  function control(name, input, resets = {}) {
    const value = () => (input.type === "number" ? input.valueAsNumber : input.value);
    input.name = name;
    input.addEventListener("change", () => readWith({ ...resets, [name]: input.value === "" ? null : value() }));
    return input;
  }

  const rowBox = (value, min) => h("input", { type: "number", min, value: value ?? "" });
  const textMenu = (name, options) => {
    const stated = file.stated[name] ?? "";
    const isOffered = options.some(([value]) => value === stated);
    return control(name, menu(isOffered ? options : [...options, [stated, stated]], stated));
  };
  const parts = file.worksheets.map((name) => [name, name]);
  const worksheet = control("worksheet", menu(parts, file.worksheet), { header_row: null, first_row: null });
  const header = control("header_row", rowBox(file.header_row, 0), { first_row: null });
  const headerIs = (row, words) => h("button", { type: "button", onclick: () => readWith({ header_row: row }) }, words);
  const isReadable = file.columns.length > 0;
  const isStated = file.stated.separator || file.stated.quotes || file.stated.encoding;
  const node = form(
    "form",
    read,
    file.doubt &&
      h(
        "div.hint",
        {},
        h("p", {}, file.doubt),
        isReadable &&
          h("p.buttons", {}, headerIs(0, "It is a text"), headerIs(file.header_row, "It names the columns")),
      ),
    h(
      "div.inline.reading",
      {},
      file.worksheet && field("Which part holds the texts?", worksheet),
      file.has_header_rows && [
        field("Row with the columns’ names", header, "0 if there is none"),
        field("First row of texts", control("first_row", rowBox(file.first_row, 1))),
      ],
    ),
    file.is_plain_text &&
      h(
        "details",
        { open: Boolean(isStated || file.doubt) },
        h("summary", {}, "If the columns or the letters look wrong"),
        h(
          "div.inline.reading",
          {},
          field("What separates the columns?", textMenu("separator", SEPARATORS)),
          field("Quotation marks", textMenu("quotes", QUOTES)),
          field("Alphabet", textMenu("encoding", ENCODINGS)),
        ),
      ),
  );
  return node;
}
