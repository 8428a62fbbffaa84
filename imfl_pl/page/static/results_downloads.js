// The Results view's downloads, and what each is for.

import { h, section } from "./dom.js";
import { isIdle, starter } from "./results_next.js";

const link = (file, name) => h("a.button", { href: `api/download?file=${file}` }, `Download ${name}`);
const muted = (words) => h("span.muted", {}, words);

export function downloads(results, app) {
  const isAsRead = results.users_file === "same";

  function made(job, name) {
    if (results.files.includes(job)) return link(job, name);
    if (results.job === job) return muted(`Preparing ${name}…`);
    if (!results.is_finished) return muted("After the last round");
    if (results.users_file === "edited") return muted("Once your changed file has been read");
    if (results.users_file === "gone" && job === "predict") return muted("Once your file is back");
    return isIdle(results) ? starter(app, job, `Prepare ${name}`) : muted("Once the run has finished its work");
  }

  const rows = [
    results.can_certify && [
      "The certified file",
      "Your file with a label for every row, and whose it is. The certificate says what is proved of them.",
      results.files.includes("certify") ? link("certify", "the certified file") : muted("Once you have certified it"),
    ],
    [
      "The predictions",
      "Your file with the model’s answer and its confidence for every row. It takes no more work, and has no guarantee.",
      made("predict", "the predictions"),
    ],
    [
      "The labels",
      isAsRead
        ? "Your file with the labels that people and the LLM have given so far. The other rows have none."
        : "The texts that people and the LLM have labelled. It lacks your own columns, since your file has changed or moved.",
      link("labels", "the labels"),
    ],
    [
      "Every answer",
      "Each answer, skip and note, with whose it is, when it was given and how. Keep it as the record of the work.",
      link("answers", "every answer"),
    ],
    [
      "The model",
      "For a programmer, who can use it to label new texts elsewhere. It comes as a zip file.",
      made("model", "the model"),
    ],
  ];
  const entries = rows
    .filter(Boolean)
    .map(([name, purpose, control]) => h("li", {}, h("div", {}, h("b", {}, name), h("small", {}, purpose)), control));
  const title = results.sources.length > 1 ? "Downloads for your first file" : "Downloads";
  return Object.assign(section(title, h("ul.downloads", {}, entries)), { id: "downloads" });
}
