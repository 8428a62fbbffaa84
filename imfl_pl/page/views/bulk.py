"""Labelling in bulk: a screenful of texts that probably share a label, of which the expert mends the exceptions."""

from imfl_pl.errors import InputError
from imfl_pl.items import Answer, item_ids
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.page import screenful_errands
from imfl_pl.page.answer_saver import AnswerSaver
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import NotReady, Site
from imfl_pl.page.views.screenfuls import SCREENFUL, ids_in, screenful_of, what_is_read
from imfl_pl.page.views.texts import item_view


def screenful(site: Site, person: str, fields: Fields) -> Json:
    """Offer texts for the label that is asked for, or else for the one whose turn it is."""
    pool = site.pool
    if pool is None:
        raise NotReady
    if not site.task.shares_labels:
        raise InputError("Texts can be labelled in bulk only where they all have the same labels to choose among.")
    arguments = what_is_read(site)
    suggested = site.errands.result(fields, screenful_errands.suggest, *arguments)
    with site.lock:
        taken = _taken(site.ledger)
        free = {label: [key for key in ids if key not in taken] for label, ids in suggested.items()}
        labels = [label for label in free if free[label]]
        wanted = field(fields, "label", str | None)
        label = wanted if wanted in labels else next(iter(labels), None)
        places = [pool.positions[key] for key in free.get(label, [])[:SCREENFUL] if key in pool.positions]
        items = screenful_of(pool.take(places))
        site.ledger.note_seen(person, [item.id for item in items])
        if items:  # so the next screenful is chosen while this one is read
            site.errands.begin_ahead(screenful_errands.suggest, *arguments)
        return {"labels": sorted(labels), "label": label, "rows": [item_view(item, site.task) for item in items]}


def save_bulk(site: Site, person: str, fields: Fields) -> Json:
    """Give some texts a `label`, while `suggestion` was in view. With none, they are skipped.

    An answer that was given in another way stays, and so does a mended one when the rest are confirmed.
    """
    ids = ids_in(fields)
    note = (field(fields, "note", str | None) or "").strip()
    with site.lock, site.ledger.transaction():
        saver = AnswerSaver(site, person)
        suggestion = site.task.require(field(fields, "suggestion", str), "Not saved")
        kept = 0
        for key in ids:
            item = saver.item(key)
            label = saver.checked(field(fields, "label", str | None), note, item)
            earlier = saver.mine.get(key)
            if earlier and not (earlier.is_in_bulk and fields.get("is_mended") is True):
                kept += earlier.label != label
            elif not earlier or (earlier.label, earlier.note) != (label, note):
                question = earlier.question if earlier else saver.unasked(item, "bulk", suggestion)
                saver.save(question, label, note)
    return {"outcome": "saved", "kept": kept}


def undo_bulk(site: Site, person: str, fields: Fields) -> Json:
    """Take back the confirmation of some texts."""
    ids = ids_in(fields)
    with site.lock, site.ledger.transaction():
        saver = AnswerSaver(site, person)
        for answer in filter(None, map(saver.mine.get, ids)):
            if answer.is_left_as_suggested:
                site.ledger.add_answer(Answer(answer.question, None, answer.annotator, undo=True, via=answer.via))
    return {"outcome": "saved"}


def _taken(ledger: Ledger) -> set[str]:
    """Give the texts that a person has answered or is to answer, and those that measure the result."""
    questions = (one for one in ledger.asked() if one.is_human or one.is_held_out)
    return item_ids(questions) | item_ids(ledger.with_split().by_people())


ROUTES = Routes(for_the_expert={"POST screenful": screenful, "POST bulk": save_bulk, "POST undo_bulk": undo_bulk})
