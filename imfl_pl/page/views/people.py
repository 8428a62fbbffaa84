"""The People view: colleagues, their names and their links."""

from imfl_pl.errors import InputError, shown
from imfl_pl.ledger.people import People, checked_overlap
from imfl_pl.ledger.people_changes import with_names, with_new_name
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import Site
from imfl_pl.page.worker import WorkerJob


def people(site: Site, person: str, fields: Fields) -> Json:
    return people_view(site)


def add_colleague(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return {"where": _add_colleague(site, field(fields, "name", str), field(fields, "own_name", str | None) or "")}


def change_link(site: Site, person: str, fields: Fields) -> Json:
    change = site.links.withdraw if field(fields, "withdraw", bool) else site.links.renew
    change(site.link_names(_colleague(site, fields)))
    return {}


def rename_person(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return {"where": _rename(site, field(fields, "name", str), field(fields, "to", str).strip())}


def remove_colleague(site: Site, person: str, fields: Fields) -> Json:
    with site.lock:
        return {"where": _remove_colleague(site, _colleague(site, fields))}


def people_view(site: Site) -> Json:
    people = site.ledger.state.people
    return {
        "expert": people.expert,
        "login": site.lone_name,
        "overlap": people.overlap,
        "colleagues": [{"name": name, "link": site.link_of(name)} for name in people.names[1:]],
        "is_local": site.address.is_local and not site.address.public_url,
    }


def _colleague(site: Site, fields: Fields) -> str:
    name = field(fields, "name", str)
    if name not in site.ledger.state.people.names[1:]:
        raise InputError("That is no colleague's name. Reload the page.")
    return name


def _add_colleague(site: Site, name: str, own_name: str) -> str:
    people = site.ledger.state.people
    return _set_people(site, people, [*(people.names or [people.expert or own_name.strip()]), name.strip()])


def _remove_colleague(site: Site, name: str) -> str:
    people = site.ledger.state.people
    names = [other for other in people.names if other != name]
    if len(names) < 2 and site.config.get("annotation.overlap"):
        site.config.change({"annotation.overlap": None})
    site.links.withdraw(site.link_names(name))
    return _set_people(site, people, names)


def _rename(site: Site, old: str, new: str) -> str:
    """Correct a name. The person keeps their answers, their texts and their link."""
    people = site.ledger.state.people
    if old not in people.present or not old:
        raise InputError("Nobody has that name. Reload the page.")
    if people.named(new) not in (None, old):
        raise InputError(f"{shown(new)} is, or was, somebody else's name in this run. Choose another.")
    names = [new if name == old else name for name in people.present]
    return _set_people(site, with_new_name(site.ledger, people, old, new), names)


def _set_people(site: Site, people: People, names: list[str]) -> str:
    overlap = checked_overlap(names, site.config.get("annotation.overlap"))
    changed = with_names(site.ledger, people, names, overlap)
    where = site.config.change({"annotation.people": names})
    site.ledger.state.people = changed
    site.start(WorkerJob("fit"))
    return where


ROUTES = Routes(
    for_the_expert={
        "GET people": people,
        "POST people": add_colleague,
        "POST link": change_link,
        "POST remove": remove_colleague,
        "POST rename": rename_person,
    }
)
