"""The History and Search views. The page keeps asking for what it shows, and is sent rows only if they have changed."""

from collections.abc import Callable, Mapping

from imfl_pl.items import Answer, Item
from imfl_pl.page.answer_saver import AnswerSaver
from imfl_pl.page.handlers import Fields, Json, Routes
from imfl_pl.page.site import NotReady, Site
from imfl_pl.page.views.texts import PAGE_SIZE, answer_view, item_view
from imfl_pl.pool.search import Query

Answers = Mapping[str, Answer]  # a person's, by item id
Found = tuple[int, list[Item]]  # how many texts match, and the first of them
Finder = Callable[[Site, Answers, Query, int], Found]


def history(site: Site, person: str, fields: Fields) -> Json:
    return _listing(site, person, fields, _among_answers)


def search(site: Site, person: str, fields: Fields) -> Json:
    return _listing(site, person, fields, _in_the_pool)


def _listing(site: Site, person: str, fields: Fields, find: Finder) -> Json:
    """List the texts that are found, with no lock held, so that it holds up nobody's answer."""
    query = Query(fields.get("words", ""))
    mine = _answers_of(site, person)
    version = _version(site, mine, fields)
    if version == fields.get("version"):
        return {}
    total, items = find(site, mine, query, _rows_wanted(fields))
    return {"version": version, "total": total, "rows": [_row(site, item, mine, query) for item in items]}


def _among_answers(site: Site, mine: Answers, query: Query, most: int) -> Found:
    found = [
        answer.item
        for key, answer in mine.items()
        if key == query.typed or query.is_in(f"{answer.item.text} {answer.label or 'skipped'} {answer.note}")
    ]
    return len(found), found[:most]


def _in_the_pool(site: Site, mine: Answers, query: Query, most: int) -> Found:
    pool = site.pool
    if pool is None:
        raise NotReady
    places = pool.search(query.terms).tolist() if query.terms else []
    by_id = pool.positions.get(query.typed)
    if by_id is not None:
        places = [by_id, *(place for place in places if place != by_id)]
    return len(places), pool.take(places[:most])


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
