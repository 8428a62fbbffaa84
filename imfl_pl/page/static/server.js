// Talking to the server. An answer is kept in this tab until the server says that it is on the disk.

import { alert, confirmed, notice } from "./dom.js";
import { answerOf, forget, noteOf } from "./drafts.js";

const PATIENCE = 600_000; // milliseconds, in which a large file can be read
const SHORT_PATIENCE = 8000; // for what is quick, and is sent again by itself
const ASK_FIRST = 428;
const NO_CONNECTION =
  "The page has no connection to imfl. Check your network. If imfl was closed, start it again as before, or ask " +
  "whoever started it. The page then goes on by itself.";
// What a proxy in front of the page means by a status.
const FROM_A_PROXY = { 413: "That is too long to be saved. Shorten it.", 502: NO_CONNECTION, 504: NO_CONNECTION };
const UNSENT = `unsent ${location.pathname}`;

export class Refusal extends Error {
  constructor(status, body) {
    super(body.error);
    Object.assign(this, { status, body });
  }
}

async function request(path, options, patience) {
  let reply, text;
  try {
    reply = await fetch(`api/${path}`, { ...options, signal: AbortSignal.timeout(patience) });
    text = await reply.text();
  } catch {
    throw new Refusal(0, { error: NO_CONNECTION });
  }
  const isJson = reply.headers.get("content-type") === "application/json";
  const words = reply.status === 403 ? text : FROM_A_PROXY[reply.status];
  const body = isJson ? JSON.parse(text) : { error: words ?? `The server answered ${reply.status}.` };
  if (!reply.ok) throw new Refusal(reply.status, body);
  return body;
}

export const get = (name, fields = {}, patience = PATIENCE) =>
  request(`${name}?${new URLSearchParams(fields)}`, {}, patience);

// A request that would undo work is put to the person first. If they decline, it fails with an empty message.
// One that takes long replies with a ticket, and is sent again with that until it is done.
export async function post(name, fields, patience = PATIENCE) {
  const headers = { "content-type": "application/json" };
  const send = (ticket) =>
    request(name, { method: "POST", headers, body: JSON.stringify({ ...fields, ticket }) }, patience);
  try {
    let reply = await send();
    while (reply.ticket) reply = await send(reply.ticket);
    return reply;
  } catch (error) {
    if (error.status !== ASK_FIRST) throw error;
    if (await confirmed(error.body.costs, error.body.action)) return post(name, { ...fields, is_confirmed: true });
    throw new Refusal(ASK_FIRST, { error: "" });
  }
}

export const isSaving = () => sessionStorage.getItem(UNSENT) !== null;

// It tries until the server has the answer, or refuses it. The server saves a repeated one only once.
export async function save(answer) {
  sessionStorage.setItem(UNSENT, JSON.stringify(answer));
  for (let tries = 1; ; tries++) {
    try {
      const reply = await post(answer.request ?? "save", answer, SHORT_PATIENCE);
      if (answer.kind !== "undo") forgetWhatWasSaved(answer);
      if (tries > 1) notice("The connection is back, and your answer is saved.");
      return settled(reply);
    } catch (error) {
      if (error.status >= 400 && error.status < 500) throw settled(error);
      alert("connection");
      alert(
        "unsent",
        `Your last answer is not saved yet. ${error.message} Keep this tab open: it is sent again by itself.`,
      );
      await new Promise((resolve) => setTimeout(resolve, Math.min(250 * tries, 1500)));
    }
  }
}

// A half-written answer outlasts a skip, and a note that is saved alone.
function forgetWhatWasSaved(answer) {
  forget(noteOf(answer));
  if (answer.label && answer.label !== answer.was) forget(answerOf(answer));
}

function settled(outcome) {
  sessionStorage.removeItem(UNSENT);
  alert("unsent");
  return outcome;
}

export async function saveWhatIsUnsent() {
  if (!isSaving()) return;
  try {
    const { outcome } = await save(JSON.parse(sessionStorage.getItem(UNSENT)));
    notice(`Your last answer before the reload ${outcome === "saved" ? "is saved now" : "had been saved"}.`);
  } catch (error) {
    notice(error.message);
  }
}
