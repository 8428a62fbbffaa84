// Building the page. A string only ever becomes a text node, so no text of the user's can act as markup.

import { forgetDrafts } from "./drafts.js";

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
const RIGHT_TO_LEFT_SHARE = 0.4; // of a text's words
const MOST_IN_A_CHIP = 120; // characters

export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  if (classes.length) node.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "value") node.value = value;
    else if (value === true) node.setAttribute(key, "");
    else if (value !== false && value != null) node.setAttribute(key, value);
  }
  fill(node, ...children);
  if (node.matches("bdi, [dir=auto]") && isRightToLeft(node.textContent)) node.dir = "rtl";
  return node;
}

// A browser goes by the first letter alone, which in Arabic or Hebrew is often that of a Latin name.
function isRightToLeft(text) {
  const words = text.slice(0, 1000).match(/[\p{L}\p{M}]+/gu) ?? [];
  return words.filter((word) => RIGHT_TO_LEFT.test(word)).length > RIGHT_TO_LEFT_SHARE * words.length;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const own = (text) => h("bdi", {}, text);
export const key = (name) => h("kbd", { "aria-hidden": "true" }, name);
export const field = (name, input, hint) =>
  h("label.field", {}, h("span", {}, name), input, hint && h("small", {}, hint));
export const section = (title, ...children) => h("section.card", {}, h("h2", {}, title), children);
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const estimate = (one) => `${percent(one.accuracy)} (${percent(one.low)} to ${percent(one.high)})`;
export const isTyping = (event) => event.target.matches("input, textarea, select");

// An answer. Given its `item`, an option has its words beside its letter.
export function chip(label, item) {
  const words = item?.choices?.find((choice) => choice.value === label)?.words;
  const whole = words ? `${label}. ${words}` : (label ?? "skipped");
  return h("bdi.chip", {}, whole.length > MOST_IN_A_CHIP ? `${whole.slice(0, MOST_IN_A_CHIP)}…` : whole);
}

// Each paragraph takes its own direction.
export const paragraphs = (text) => text.split("\n").map((line) => h("p", { dir: "auto" }, line));

// `options` are pairs of a value and its name.
export const menu = (options, chosen) =>
  h(
    "select",
    {},
    options.map(([value, name]) => h("option", { value, selected: value === chosen }, name)),
  );

export function dollars(usd) {
  if (usd > 0 && usd < 0.0001) return "under $0.0001";
  const maximumFractionDigits = usd < 0.1 ? 4 : 2;
  return usd.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits });
}

export function table(head, rows) {
  const line = (cell, cells) =>
    h(
      "tr",
      {},
      cells.map((content) => h(cell, {}, content)),
    );
  const body = h(
    "tbody",
    {},
    rows.map((cells) => line("td", cells)),
  );
  return h("div.scroll", { tabindex: 0 }, h("table", {}, h("thead", {}, line("th", head)), body));
}

let fading;

export function notice(...children) {
  if (!children.flat().some(Boolean)) return;
  const place = fill(document.getElementById("notice"), h("p", {}, children));
  clearTimeout(fading);
  fading = setTimeout(() => fill(place), 7000);
}

// An alert stays until it is called again with nothing to say.
export function alert(name, ...children) {
  const old = document.getElementById(`alert-${name}`);
  const made = children.some(Boolean) ? h("div.alert", { id: `alert-${name}` }, children) : null;
  if (old?.textContent === made?.textContent) return;
  old?.remove();
  if (made) document.getElementById("alerts").append(made);
}

// A form that shows the server's refusal under its fields. It is not sent again while it waits for the reply.
export function form(tag, submit, ...children) {
  const fault = h("p.fault", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    if (node.hasAttribute("aria-busy")) return;
    node.setAttribute("aria-busy", "true");
    fill(fault);
    try {
      await submit();
      forgetDrafts(node);
    } catch (error) {
      fill(fault, error.message).scrollIntoView({ block: "nearest" });
    }
    node.removeAttribute("aria-busy");
  };
  const node = h(tag, { onsubmit }, children, fault);
  return node;
}

export function dialog(title, ...children) {
  const close = h("button.quiet", { type: "button", onclick: () => box.close() }, "Close", key("Esc"));
  const box = h("dialog", { "aria-label": title, onclose: () => box.remove() });
  document.body.append(fill(box, children, h("div.closer", {}, close)));
  box.showModal();
  return box;
}

// Says whether the person agrees to some costs. The focus starts on the button that changes nothing.
export function confirmed(costs, action) {
  const title = "Before you go on";
  const keep = h("button", { type: "button", onclick: () => box.close() }, "Leave it as it is");
  const agree = h("button.primary", { type: "button", onclick: () => box.close("agreed") }, action);
  const lines = costs.map((cost) => h("p", {}, cost));
  const box = dialog(title, h("h2", {}, title), lines, h("div.buttons", {}, keep, agree));
  keep.focus();
  return new Promise((resolve) => box.addEventListener("close", () => resolve(box.returnValue === "agreed")));
}
