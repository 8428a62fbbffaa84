// Telling typing from shortcuts, wherever the focus is.

import { isTyping, notice } from "./dom.js";

const EDITING_KEYS = ["Backspace", "Delete", "Dead", "Process"]; // the last two begin an accent or an IME's word
const PAUSE = 1000; // milliseconds with no key, which end a word
const IS_A_MAC = /^(Mac|iP)/.test(navigator.platform);

// The key that makes a shortcut where a bare letter would be typed. On a Mac, Option writes letters such as ß.
export const MODIFIER = IS_A_MAC ? "Ctrl" : "Alt";

const isCharacter = (event) => [...event.key].length === 1;
// A Mac's keyboard may also reach another system, as through a remote desktop.
const isMadeByAlt = (event) =>
  IS_A_MAC || event.key === "Dead" || (event.code.startsWith("Key") && /^(?![A-Za-z])\p{sc=Latin}$/u.test(event.key));

export function hasModifier(event) {
  if (event.metaKey || event.ctrlKey === event.altKey) return false;
  return IS_A_MAC ? event.ctrlKey : event.altKey && !isMadeByAlt(event);
}

export const isBare = (event) => !(event.altKey || event.ctrlKey || event.metaKey);
export const isShortcut = (event) => hasModifier(event) || (isBare(event) && !isTyping(event));

// Safari ends the composition before it reports the Enter that did so, which only its code then gives away.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

function writes(event) {
  if (event.key === " " && event.target.matches("button, a")) return false; // which presses it
  if (event.ctrlKey && event.altKey) return isCharacter(event); // as Windows reports AltGr
  if (event.ctrlKey || event.metaKey) return event.key.toLowerCase() === "v";
  return !hasModifier(event) && (isCharacter(event) || EDITING_KEYS.includes(event.key));
}

// `answerBox` is the card's box for a label's name or a written answer, if it has one.
export function typingIn(card, answerBox) {
  let box = answerBox; // the one that the person was last typing in
  let word = { letters: 0, at: -Infinity }; // typed where there is no box

  const leaveNote = () => (box = answerBox);
  card.addEventListener("focusin", (event) => {
    if (isTyping(event)) box = event.target;
    else if (event.target.matches("button")) leaveNote();
  });

  // Says whether the key is typing. The browser writes it wherever the focus is once the key has been handled.
  function takes(event) {
    if (isTyping(event) || !writes(event)) return false;
    box?.focus();
    if (box) return true;
    if (event.timeStamp - word.at > PAUSE) word.letters = 0;
    // One stray letter may be a slip of the finger, so a digit after it still counts.
    const isInAWord = word.letters > (/\p{L}/u.test(event.key) ? 0 : 1);
    if (!isInAWord) return false;
    word = { letters: word.letters + 1, at: event.timeStamp };
    notice("That looked like typing, so it did nothing. The keys work again after a second’s pause.");
    return true;
  }

  // A letter that is no shortcut begins a word, whose other letters are none either.
  function unused(event) {
    if (!isTyping(event) && writes(event) && /^\p{L}$/u.test(event.key)) word = { letters: 1, at: event.timeStamp };
  }

  return { takes, unused, leaveNote };
}
