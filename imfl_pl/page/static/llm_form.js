// The form that tries an LLM on a few texts, and connects it. The key is never kept in the browser.

import { chip, count, dollars, field, fill, form, h, paragraphs } from "./dom.js";
import { drafted } from "./drafts.js";
import { post } from "./server.js";

const ANOTHER = "another";
const SOME = 800; // texts

function parts(address) {
  try {
    return new URL(address);
  } catch {
    return null;
  }
}

const isLocal = (url) => Boolean(url) && /^(localhost|127\.[\d.]+|\[::1\])$/.test(url.hostname);
const tick = (box, name) => h("label.tick", {}, box, name);
const amount = (box) => (box.value === "" ? null : Number(box.value));

function triedText({ item, label, fault, own, agrees }) {
  return h(
    "li",
    {},
    h("div.words", { tabindex: 0 }, paragraphs(item.text)),
    h(
      "div.details",
      {},
      h("span", {}, "The LLM ", label === null ? h("bdi.muted", {}, `gave no usable answer: ${fault}`) : chip(label)),
      own !== null && h("span", {}, "You ", chip(own)),
      agrees && h("span.saved", {}, "The same"),
    ),
  );
}

function trialResult({ texts, seconds, usd, planned, planned_usd, usd_left }) {
  const usable = texts.filter((text) => text.label !== null).length;
  const price = usd_left === null ? "" : `, and cost ${dollars(usd)}`;
  const took =
    seconds === null
      ? "It had answered these before, so they were not asked again"
      : `That took ${seconds.toFixed(1)} seconds${price}`;
  const expected = usd_left === null ? "nothing" : `roughly ${dollars(planned_usd)}`;
  return [
    h("h2", {}, `It answered ${usable} of ${count(texts.length, "text")}`),
    h(
      "p",
      {},
      `${took}. Labelling ${count(planned, "text")} should cost ${expected}. `,
      usd_left !== null &&
        planned_usd > usd_left &&
        h("b", {}, `Your cap leaves ${dollars(usd_left)}, so it would stop early.`),
    ),
    usable < texts.length / 2 && h("p.fault", {}, "This model does not seem to suit the task. Try another."),
    h("ul.compared", {}, texts.map(triedText)),
  ];
}

export function llmForm(first, onConnected) {
  const { providers, chat, has_keyring } = first;
  let saved = first;
  const box = (name, properties) => drafted(`llm ${name}`, h("input", properties));
  const money = (name, value) => box(name, { type: "number", min: 0, step: "any", value: value ?? "" });
  const choice = (name, value, ...options) =>
    drafted(`llm ${name}`, Object.assign(h("select", {}, options), { value }));
  const group = (label, is_local) =>
    h(
      "optgroup",
      { label },
      providers.filter((one) => one.is_local === is_local).map((one) => h("option", { value: one.url }, one.name)),
    );

  const known = providers.find((one) => one.url === chat?.url.replace(/\/$/, ""));
  const provider = choice(
    "provider",
    known?.url ?? (chat ? ANOTHER : ""),
    h("option", { value: "" }, "Choose…"),
    group("A provider", false),
    group("A program on the computer that runs imfl", true),
    h("option", { value: ANOTHER }, "Another address"),
  );
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  const address = box("address", { ...plain, inputmode: "url", value: chat?.url ?? "" });
  const key = h("input", { type: "password", autocomplete: "new-password" });
  const remember = box("remember", { type: "checkbox", checked: chat?.key === "keyring" });
  const model = box("model", { ...plain, value: chat?.model ?? "" });
  const free = box("free", { type: "checkbox", checked: chat?.usd_in === 0 && chat.usd_out === 0 });
  const usdIn = money("in", chat?.usd_in || null);
  const usdOut = money("out", chat?.usd_in ? chat.usd_out : null);
  const cap = money("cap", first.cap);
  const isSome = Boolean(chat) && chat.texts !== "all";
  const share = choice(
    "share",
    isSome ? "some" : "all",
    h("option", { value: "all" }, "All of them, up to 5,000"),
    h("option", { value: "some" }, "Some of them"),
  );
  const texts = box("texts", { type: "number", min: 1, value: (isSome && (chat.texts ?? first.planned)) || SOME });

  const whereTo = h("p.hint");
  const aboutKey = h("span");
  const offered = h("div");
  const busy = h("span.muted", { role: "status" });
  const result = h("section.card", { hidden: true, tabindex: -1 });
  const addressField = field(
    "Its address",
    address,
    "That of a server which works as OpenAI’s does. It usually ends in /v1.",
  );
  const freeField = h("p", {}, tick(free, "It costs nothing"));
  const textsField = field("The number of texts", texts, "In the whole run.");
  const prices = h(
    "div",
    {},
    h(
      "div.pair",
      {},
      field("Dollars for a million input tokens", usdIn),
      field("Dollars for a million output tokens", usdOut),
    ),
    h("p.muted.under", {}, "Copy both from the provider’s price list. The spending is counted by them."),
    field("The cap, in dollars", cap, "The LLM stops before this run costs more. Trials count too."),
  );
  const listing = h("button", { type: "button", onclick: listModels }, "List its models");
  const trying = h("button", { type: "button", onclick: tryIt }, "Try it on a few texts");
  const connecting = h("button.primary");
  const keeping = has_keyring
    ? h("p.under", {}, tick(remember, "Remember it in the computer’s keyring"))
    : h("p.muted.under", {}, "The computer has no keyring to remember it in, so you enter it again after a restart.");
  const rest = h(
    "div",
    {},
    addressField,
    whereTo,
    field("The key", key, aboutKey),
    keeping,
    h("div.pair.with-button", {}, field("The model", model), listing),
    offered,
    freeField,
    prices,
    h("div.pair", {}, field("Which texts it labels", share), textsField),
    h("div.buttons", {}, trying, connecting, busy),
  );
  const title = h("h2");
  const settings = form("form.llm", connect, field("Where it runs", provider), rest);
  let keyIsFor = parts(address.value)?.origin;

  const chosen = () => ({
    url: address.value,
    key: key.value,
    remember: has_keyring && remember.checked,
    model: model.value,
    usd_in: free.checked ? 0 : amount(usdIn),
    usd_out: free.checked ? 0 : amount(usdOut),
    cap: amount(cap),
    texts: share.value === "all" ? "all" : amount(texts),
  });

  function set(input, value) {
    input[input.type === "checkbox" ? "checked" : "value"] = value;
    input.dispatchEvent(new Event("input")); // for its draft
  }

  function onProvider() {
    set(address, provider.value === ANOTHER ? "" : provider.value);
    for (const input of [model, usdIn, usdOut]) set(input, "");
  }

  function onAddress() {
    const url = parts(address.value);
    if (url?.origin === keyIsFor) return;
    keyIsFor = url?.origin;
    key.value = ""; // which was typed for another host
    set(free, isLocal(url));
    fill(offered);
  }

  function draw() {
    const url = parts(address.value);
    const isProvider = providers.some((one) => one.url === provider.value && !one.is_local);
    const hasKey = saved.chat?.key && parts(saved.chat.url).origin === url?.origin;
    rest.hidden = !provider.value;
    addressField.hidden = freeField.hidden = isProvider && !free.checked;
    prices.hidden = free.checked;
    textsField.hidden = share.value === "all";
    whereTo.hidden = !url?.host || isLocal(url);
    const isOpen = url?.protocol === "http:" && " That is not encrypted, so others on the network could read them.";
    fill(whereTo, `Your texts, your labels of them and the key are sent to ${url?.host}.`, isOpen);
    const need = isProvider ? "You can make one in your account there." : "Leave it empty if the server needs none.";
    fill(aboutKey, hasKey ? "It has one. Leave this empty to keep it." : need, " It is never saved with the run.");
    fill(title, saved.chat ? "Its settings" : "Connect an LLM");
    fill(connecting, saved.chat && !saved.is_paused ? "Save" : "Connect");
  }

  async function waitFor(doing, request) {
    for (const button of [listing, trying, connecting]) button.disabled = true;
    fill(busy, h("span.doing", {}, doing));
    try {
      return await request;
    } finally {
      for (const button of [listing, trying, connecting]) button.disabled = false;
      fill(busy);
    }
  }

  async function listModels() {
    const asked = keyIsFor;
    fill(offered, h("p.muted.under", {}, h("span.doing", {}, "Asking for its models")));
    try {
      const { models } = await waitFor("", post("llm-models", { url: address.value, key: key.value }));
      if (asked !== keyIsFor) return;
      if (models.length === 1) set(model, models[0]);
      const options = models.map((name) =>
        h("option", { value: name, selected: name === model.value, dir: "auto" }, name),
      );
      const list = h(
        "select",
        { onchange: () => set(model, list.value) },
        h("option", { value: "" }, "Choose…"),
        options,
      );
      fill(offered, field(`It has ${count(models.length, "model")}`, list));
      list.focus();
    } catch (error) {
      fill(offered, h("p.fault.under", { role: "alert" }, error.message));
    }
  }

  async function tryIt() {
    result.hidden = true;
    fill(settings.lastChild); // what was last wrong with connecting
    try {
      fill(result, trialResult(await waitFor("Trying it", post("llm-trial", chosen()))));
    } catch (error) {
      fill(result, h("h2", {}, "That did not work"), h("p.fault", { dir: "auto" }, error.message));
    }
    result.hidden = false;
    result.focus();
  }

  async function connect() {
    const { where } = await waitFor("Connecting", post("llm", chosen()));
    key.value = "";
    await onConnected(where);
  }

  provider.addEventListener("input", onProvider);
  address.addEventListener("input", onAddress);
  settings.addEventListener("input", draw);
  return {
    node: [h("section.card", {}, title, settings), result],
    focusOn: (fault) => ({ key, cap, other: model })[fault]?.focus?.(),
    update(found) {
      saved = found;
      draw();
    },
  };
}
