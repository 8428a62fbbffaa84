// One gesture does one thing. What the first click of a double click brings up has not been seen by the second.

const SAME_GESTURE = 350; // milliseconds from a click to the next press
const SAME_SPOT = { mouse: 10, pen: 20, touch: 32 }; // pixels

// A press elsewhere, or on a key, is always meant, so nobody has to wait for the page.
export function ignoreRepeats() {
  let clicked = null;
  let isNear = false;
  let isSoon = false;

  function onPress(event) {
    if (!clicked) return;
    const distance = Math.hypot(event.clientX - clicked.clientX, event.clientY - clicked.clientY);
    isNear = distance <= (SAME_SPOT[event.pointerType] ?? SAME_SPOT.touch);
    isSoon = event.timeStamp - clicked.timeStamp < SAME_GESTURE;
  }

  // `detail` counts the clicks by the system's own setting, which may allow a slower double click.
  function swallowRepeat(event) {
    const isRepeat = event.detail > 0 && isNear && (isSoon || event.detail === 2);
    if (!isRepeat || !event.target.closest("button, a")) return;
    event.preventDefault();
    event.stopPropagation();
  }

  function onClick(event) {
    swallowRepeat(event);
    if (event.detail > 0) clicked = event;
  }

  // The browser would press the button that has the focus, or send the form, for as long as Enter is held.
  function onKey(event) {
    isNear = false; // Firefox gives a `detail` of 1 to the click that Enter makes on a link
    if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
  }

  addEventListener("pointerdown", onPress, true);
  addEventListener("mousedown", swallowRepeat, true); // which would give that button the focus
  addEventListener("click", onClick, true);
  addEventListener("keydown", onKey, true);
}
