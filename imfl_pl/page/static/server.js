// Talking to the server. An answer is kept in this tab until the server says that it is on the disk.

import { alert, confirmed, notice } from "./dom.js";

const PATIENCE = 8000; // milliseconds
const [UNDER_WAY, ASK_FIRST] = [202, 428];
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
    throw new Refusal(0, { error: "The page has no connection to imfl. Check that `imfl label` is running." });
  }
  const isJson = reply.headers.get("content-type") === "application/json";
  const body = isJson
    ? JSON.parse(text)
    : { error: reply.status === 403 ? text : `The server answered ${reply.status}.` };
  if (!reply.ok) throw new Refusal(reply.status, body);
  if (reply.status === UNDER_WAY) return request(path, options, patience);
  return body;
}

export const get = (name, fields = {}) => request(`${name}?${new URLSearchParams(fields)}`, {}, 8 * PATIENCE);

// A request that would undo work is put to the person first. If they decline, it fails with an empty message.
export async function post(name, fields) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(fields) };
  try {
    return await request(name, options, PATIENCE);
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
      const reply = await post(answer.request ?? "save", answer);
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
