// The Results view: how good the model is, what to do next, and what can be taken away.

import { fill, h, section } from "./dom.js";
import { keep, kept } from "./drafts.js";
import { evaluating, improving, trying } from "./results_actions.js";
import { certifying } from "./results_certificate.js";
import { downloads } from "./results_downloads.js";
import { agreement, figures, labels, learning, quality, shares } from "./results_figures.js";
import { nextStep } from "./results_next.js";
import { get } from "./server.js";

const FRESH_FOR = 3000; // milliseconds

export function resultsView(app) {
  const followers = [];
  const node = h("div.results", {}, h("h1", {}, "Results"));
  let loadedAt = 0;
  let job = null;
  let loads = 0; // so that a slow reply about one file cannot replace that about another

  // Boxes are made once and never drawn again, so that what is typed in them stays, and so does the focus.
  const view = {
    app,
    follow: (update) => followers.push(update),

    // Gives a place that shows what `draw` makes of the newest results.
    live(draw) {
      const place = h("div");
      let drawn = "";
      view.follow((results) => {
        const made = fill(h("div"), draw(results, app));
        if (made.innerHTML !== drawn) {
          drawn = made.innerHTML;
          fill(place, [...made.childNodes]);
        }
      });
      return place;
    },

    // Puts the file of this key in view.
    choose(key) {
      keep("source", key);
      return load();
    },

    shownIf(holds, part) {
      view.follow((results) => (part.hidden = !holds(results)));
      return part;
    },
  };

  const columns = (...parts) => h("div.columns", {}, parts);
  const body = [
    h("section.card.verdict", {}, view.live(quality), view.live(nextStep)),
    view.live(figures),
    columns(evaluating(view), trying(view)),
    certifying(view),
    columns(view.live(shares), view.live(labels)),
    view.live(downloads),
    columns(view.live(learning), improving(view)),
    view.live(agreement),
    view.live(messages),
  ];

  async function load() {
    loadedAt = Infinity;
    const mine = ++loads;
    try {
      const results = await get("results", { source: kept("source") ?? "" });
      if (mine !== loads) return;
      job = app.state.job;
      for (const update of followers) update({ ...results, job });
      if (!body[0].isConnected) node.append(...body);
    } finally {
      loadedAt = Date.now();
    }
  }

  function update(state) {
    const hasAnotherJob = state.job !== job && loadedAt < Infinity;
    if (hasAnotherJob || Date.now() - loadedAt > FRESH_FOR) load().catch(() => {});
  }

  return { node, update };
}

function messages(results) {
  if (!results.messages.length) return null;
  const lines = results.messages.map((line) => h("li", { dir: "auto" }, line));
  return section("What the run has noticed", h("ul.noticed", { tabindex: 0 }, lines));
}
