"""The People view: colleagues, their names and their links."""

from collections import Counter
from dataclasses import asdict

from imfl_pl.errors import InputError, shown
from imfl_pl.page.asking_first import ask_first
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import Site
from imfl_pl.page.turns import Standing
from imfl_pl.status.agreement import read_agreement


def people(site: Site, person: str, fields: Fields) -> Json:
    with site.folder.reading() as ledger, ledger.snapshot():
        now = Standing(ledger, site.news)
        agreement = read_agreement(ledger)
    answers_per_text = Counter(question.item.id for question in now.charged)
    with site.lock:  # so that no link is made for someone who has just been removed
        people = site.ledger.state.people
        colleagues = [{"name": name, "link": site.link_of(name)} for name in people.names[1:]]
    return {
        "expert": people.expert,
        "login": site.lone_name,
        "colleagues": colleagues,
        "is_local": site.address.is_local and not site.address.public_url,
        "overlap": people.overlap,
        "texts": len(answers_per_text),
        "texts_with_two": sum(count > 1 for count in answers_per_text.values()),
        "waiting": now.waiting_by_person(),
        "agreement": agreement and asdict(agreement),
    }


def add_colleague(site: Site, person: str, fields: Fields) -> Json:
    name = _typed_name(fields, "name")
    with site.lock:
        site.roster.follow_config()
        people = site.ledger.state.people
        if people.expert:
            return {"where": site.roster.change([*people.present, name], {})}
        own_name = _typed_name(fields, "own_name")
        return {"where": site.roster.change([own_name, name], {site.lone_name: own_name})}


def rename_person(site: Site, person: str, fields: Fields) -> Json:
    """Correct a name. The person keeps their answers, their texts and their link."""
    old = field(fields, "name", str)
    new = _typed_name(fields, "to")
    with site.lock:
        site.roster.follow_config()
        people = site.ledger.state.people
        if old not in people.present or not old:
            raise InputError("Nobody has that name. Reload the page.")
        if people.named(new) not in (None, old):
            raise InputError(f"{shown(new)} is, or was, somebody else's name in this run. Choose another.")
        names = [new if name == old else name for name in people.present]
        return {"where": site.roster.change(names, {old: new})}


def change_link(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        name = _colleague(site, fields)
        names = site.roster.link_names(name)
        if field(fields, "withdraw", bool):
            cost = f"The link of {name} stops working for good. Their answers stay, and you can make them a new one."
            ask_first(fields, [cost], "Withdraw the link")
            site.links.withdraw(names)
        else:
            site.links.renew(names)
    return {}


def remove_colleague(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        site.roster.follow_config()
        name = _colleague(site, fields)
        cost = f"{name} can label no more, and the texts that wait for them go to the others. Their answers stay."
        ask_first(fields, [cost], "Remove them")
        return {"where": site.roster.change([other for other in site.ledger.state.people.names if other != name], {})}


def _colleague(site: Site, fields: Fields) -> str:
    name = field(fields, "name", str)
    if name not in site.ledger.state.people.names[1:]:
        raise InputError("That is no colleague's name. Reload the page.")
    return name


def _typed_name(fields: Fields, key: str) -> str:
    return " ".join(field(fields, key, str).split())


ROUTES = Routes(
    for_the_expert={
        "GET people": people,
        "POST people": add_colleague,
        "POST link": change_link,
        "POST remove": remove_colleague,
        "POST rename": rename_person,
    }
)
