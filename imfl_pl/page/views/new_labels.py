"""Looking through one's earlier answers for a label that was added since, for as long as that finds some."""

from imfl_pl.errors import InputError
from imfl_pl.items import Answer
from imfl_pl.ledger.task_history import Addition
from imfl_pl.page import screenful_errands
from imfl_pl.page.answer_saver import AnswerSaver
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import Site
from imfl_pl.page.views.screenfuls import ids_in, screenful_of, what_is_read
from imfl_pl.page.views.texts import answer_view


def earlier_answers(site: Site, person: str, fields: Fields) -> Json:
    """Offer the next screenful, those most like the label and its examples first."""
    with site.lock:
        addition = _addition(site, fields)
    nearest = site.errands.result(fields, screenful_errands.rank_for, *what_is_read(site), addition.label)
    with site.lock, site.ledger.snapshot():
        saver = AnswerSaver(site, person)
        left = _left(saver, addition)
        items = screenful_of([left[key].item for key in nearest if key in left])
        return progress(saver, addition) | {"rows": [answer_view(left[item.id], site.task) for item in items]}


def looked_through(site: Site, person: str, fields: Fields) -> Json:
    """Note that the rest of a screenful are fine. They stay the answers that they were."""
    with site.lock:
        site.ledger.note_look(person, _addition(site, fields), ids_in(fields))
    return {"outcome": "saved"}


def due(saver: AnswerSaver) -> list[Json]:
    """List the `progress` of each added label that is still worth looking for."""
    return [one for one in every_progress(saver) if one["is_due"]]


def every_progress(saver: AnswerSaver) -> list[Json]:
    return [progress(saver, addition) for addition in saver.ledger.tasks.additions()]


def progress(saver: AnswerSaver, addition: Addition) -> Json:
    """Say how many answers are left, and whether they are still worth a look: the last screenful had the label."""
    looks = saver.ledger.looks(saver.person, addition)
    found = {key for key, answer in saver.mine.items() if answer.label == addition.label}
    left = len(_left(saver, addition))
    is_fruitful = not looks or not found.isdisjoint(looks[-1].ids)
    return {"key": addition.key, "label": addition.label, "left": left, "is_due": bool(left) and is_fruitful}


def _left(saver: AnswerSaver, addition: Addition) -> dict[str, Answer]:
    """Give the person's labels from before the addition that they have not looked through for it."""
    looked = {key for look in saver.ledger.looks(saver.person, addition) for key in look.ids}
    older = {key: answer for key, answer in saver.mine.items() if answer.task_version < addition.version}
    return {key: answer for key, answer in older.items() if answer.label and key not in looked}


def _addition(site: Site, fields: Fields) -> Addition:
    key = field(fields, "key", str)
    for addition in site.ledger.tasks.additions():
        if addition.key == key:
            return addition
    raise InputError("That label has since been removed or merged, so there is nothing to look through.")


ROUTES = Routes(for_everyone={"POST earlier_answers": earlier_answers, "POST looked_through": looked_through})
