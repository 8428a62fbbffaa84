// The form that asks what the expert needs proved of a file.

import { count, field, fill, form, h, number } from "./dom.js";
import { drafted, keep, kept } from "./drafts.js";
import { start } from "./results_next.js";
import { post } from "./server.js";

const PAUSE = 400; // milliseconds after the last key, before the work is estimated anew

const asShare = (box) => Number((box.value / 100).toFixed(6));
const percentBox = (name, value, min, max) =>
  drafted(name, h("input", { type: "number", min, max, step: "any", required: true, value }));

export function goalForm(view) {
  const goals = { accuracy: accuracyGoal(view), shares: sharesGoal(view), recall: recallGoal(view) };
  let chosen = kept("goal") ?? "accuracy";
  let results;

  for (const [name, goal] of Object.entries(goals)) {
    const onchange = () => {
      chosen = name;
      keep("goal", name);
      draw();
    };
    goal.radio = h("input", { type: "radio", name: "goal", onchange });
    goal.tile = h("label.goal", {}, goal.radio, h("span", {}, h("b", {}, goal.title), h("small", {}, goal.about)));
    goal.boxes = h("fieldset.inline", {}, goal.controls);
  }

  function draw() {
    goals.recall.tile.hidden = !results.labels_to_find.length;
    if (goals[chosen].tile.hidden) chosen = "accuracy";
    for (const [name, goal] of Object.entries(goals)) {
      goal.radio.checked = name === chosen;
      goal.boxes.hidden = goal.boxes.disabled = name !== chosen; // a disabled box cannot hold up the form
    }
    goals[chosen].show(results);
  }

  view.follow((newest) => {
    results = newest;
    draw();
  });
  const all = Object.values(goals);
  const tiles = h(
    "div.goals",
    {},
    all.map((goal) => goal.tile),
  );
  return form(
    "form",
    () => start(view.app, "certify", { source: results.source.key, ...goals[chosen].fields() }),
    h("fieldset", {}, h("legend", {}, "What do you need?"), tiles),
    all.map((goal) => goal.boxes),
    h("div.buttons", {}, h("button.primary", {}, "Certify")),
  );
}

function accuracyGoal(view) {
  const box = percentBox("accuracy", 95, 1, 100);
  const work = forecasting(view, box);
  return {
    title: "A file that is right enough",
    about: "You check texts until it is proved that enough rows are right.",
    controls: [field("Rows that must be right (%)", box), work.button, work.place],
    fields: () => ({ accuracy: asShare(box) }),
    show: ({ source }) => (work.button.hidden = work.place.hidden = Boolean(source.key)), // it knows the run's own file
  };
}

function sharesGoal() {
  const box = percentBox("margin", 3, 0.1, 49);
  const by = h("select", { oninput: () => keep("by", by.value) });
  const said = h("p.whole.muted", { role: "status" });
  let describedKey = null;

  // Reading a large file takes a while, so it waits until this goal is chosen.
  async function show({ source: { key } }) {
    if (key === describedKey) return;
    describedKey = key;
    offer(by, [["", "Nothing: the whole file only"]]);
    fill(said, "Reading the file’s columns…");
    const { columns, message } = await post("describe_file", { source: key }).catch((error) => error);
    if (key !== describedKey) return;
    const options = (columns ?? []).map(({ name, groups }) => [name, `${name} (${count(groups, "group")})`]);
    offer(by, [["", "Nothing: the whole file only"], ...options], kept("by"));
    const more = options.length ? "Each group is held to the margin too, which takes many more checks." : "";
    fill(said, message ?? `With a margin of 3, a share of 40% lies between 37% and 43%. ${more}`);
  }

  return {
    title: "How common each label is",
    about: "You check a random sample until each label’s share is known closely.",
    controls: [field("Margin (percentage points)", box), field("Group the rows by", by), said],
    fields: () => ({ margin: asShare(box), by: by.value }),
    show,
  };
}

function recallGoal() {
  const box = percentBox("recall", 95, 1, 100);
  const label = h("select", { required: true, oninput: () => keep("label to find", label.value) });
  let offered = "";

  function show({ labels_to_find }) {
    if (offered === JSON.stringify(labels_to_find)) return;
    offered = JSON.stringify(labels_to_find);
    offer(label, [["", "Choose one"], ...labels_to_find.map((name) => [name, name])], kept("label to find"));
  }

  return {
    title: "Nearly all texts with one label",
    about: "You read the likeliest first, until it is proved that few are missed.",
    controls: [field("Label to find", label), field("Share of them to find (%)", box)],
    fields: () => ({ label: label.value, recall: asShare(box) }),
    show,
  };
}

function offer(menu, options, chosen) {
  fill(
    menu,
    options.map(([value, name]) => h("option", { value, selected: value === chosen, dir: "auto" }, name)),
  );
}

// The first estimate runs the model on many texts, so it waits to be asked for. From then on it follows the box.
function forecasting(view, box) {
  const place = h("p.whole", { role: "status" });
  let asked = 0; // counts the requests, so that a slow reply cannot replace a newer one
  let timer;

  async function estimate() {
    const mine = ++asked;
    const goal = `${box.value}%`;
    fill(place, h("span.muted", {}, "Estimating… The first time can take a few minutes."));
    const words = await post("forecast", { accuracy: asShare(box) }).then(
      (range) => workInWords(goal, range),
      (error) => h("span.fault", {}, error.message),
    );
    if (mine === asked) fill(place, words);
  }

  box.addEventListener("input", () => {
    if (!asked) return;
    asked++;
    fill(place);
    clearTimeout(timer);
    if (box.checkValidity()) timer = setTimeout(estimate, PAUSE);
  });
  view.follow((results) => results.job && fill(place));
  const onclick = () => box.reportValidity() && estimate();
  return { place, button: h("button", { type: "button", onclick }, "Estimate the work") };
}

function workInWords(goal, { low, high }) {
  if (!high) return `${goal} is proved already, so you will be asked about no more texts.`;
  const range = low === high ? `about ${count(high, "more text")}` : `${number(low)} to ${count(high, "more text")}`;
  return [
    `For ${goal}, expect to check `,
    h("b", {}, range),
    ". In trials, such a range held about four times in five, and otherwise it took more.",
  ];
}
