// The People view: colleagues and their links.

import { count, dialog, field, fill, form, h, notice, number, own, percent, section } from "./dom.js";
import { drafted } from "./drafts.js";
import { agreement } from "./results_figures.js";
import { get, post } from "./server.js";

const AT_LEAST_EVERY = 10000; // milliseconds. Not every answer shows in the state

// A place that is drawn again only when its data changes, so that a refresh takes no focus and nothing typed.
function part(draw) {
  const node = h("div");
  let drawn;
  function show(data) {
    if (JSON.stringify(data) === drawn) return;
    drawn = JSON.stringify(data);
    fill(node, draw(data));
  }
  return { node, show };
}

export function peopleView(app) {
  const about = part(aboutSharing);
  const list = part(everyone);
  const waiting = part(textsThatWait);
  const newcomer = part(adding);
  const agreeing = part(agreement);
  const failed = (error) => notice(error.message);
  let latest = 0;
  let loadedAt = 0;
  let loadedFor;

  async function load() {
    const mine = ++latest;
    loadedAt = Date.now();
    const people = await get("people");
    if (mine !== latest) return;
    const { expert, login, colleagues, is_local } = people;
    about.show(people);
    list.show({ expert, colleagues, is_local });
    waiting.show(colleagues.length ? people.waiting : {});
    newcomer.show({ isNamed: Boolean(expert), login });
    agreeing.show({ agreement: people.agreement });
  }

  function update(state) {
    const news = JSON.stringify([state.progress, state.waiting_for]);
    if (news === loadedFor && Date.now() - loadedAt < AT_LEAST_EVERY) return;
    loadedFor = news;
    load().catch(() => (loadedFor = null)); // the frame says what is wrong, and the next state tries again
  }

  async function send(request, fields, words) {
    const { where } = await post(request, fields);
    notice([words, where].filter(Boolean).join(" "));
    await load();
    await app.refresh();
  }

  function renaming(name) {
    function open() {
      const to = drafted(`rename ${name}`, h("input", { dir: "auto", required: true, value: name }));
      const submit = async () => {
        await send("rename", { name, to: to.value }, "The name is corrected.");
        box.close();
      };
      const hint = "For the same person, who keeps their answers and their link. Add anybody else as a colleague.";
      const save = h("button.primary", {}, "Correct it");
      const box = dialog("Correct a name", form("form", submit, field("The right spelling", to, hint), save));
    }
    return h("button.quiet", { onclick: open, "aria-label": `Rename ${name}` }, "Rename");
  }

  function colleague({ name, link }) {
    const box = h("input", {
      readonly: true,
      value: link ?? "",
      "aria-label": `The link of ${name}`,
      onfocus: () => box.select(),
    });
    const copy = () =>
      navigator.clipboard.writeText(link).then(
        () => notice("Copied."),
        () => box.focus(),
      );
    const withdraw = () => send("link", { name, withdraw: true }, "The link is withdrawn.").catch(failed);
    const renew = () => send("link", { name, withdraw: false }, "Send them their new link.").catch(failed);
    const remove = () => send("remove", { name }, "They are off the list, and their answers stay.").catch(failed);
    const ofTheLink = link
      ? [box, navigator.clipboard && h("button", { onclick: copy }, "Copy")]
      : [h("span.muted", {}, "Their link is withdrawn."), h("button", { onclick: renew }, "Make a new link")];
    const actions = [
      renaming(name),
      link && h("button.quiet", { onclick: withdraw, "aria-label": `Withdraw link of ${name}` }, "Withdraw link"),
      h("button.quiet", { onclick: remove, "aria-label": `Remove ${name}` }, "Remove"),
    ];
    return h("li", {}, heading(own(name), actions), h("div.link", {}, ofTheLink));
  }

  function everyone({ expert, colleagues, is_local }) {
    if (!expert) return null;
    const you = h("li", {}, heading([own(expert), h("span.muted", {}, " (you)")], renaming(expert)));
    const local = h(
      "p.hint",
      {},
      "These links work only on this machine. For others to reach it, start it again with ",
      h("code.flag", {}, "--host 0.0.0.0"),
      ", or behind a proxy with ",
      h("code.flag", {}, "--public_url"),
      ".",
    );
    return [h("ul.people", {}, you, colleagues.map(colleague)), is_local && colleagues.length > 0 && local];
  }

  function adding({ isNamed, login }) {
    const name = drafted("colleague", h("input", { dir: "auto", required: true }));
    const ownName = drafted("own name", h("input", { dir: "auto", required: true, value: login }));
    const submit = async () => {
      const { where } = await post("people", { name: name.value, own_name: ownName.value });
      notice("Send them their link. ", where);
      name.value = "";
      app.refresh();
      load().catch(failed);
    };
    const fields = [!isNamed && field("Your name", ownName), field("A colleague’s name", name)];
    return form("form.inline", submit, fields, h("button.primary", {}, "Add"));
  }

  const colleagues = section("Colleagues", about.node, list.node, waiting.node, newcomer.node);
  return { node: h("div.narrow", {}, h("h1", {}, "People"), colleagues, agreeing.node), update };
}

const heading = (name, actions) => h("div.person", {}, h("b", {}, name), h("div", {}, actions));

function aboutSharing({ colleagues, overlap, texts, texts_with_two }) {
  const paragraph = (...sentences) => h("p.muted", {}, sentences.filter(Boolean).join(" "));
  if (!colleagues.length) {
    return paragraph(
      "Colleagues share the texts and the budget with you.",
      "Some texts then go to two people, which shows how far you agree.",
    );
  }
  if (!overlap) return paragraph("Each has a link of their own, and each text goes to one person.");
  return paragraph(
    `Each has a link of their own. The run aims to give ${percent(overlap)} of the texts to two people.`,
    texts > 0 && `So far, two have labelled ${number(texts_with_two)} of the ${count(texts, "text")}.`,
    "Nobody sees another’s answer first, and you settle the disagreements.",
  );
}

function textsThatWait(waiting) {
  const shares = Object.entries(waiting).map(([name, left], place) => [
    place > 0 && ", ",
    `${count(left, "text")} for `,
    own(name),
  ]);
  return shares.length > 0 && h("p.muted", {}, "Waiting now: ", shares, ".");
}
