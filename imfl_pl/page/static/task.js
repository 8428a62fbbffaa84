// The Task view: the expert's edit of the question, the guidelines and the labels.

import { chip, count, dialog, field, fill, form, h, notice, own, section } from "./dom.js";
import { forget, keep, kept } from "./drafts.js";
import { llmAgreement } from "./llm_agreement.js";
import { get, post } from "./server.js";

const DRAFT = "task";

export function taskView(app) {
  const place = h("div");
  const agreement = llmAgreement(app);
  let version = app.task.version;

  async function load() {
    try {
      fill(place, editor(app, await get("task_to_edit"), load));
    } catch (error) {
      fill(place, h("p.fault", { role: "alert" }, error.message));
    }
  }

  function update(state) {
    agreement.update(state);
    if (version === app.task.version) return;
    version = app.task.version;
    if (!kept(DRAFT)) load();
  }

  load();
  const node = h("div", {}, h("h1", {}, "Task"), h("div.task", {}, place, agreement.node));
  return { node, update };
}

const quoted = (names) => ["“", own(names.join("”, “")), "”"];

const unchanged = (task) => ({
  version: task.version,
  instruction: task.instruction,
  guidelines: task.guidelines,
  is_reworded: false,
  labels: task.choices.map(({ value, meaning }) => ({ name: value, description: meaning, was: [value] })),
});

function editor(app, task, reload) {
  const edit = kept(DRAFT) ?? unchanged(task);
  const list = h("ul.labels");
  const wordingOnly = h("input", { type: "checkbox", checked: edit.is_reworded });
  const vouching = h(
    "label.tick",
    {},
    wordingOnly,
    "I only corrected the wording of the guidelines or descriptions. My answers so far still hold.",
  );
  const isOutdated = edit.version !== task.version;
  const outdated = "The task has been changed elsewhere. Copy what you want to keep, and then discard your changes.";
  const discard = h("button", { type: "button", onclick: startAgain }, "Discard my changes");

  const isSplit = (name) => edit.labels.filter((label) => label.was.includes(name)).length > 1;
  const textsWith = (name) => (Object.hasOwn(task.texts, name) ? task.texts[name] : 0);
  const textsOf = (names) => names.reduce((sum, name) => sum + textsWith(name), 0);

  function startAgain() {
    forget(DRAFT);
    reload();
  }

  // The tick is offered only while the guidance differs, so that it is never left on by mistake.
  function changed() {
    const meanings = Object.fromEntries(task.choices.map(({ value, meaning }) => [value, meaning]));
    const whole = edit.labels.filter(({ was }) => was.length && !isSplit(was[0]));
    const isDescribedAnew = whole.some(({ was, description }) => meanings[was[0]] !== description);
    vouching.hidden = !isDescribedAnew && edit.guidelines === task.guidelines;
    edit.is_reworded = wordingOnly.checked && !vouching.hidden;
    discard.hidden = JSON.stringify(edit) === JSON.stringify(unchanged(task));
    if (discard.hidden) forget(DRAFT);
    else keep(DRAFT, edit);
  }

  function box(tag, holder, key, properties) {
    const oninput = (event) => {
      holder[key] = event.target.value;
      changed();
    };
    return h(tag, { dir: "auto", value: holder[key], oninput, ...properties });
  }

  function drawLabels() {
    fill(list, edit.labels.map(labelRow));
    changed();
  }

  function origin(label) {
    if (!label.was.length) return "New";
    const whole = label.was.filter((name) => !isSplit(name));
    const split = label.was.filter(isSplit);
    const merged = whole.length > 1 && [", with those of ", quoted(whole.slice(1))];
    if (!whole.length) return ["Part of ", quoted(split)];
    return [count(textsOf(whole), "text"), merged, split.length > 0 && [", and part of ", quoted(split)]];
  }

  function labelRow(label, place) {
    const name = `label ${place + 1}`;
    const isOnlyAPart = label.was.every(isSplit); // as a new label is too, so that no answer depends on it
    const takeOut = () => (isOnlyAPart ? remove(label) : merge(label));
    const maySplit = task.form === "one" && label.was.length > 0;
    const action = isOnlyAPart ? "Remove" : "Merge or remove";
    return h(
      "li",
      {},
      box("input", label, "name", { required: true, placeholder: "Name", "aria-label": `Name of ${name}` }),
      box("textarea", label, "description", {
        rows: 1,
        placeholder: "When does it apply?",
        "aria-label": `Description of ${name}`,
      }),
      h("small", {}, origin(label)),
      h(
        "div.actions",
        {},
        maySplit &&
          h("button.quiet", { type: "button", onclick: () => split(label), "aria-label": `Split ${name}` }, "Split"),
        h("button.quiet", { type: "button", onclick: takeOut, "aria-label": `${action} ${name}` }, action),
      ),
    );
  }

  function remove(label) {
    edit.labels = edit.labels.filter((other) => other !== label);
    drawLabels();
    list.lastElementChild?.firstChild.focus();
  }

  function merge(label) {
    const others = edit.labels.filter((other) => other !== label);
    const options = others.map((other, place) => h("option", { value: place, dir: "auto" }, other.name));
    const isInUse = label.was.some((one) => task.in_use.includes(one));
    const none = !isInUse && h("option", { value: "none" }, "None: just remove it");
    const heir = h("select", { required: true }, h("option", { value: "" }, "Choose…"), none, options);
    const submit = () => {
      others[heir.value]?.was.push(...label.was);
      asking.close();
      remove(label);
    };
    const asking = dialog(
      "Merge or remove a label",
      h("h2", {}, "Merge or remove ", chip(label.name)),
      form(
        "form",
        submit,
        field("Which label do its texts get?", heir, "Nothing changes until you save the task."),
        h("button.primary", {}, "Take it off the list"),
      ),
    );
  }

  // A part may keep the label's name, or be a label that is on the list already.
  function split(label) {
    const names = h("textarea", { rows: 4, required: true, dir: "auto" });
    const submit = () => {
      const typed = [...new Set(names.value.split("\n").map((line) => line.trim()))].filter(Boolean);
      if (typed.length < 2) throw new Error("Write two parts or more, each on a line of its own.");
      const place = edit.labels.indexOf(label);
      const others = edit.labels.filter((other) => other !== label);
      for (const other of others) if (typed.includes(other.name)) other.was.push(...label.was);
      const parts = typed
        .filter((name) => !others.some((other) => other.name === name))
        .map((name) => ({ name, description: name === label.name ? label.description : "", was: [...label.was] }));
      edit.labels.splice(place, 1, ...parts);
      asking.close();
      drawLabels();
      list.children[place]?.firstChild.focus();
    };
    const asking = dialog(
      "Split a label",
      h("h2", {}, "Split ", chip(label.name)),
      h(
        "p",
        {},
        `It is the label of ${count(textsOf(label.was), "text")}. Those answers are kept, and narrow the choice to `,
        "its parts. You are asked again only where the part is in doubt, and a text has no label until one is chosen.",
      ),
      h("p", {}, "Answers with other labels are still learnt from. An evaluation or a certificate must be made anew."),
      form(
        "form",
        submit,
        field("Its parts, one on each line", names, "One may keep the name. Nothing changes until you save the task."),
        h("button.primary", {}, "Put the parts on the list"),
      ),
    );
    names.focus();
  }

  function add() {
    edit.labels.push({ name: "", description: "", was: [] });
    drawLabels();
    list.lastElementChild.firstChild.focus();
  }

  async function submit() {
    const { where } = await post("task", edit);
    const isAdded = edit.labels.some((label) => !label.was.length);
    const hasASplit = edit.labels.some((label) => label.was.some(isSplit));
    forget(DRAFT);
    notice(
      "The task is saved. ",
      isAdded && "Under Review, look for the new label among your earlier answers. ",
      hasASplit && "Review lists the texts whose part is in doubt. ",
      where,
    );
    await Promise.all([reload(), app.refresh(), app.countReviews()]);
  }

  const adding =
    task.form === "one"
      ? h("button", { type: "button", onclick: add }, "Add a label")
      : h("p.muted", {}, "A tag cannot be added, since every answer so far would deny it.");
  wordingOnly.addEventListener("input", changed);
  drawLabels();
  const saving = h("div.saving", {}, vouching, h("div.buttons", {}, h("button.primary", {}, "Save the task"), discard));
  const node = form(
    "form",
    submit,
    isOutdated && h("p.hint", {}, outdated),
    section(
      "What is asked",
      field("The question", box("textarea", edit, "instruction", { rows: 2, required: true })),
      field(
        "Guidelines",
        box("textarea", edit, "guidelines", { rows: 6 }),
        "Advice on hard cases. The people and the LLM all read it.",
      ),
    ),
    task.has_names && section(task.form === "one" ? "Labels" : "Tags", list, adding),
    saving,
  );
  saving.prepend(node.lastChild); // a refusal must be seen, however long the list is
  return node;
}
