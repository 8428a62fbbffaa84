"""The Review view: the labels that are worth a second look."""

from imfl_pl.items import item_ids
from imfl_pl.page.answer_saver import AnswerSaver
from imfl_pl.page.handlers import Fields, Json, Routes
from imfl_pl.page.site import Site
from imfl_pl.page.views.texts import PAGE_SIZE, answer_view, item_view
from imfl_pl.status.agreement import disagreements
from imfl_pl.status.status import current_report


def review(site: Site, person: str, fields: Fields) -> Json:
    with site.folder.reading() as ledger, ledger.snapshot():
        return review_view(AnswerSaver(site, person, ledger))


def review_view(saver: AnswerSaver) -> Json:
    is_expert = saver.person == saver.now.people.expert
    added = saver.ledger.tasks.last_addition()
    unseen = item_ids(saver.now.own(saver.person))
    lists = {"disagreements": _disagreements(saver), "doubts": _doubts(saver)} if is_expert else {}
    lists = {name: [row for row in rows if row["id"] not in unseen] for name, rows in lists.items()}
    return lists | {"affected": _affected(saver), "added": added.labels if added else []}


def _disagreements(saver: AnswerSaver) -> list[Json]:
    return [
        item_view(next(iter(votes.values())).item, saver.site.task)
        | {"votes": [{"name": name, "label": a.label, "note": a.note} for name, a in votes.items()]}
        for votes in disagreements(saver.ledger).values()
    ]


def _doubts(saver: AnswerSaver) -> list[Json]:
    report = current_report(saver.ledger)
    if not (report and report.doubts):
        return []
    labels = saver.ledger.labels()
    hidden = saver.ledger.held_out_ids() | disagreements(saver.ledger).keys()
    hidden |= item_ids(saver.now.waiting)
    return [
        item_view(labels[doubt.id].item, saver.site.task)
        | {"label": labels[doubt.id].label, "likelier": doubt.likelier, "source": doubt.source}
        for doubt in report.doubts
        if doubt.is_listed and doubt.id in labels and doubt.id not in hidden
    ]


def _affected(saver: AnswerSaver) -> list[Json]:
    """List their answers from before the newest label that lie nearest to it."""
    added = saver.ledger.tasks.last_addition()
    if not added:
        return []
    people = saver.now.people
    since = saver.ledger.by_people(added.last_answer)
    again = item_ids(answer for answer in since if people.who(answer) == saver.person)
    nearest = [saver.mine[key] for key in saver.site.news.affected if key in saver.mine][:PAGE_SIZE]
    left = (answer for answer in nearest if answer.item.id not in again and answer.label not in added.labels)
    return [answer_view(answer, saver.site.task) for answer in left if answer.label]


ROUTES = Routes(for_everyone={"GET review": review})
