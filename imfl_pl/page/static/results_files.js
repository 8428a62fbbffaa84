// Choosing the file to certify, and adding another, such as next month's.

import { count, field, fill, h, notice, own } from "./dom.js";
import { post } from "./server.js";

const PIECE = 600_000; // bytes, which as base64 fit in one request

export function fileChooser(view) {
  const menu = h("select", { onchange: () => view.choose(menu.value) });
  const said = h("div.whole", { role: "status" });
  const picker = h("input", { type: "file", hidden: true, onchange: add });
  const adding = h("button", { type: "button", onclick: () => picker.click() }, "Add another file");
  const removing = h("button.quiet", { type: "button", onclick: remove }, "Remove this file");
  let listed = "";

  view.follow(({ sources, source, job }) => {
    if (listed !== JSON.stringify(sources)) fill(menu, sources.map(option));
    listed = JSON.stringify(sources);
    menu.value = source.key;
    removing.hidden = !source.can_be_removed || Boolean(job);
  });
  menu.addEventListener("change", () => fill(said));

  async function add() {
    const [file] = picker.files;
    if (!file) return;
    adding.disabled = true;
    try {
      const token = await upload(file, (words) => fill(said, h("p.muted", {}, words)));
      const look = await post("add_file", { token, size: file.size });
      await view.choose(look.key);
      fill(said, asRead(look));
    } catch (error) {
      fill(said, h("p.fault", { dir: "auto" }, error.message));
    }
    adding.disabled = false;
    picker.value = ""; // or choosing the same file again would be no change
  }

  async function remove() {
    await post("remove_file", { source: menu.value }).catch((error) => notice(error.message));
    fill(said);
    await view.choose(menu.value);
    menu.focus();
  }

  return h("div.inline.chooser", {}, field("File", menu), picker, adding, removing, said);
}

const option = ({ key, name, added_on }) =>
  h("option", { value: key, dir: "auto" }, name, added_on && ` (added ${added_on})`);

function asRead({ rows, first_text, notes }) {
  const read = [`It has ${count(rows, "row")}. The first text is “`, own(first_text), "”"];
  return h("p.hint", {}, read, notes.length > 0 && [h("br"), own(notes.join(" "))]);
}

async function upload(file, tell) {
  let token;
  let offset = 0;
  do {
    tell(`Sending the file… ${Math.round((100 * offset) / (file.size || 1))}%`);
    const piece = await inBase64(file.slice(offset, offset + PIECE));
    ({ token } = await post("upload", { name: file.name, size: file.size, offset, piece, token }));
    offset += PIECE;
  } while (offset < file.size);
  tell("Reading the file…");
  return token;
}

function inBase64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error("The file could not be read. Close it in other programs, and try again."));
    reader.readAsDataURL(blob);
  });
}
