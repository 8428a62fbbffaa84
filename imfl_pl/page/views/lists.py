"""The History and Search views."""

from imfl_pl.errors import InputError
from imfl_pl.items import Answer
from imfl_pl.page.answer_saver import AnswerSaver
from imfl_pl.page.handlers import Fields, Json, Routes, start_of
from imfl_pl.page.site import NotReady, Site
from imfl_pl.page.views.texts import PAGE_SIZE, answer_view, item_view

_MOST_WORDS = 20  # of a search


def history(site: Site, person: str, fields: Fields) -> Json:
    with site.lock, site.ledger.snapshot():
        return history_view(AnswerSaver(site, person), fields.get("words", ""), start_of(fields))


def search(site: Site, person: str, fields: Fields) -> Json:
    places = search_view(site, fields.get("words", ""))
    with site.lock, site.ledger.snapshot():
        return found_view(AnswerSaver(site, person), places, start_of(fields))


def history_view(saver: AnswerSaver, words: str, start: int) -> Json:
    def matches(answer: Answer) -> bool:
        held = f"{answer.item.text} {answer.label or 'skipped'} {answer.note}".casefold()
        return all(word in held for word in words.casefold().split())

    found = list(filter(matches, reversed(saver.mine.values())))
    return {"total": len(found), "rows": [answer_view(a, saver.site.task) for a in found[start : start + PAGE_SIZE]]}


def search_view(site: Site, words: str) -> list[int]:
    """Find the texts' places in the pool. It reads no ledger, so that it holds up nobody's answer."""
    if len(words.split()) > _MOST_WORDS:
        raise InputError(f"Search for up to {_MOST_WORDS} words.")
    pool = site.pool
    if pool is None:
        raise NotReady
    return pool.search(words.split()).tolist() if words.split() else []


def found_view(saver: AnswerSaver, places: list[int], start: int) -> Json:
    pool = saver.site.pool
    assert pool is not None
    items = pool.take(places[start : start + PAGE_SIZE])
    task = saver.site.task
    rows = [answer_view(saver.mine[x.id], task) if x.id in saver.mine else item_view(x, task) for x in items]
    return {"total": len(places), "rows": rows}


ROUTES = Routes(for_everyone={"GET history": history, "GET search": search})
