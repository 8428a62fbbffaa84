"""The Review view: the labels that are worth a second look, and the people's notes."""

from imfl_pl.items import item_ids
from imfl_pl.page.answer_saver import AnswerSaver
from imfl_pl.page.handlers import Fields, Json, Routes
from imfl_pl.page.site import Site
from imfl_pl.page.views import new_labels
from imfl_pl.page.views.texts import item_view, split_view
from imfl_pl.status.agreement import disagreements
from imfl_pl.status.splits import in_doubt
from imfl_pl.status.status import current_report

_MOST_ROWS = 100  # of a list. The rest follow as those are dealt with
_MOST_NOTES = 500


def review(site: Site, person: str, fields: Fields) -> Json:
    """Give the lists, and note whose labels the expert has now seen."""
    found = _lists(site, person)
    with site.lock:
        site.ledger.note_seen(
            person, [row["id"] for row in [*found["disagreements"], *found["doubts"], *found["parts"]]]
        )
    return found


def review_count(site: Site, person: str, fields: Fields) -> Json:
    found = _lists(site, person)
    due = sum(one["is_due"] for one in found["new_labels"])
    return {"count": len(found["disagreements"]) + len(found["doubts"]) + len(found["parts"]) + due}


def _lists(site: Site, person: str) -> Json:
    """Gather the lists on a connection of their own, so that they hold up nobody's answer."""
    with site.folder.reading() as ledger, ledger.snapshot():
        saver = AnswerSaver(site, person, ledger)
        added = new_labels.every_progress(saver)
        found: Json = {"disagreements": [], "doubts": [], "parts": [], "notes": []}
        found["new_labels"] = [one for one in added if one["left"]]
        if person != saver.now.people.expert:
            return found
        to_answer = item_ids(saver.now.own(person))
        disputed = _disagreements(saver)
        lists = {"disagreements": disputed, "doubts": _doubts(saver, disputed), "parts": _parts_in_doubt(saver)}
        for name, rows in lists.items():
            listed = [row for row in rows if row["id"] not in to_answer][:_MOST_ROWS]
            found[name] = [row | {"answers": saver.fingerprint(row["id"])} for row in listed]
        return found | {"notes": _notes(saver, to_answer)}


def _disagreements(saver: AnswerSaver) -> list[Json]:
    return [
        item_view(next(iter(votes.values())).item, saver.site.task)
        | {"votes": [{"name": name, "label": a.label, "note": a.note} for name, a in votes.items()]}
        for votes in disagreements(saver.ledger).values()
    ]


def _doubts(saver: AnswerSaver, disputed: list[Json]) -> list[Json]:
    report = current_report(saver.ledger)
    if not (report and report.doubts):
        return []
    labels = saver.ledger.labels()
    hidden = saver.ledger.held_out_ids() | {row["id"] for row in disputed}
    hidden |= item_ids(saver.now.waiting)
    return [
        item_view(labels[doubt.id].item, saver.site.task)
        | {"label": doubt.label, "likelier": doubt.likelier, "source": doubt.source}
        for doubt in report.doubts
        if doubt.is_listed and doubt.id not in hidden and doubt.id in labels and labels[doubt.id].label == doubt.label
    ]


def _parts_in_doubt(saver: AnswerSaver) -> list[Json]:
    """List the texts whose label has been split, the least sure first. Each offers that label's parts first."""
    task = saver.site.task
    awaiting = saver.ledger.awaiting_a_part()
    hidden = item_ids(saver.now.waiting)
    rows = []
    for key in [key for key in in_doubt(saver.ledger) if key not in hidden][:_MOST_ROWS]:
        answer = awaiting[key]
        offered = dict.fromkeys([*answer.parts, *task.labels])
        choices = [{"value": label, "meaning": task.meanings.get(label, "")} for label in offered]
        about = {"split": split_view(answer, saver.ledger), "source": answer.source, "choices": choices}
        rows.append(item_view(answer.item, task) | about)
    return rows


def _notes(saver: AnswerSaver, hidden: set[str]) -> list[Json]:
    """List everybody's notes, the newest first. They come without their labels, which could sway a later answer."""
    people = saver.now.people
    noted = [answer for answer in reversed(saver.now.answers) if answer.note and answer.item.id not in hidden]
    once = {(answer.item.id, people.who(answer), answer.note): answer for answer in noted}
    return [
        item_view(answer.item, saver.site.task) | {"name": name, "note": note, "is_a_skip": answer.label is None}
        for (_, name, note), answer in list(once.items())[:_MOST_NOTES]
    ]


ROUTES = Routes(for_everyone={"GET review": review, "GET review_count": review_count})
