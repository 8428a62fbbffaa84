"""The History and Search views. The page keeps asking for what it shows, and is sent rows only if they have changed."""

from collections.abc import Mapping

from imfl_pl.items import Answer, Item
from imfl_pl.page.answer_saver import AnswerSaver
from imfl_pl.page.handlers import Fields, Json, Routes
from imfl_pl.page.site import NotReady, Site
from imfl_pl.page.views.texts import PAGE_SIZE, answer_view, item_view
from imfl_pl.pool.search import Query

Answers = Mapping[str, Answer]  # a person's, by item id


def history(site: Site, person: str, fields: Fields) -> Json:
    query = Query(fields.get("words", ""))
    mine = _answers_of(site, person)
    version = _version(site, mine, fields)
    if version == fields.get("version"):
        return {}
    found = [
        answer.item
        for key, answer in mine.items()
        if key == query.typed or query.is_in(f"{answer.item.text} {answer.label or 'skipped'} {answer.note}")
    ]
    rows = [_row(site, item, mine, query) for item in found[: _rows_wanted(fields)]]
    return {"version": version, "total": len(found), "rows": rows}


def search(site: Site, person: str, fields: Fields) -> Json:
    """Search the pool, with no lock held, so that it holds up nobody's answer."""
    query = Query(fields.get("words", ""))
    mine = _answers_of(site, person)
    version = _version(site, mine, fields)
    if version == fields.get("version"):
        return {}
    pool = site.pool
    if pool is None:
        raise NotReady
    places = pool.search(query.terms).tolist() if query.terms else []
    by_id = pool.positions.get(query.typed)
    if by_id is not None:
        places = [by_id, *(place for place in places if place != by_id)]
    rows = [_row(site, item, mine, query) for item in pool.take(places[: _rows_wanted(fields)])]
    return {"version": version, "total": len(places), "rows": rows}


def _answers_of(site: Site, person: str) -> Answers:
    """Give a person's answers, the newest first. A changed one keeps its place, so that no row moves under them."""
    with site.lock, site.ledger.snapshot():
        saver = AnswerSaver(site, person)
        keys = dict.fromkeys(answer.item.id for answer in saver.now.answers if saver.now.people.who(answer) == person)
    return {key: saver.mine[key] for key in reversed(keys) if key in saver.mine}


def _version(site: Site, mine: Answers, fields: Fields) -> str:
    """Give a hash of all that a list depends on."""
    answers = tuple((key, answer.label, answer.note) for key, answer in mine.items())
    return str(hash((answers, site.news.pool_copies, fields.get("words"), _rows_wanted(fields))))


def _rows_wanted(fields: Fields) -> int:
    pages = fields.get("pages", "")[:3]
    return PAGE_SIZE * (int(pages) if pages.isdecimal() else 1)


def _row(site: Site, item: Item, mine: Answers, query: Query) -> Json:
    view = answer_view(mine[item.id], site.task) if item.id in mine else item_view(item, site.task)
    return view | {"excerpt": query.excerpt(item.text), "has_that_id": item.id == query.typed}


ROUTES = Routes(for_everyone={"GET history": history, "GET search": search})
