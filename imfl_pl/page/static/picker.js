// Giving an answer: by a key, by searching among many labels, by ticking tags, or by writing.

import { chip, count, fill, h, isTyping, key, own } from "./dom.js";
import { answerOf, drafted, keep, kept } from "./drafts.js";
import { MODIFIER, isBare, isShortcut } from "./typing.js";

const KEYS = [..."123456789"];
const MOST_LISTED = 100;
const NONE = "none";

const areMany = (choices) => choices.length > KEYS.length;
export const takesTyping = (task, item) => task.form === "text" || areMany(item.choices ?? task.choices);

// Returns {node, focus, onKey}, and the `box` to type in if it has one. `onKey` says whether it has used the key.
export function picker(task, item, given, onAnswer) {
  const choices = item.choices ?? task.choices;
  if (task.form === "text") return writing(task, item, given, onAnswer);
  if (task.form === "several") return ticking(choices, item, given, onAnswer);
  return among(choices, (value) => value === given, onAnswer);
}

function option(choice, shortcut, isChosen, onclick) {
  const name = choice.words ? [h("b", {}, `${choice.value}.`), " ", own(choice.words)] : own(choice.value);
  return h(
    "button.choice",
    { type: "button", "data-label": choice.value, "aria-pressed": isChosen?.toString(), onclick },
    shortcut && key(shortcut),
    h("span", {}, name, choice.meaning && h("small", { dir: "auto" }, choice.meaning)),
  );
}

const among = (choices, ...rest) => (areMany(choices) ? searching : keyed)(choices, ...rest);

// A label that is a digit has that key, and so has each of a scale such as "0 none" and "1 mild".
function keysOf(choices) {
  const leading = choices.map((choice) => choice.value.match(/^\d(?![.,]?\d)/)?.[0]);
  const digits = leading.filter(Boolean);
  const isAScale = digits.length > 1 && new Set(digits).size === digits.length;
  const theirOwn = choices.map((choice, place) => (isAScale || choice.value.length === 1) && leading[place]);
  const keys = theirOwn.map((digit, place) => digit || (!theirOwn.includes(KEYS[place]) && KEYS[place]));
  const free = KEYS.filter((digit) => !keys.includes(digit));
  return keys.map((digit) => digit || free.shift());
}

// By its place too, since some keyboards have other signs on the row of digits.
const digitOf = (event) => (/^\d$/.test(event.key) ? event.key : event.code.replace("Digit", ""));

function keyed(choices, isChosen, onPick) {
  const keys = keysOf(choices);
  const pick = (place) => {
    onPick(choices[place].value);
    buttons[place].setAttribute("aria-pressed", isChosen(choices[place].value));
  };
  const buttons = choices.map((choice, place) =>
    option(choice, keys[place], isChosen(choice.value), () => pick(place)),
  );
  const onKey = (event) => {
    if (isTyping(event) || !isBare(event)) return false;
    const byLetter = choices.findIndex((choice) => choice.words && choice.value === event.key.toUpperCase());
    const place = byLetter < 0 ? keys.indexOf(digitOf(event)) : byLetter;
    if (buttons[place]) pick(place);
    return Boolean(buttons[place]);
  };
  const node = h(choices[0].words ? "div.choices.wide" : "div.choices", {}, buttons);
  return { node, onKey, focus: () => false, keys };
}

const plain = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[_\s-]+/g, " ")
    .trim();

// The whole name first, then names that start so, then other names, and last descriptions.
function matching(choices, typed) {
  const wanted = plain(typed);
  const words = wanted.split(" ");
  const rank = (choice) => {
    const name = plain(choice.value);
    const all = `${name} ${plain(choice.words ?? choice.meaning ?? "")}`;
    const tests = [
      name === wanted,
      name.startsWith(wanted),
      ...[name, all].map((one) => words.every((w) => one.includes(w))),
    ];
    return choice.value === typed.trim() ? 0 : tests.indexOf(true) + 1 || null;
  };
  const ranked = choices.map((choice) => [rank(choice), choice]).filter(([place]) => place !== null);
  return ranked.sort((one, other) => one[0] - other[0]).map(([, choice]) => choice);
}

// Scrolls a node into view, and says whether most of it was there already.
function reveal(node) {
  const before = node.getBoundingClientRect();
  node.scrollIntoView({ block: "nearest" });
  return Math.abs(node.getBoundingClientRect().top - before.top) < before.height / 2;
}

function searching(choices, isChosen, onPick) {
  const inOrder = choices.toSorted((a, b) => isChosen(b.value) - isChosen(a.value)); // once, so that no tick moves a row
  let found = [];
  let active = -1;
  const list = h("div.matches", {
    id: `matches-${Math.random().toString(36).slice(2)}`,
    role: "listbox",
    "aria-label": "Labels",
  });
  const rest = h("small");
  const words = `Type to find one of ${count(choices.length, "label")}, then Enter`;
  const combobox = { role: "combobox", "aria-controls": list.id, "aria-expanded": "true", "aria-label": words };
  const input = h("input", { placeholder: words, dir: "auto", autocomplete: "off", ...combobox, oninput: draw });

  function pick(place) {
    const { value } = found[place];
    const was = isChosen(value);
    onPick(value);
    if (was === isChosen(value)) return; // an answer, after which the next text comes
    if (input.value) {
      input.value = "";
      input.dispatchEvent(new Event("input", { bubbles: true }));
    } else {
      list.children[place].classList.toggle("chosen", !was);
      mark(-1);
    }
  }

  function mark(place) {
    list.children[active]?.setAttribute("aria-selected", "false");
    active = place;
    const row = list.children[place];
    input.setAttribute("aria-activedescendant", row?.id ?? "");
    row?.setAttribute("aria-selected", "true");
    if (row) reveal(row);
  }

  function draw() {
    const isSearch = Boolean(input.value.trim());
    const all = isSearch ? matching(choices, input.value) : inOrder;
    found = all.slice(0, MOST_LISTED);
    const rows = found.map((choice, place) => {
      const row = option(choice, null, null, () => pick(place));
      row.classList.toggle("chosen", isChosen(choice.value));
      return Object.assign(row, { id: `${list.id}-${place}`, tabIndex: -1, role: "option" });
    });
    fill(list, rows).scrollTop = 0;
    const hidden = all.length - found.length;
    fill(rest, !all.length && "No label has that in it.", hidden > 0 && `${hidden} more. Type to narrow them down.`);
    mark(isSearch ? 0 : -1);
  }

  function onKey(event) {
    if (event.target !== input) return false;
    if (event.key === "ArrowDown") mark(Math.min(active + 1, found.length - 1));
    else if (event.key === "ArrowUp") mark(Math.max(active - 1, 0));
    else if (event.key !== "Enter" || !found[active]) return false;
    else if (reveal(list.children[active])) pick(active); // what is saved was seen
    return true;
  }

  draw();
  // On a phone, the keyboard would cover the text.
  const focus = () => !matchMedia("(pointer: coarse)").matches && !input.focus({ preventScroll: true });
  return { node: h("div.searching", {}, input, list, rest), onKey, focus, box: input };
}

function ticking(choices, item, given, onAnswer) {
  const begun = kept(answerOf(item)) ?? given ?? "";
  const ticked = new Set(begun.split("; "));
  const chosen = () => choices.map((choice) => choice.value).filter((tag) => ticked.has(tag));
  const tags = among(choices, (tag) => ticked.has(tag), toggle);
  const typed = () => tags.box?.value.trim() ?? "";
  const noneKey = tags.box ? `${MODIFIER} 0` : "0";
  const done = h("button.primary", { type: "button", onclick: send }, "Save these tags", key("Enter"));
  const none = h(
    "button",
    { type: "button", onclick: () => onAnswer(NONE) },
    "None applies",
    !tags.keys?.includes("0") && key(noneKey),
  );
  const summary = h("p.details.ticked", { hidden: !tags.box });

  function toggle(tag) {
    if (!ticked.delete(tag)) ticked.add(tag);
    keep(answerOf(item), chosen().join("; "));
    draw();
  }

  function draw() {
    const answer = chosen().join("; ");
    done.disabled = !(answer || typed());
    none.disabled = Boolean(typed() || (answer && answer !== given)); // it would throw those away
    const chips = chosen().map((tag) => chip(tag));
    fill(summary, answer ? chips : h("span.muted", {}, "No tag is ticked yet."));
  }

  // A tag that was typed and not ticked is saved too, if it can be only one.
  function send() {
    if (typed()) {
      const [best, ...others] = matching(choices, typed());
      const isSure = best && (!others.length || plain(best.value) === plain(typed()));
      if (!isSure)
        return fill(summary, h("span.fault", {}, "Choose a tag for “", own(typed()), "”, or empty the box."));
      if (!ticked.has(best.value)) toggle(best.value);
    }
    if (chosen().length) onAnswer(chosen().join("; "));
  }

  // After a click, Enter should save and untick nothing. Someone who came by Tab stays where they are.
  function afterClick(event) {
    const isOnATag = event.target.closest(".choice");
    if (isOnATag && event.detail > 0 && !tags.focus()) done.focus({ preventScroll: true });
  }

  function onKey(event) {
    if (tags.onKey(event)) return true;
    const isFree = !isTyping(event) || event.target === tags.box;
    if (event.key === "Enter" && isFree && !event.target.matches("button, a, summary")) send();
    else if (digitOf(event) === "0" && isShortcut(event)) none.click();
    else return false;
    return true;
  }

  tags.node.addEventListener("click", afterClick);
  tags.node.addEventListener("input", draw);
  draw();
  return { ...tags, node: h("div.ticking", {}, tags.node, summary, h("div.buttons", {}, done, none)), onKey };
}

function writing(task, item, given, onAnswer) {
  const placeholder = task.final_marker
    ? `Your answer, ending with ${task.final_marker} and the final answer`
    : "Your answer";
  const box = h("textarea", { rows: 5, dir: "auto", placeholder, "aria-label": "Your answer", value: given ?? "" });
  drafted(answerOf(item), box);
  const send = () => box.value.trim() && onAnswer(box.value);
  const done = h("button.primary", { type: "button", onclick: send }, "Save", key("Ctrl Enter"));
  const onKey = (event) => {
    const isSent = event.key === "Enter" && (event.ctrlKey || event.metaKey);
    if (isSent) send();
    return isSent;
  };
  return {
    node: h("div", {}, box, h("div.buttons", {}, done)),
    onKey,
    focus: () => !box.focus({ preventScroll: true }),
    box,
  };
}
