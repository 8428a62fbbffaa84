// What is typed stays in this tab until it is saved: across a reload, a closed dialog and a change of view.

const names = new WeakMap(); // of the boxes' drafts

const keyOf = (name) => `draft ${location.pathname} ${name}`;
const isTick = (box) => box.type === "checkbox";

// For what is in no single box, such as ticked tags. The value is anything that JSON can hold.
export const keep = (name, value) => sessionStorage.setItem(keyOf(name), JSON.stringify(value));
export const kept = (name) => JSON.parse(sessionStorage.getItem(keyOf(name)));
export const forget = (name) => sessionStorage.removeItem(keyOf(name));

// Gives back the input, textarea or select, which holds its draft if it has one. Fill in its saved value first.
export function drafted(name, box) {
  if (box.type === "password") return box;
  const property = isTick(box) ? "checked" : "value";
  const draft = kept(name);
  const isOffered = !box.options || [...box.options].some((option) => option.value === draft);
  if (draft !== null && isOffered) box[property] = draft;
  box.addEventListener("input", () => keep(name, box[property]));
  names.set(box, name);
  return box;
}

// Call it once the boxes in a node have been saved, or given up on purpose. `form` does so by itself.
export function forgetDrafts(node) {
  for (const box of [node, ...node.querySelectorAll("input, textarea, select")]) {
    if (names.has(box)) forget(names.get(box));
  }
}

// The names of the drafts that belong to a text: its note, and its written answer or ticked tags.
export const noteOf = (item) => `note ${item.id}`;
export const answerOf = (item) => `answer ${item.id}`;

// Says whether something was typed or ticked for a text, beyond its saved `label` and `note`.
export function hasDraft(item) {
  const differs = (draft, saved) => draft !== null && draft.trim() !== (saved ?? "");
  return differs(kept(noteOf(item)), item.note) || differs(kept(answerOf(item)), item.label);
}
