"""What a person is shown: their next text, their history, a search, and what is up for review.

Before someone has answered a text, nothing here gives them another person's answer to it.
"""

import hashlib
from collections import Counter
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.items import FOR_THE_EXPERT, Answer, Item, item_ids
from imfl_pl.page.answer_saver import AnswerSaver
from imfl_pl.page.site import NotReady, Site
from imfl_pl.page.turns import Turn
from imfl_pl.status.agreement import disagreements
from imfl_pl.status.status import current_report
from imfl_pl.tasks import Classification, MultipleChoice, Task
from imfl_pl.tasks.multiple_choice import options_of

PAGE_SIZE = 30
_MOST_WORDS = 20  # of a search
Json = dict[str, Any]


def task_view(site: Site) -> Json:
    task = site.task
    return {
        "version": _task_version(site),
        "instruction": task.instruction,
        "guidelines": task.guidelines,
        "form": task.form,
        "choices": [{"value": label, "meaning": task.meanings.get(label, "")} for label in task.labels],
        "final_marker": getattr(task, "final_marker", ""),
        "can_add": isinstance(task, Classification),
    }


def state_view(site: Site, person: str, is_labelling: bool) -> Json:
    """Describe a person's screen. One who `is_labelling` gets a text, which is then theirs for a while."""
    news = site.news
    job = site.worker.job
    is_expert = person == site.ledger.state.people.expert
    view: Json = {"run": site.folder.path.resolve().name, "person": person, "is_expert": is_expert}
    view |= {"job": job and job.kind, "doing": news.doing, "error": news.error if is_expert else ""}
    view["about_sheets"] = site.sheets.lines if is_expert else []
    if not site.has_begun:
        return view | {"needs_setup": site.config.questions is not None, "messages": list(news.messages)}
    saver = AnswerSaver(site, person)
    now = saver.now
    last = saver.last_asked()
    turn = site.turns.next_for(person, now, site.pool) if is_labelling else None
    others = Counter(question.person or now.people.expert for question in now.waiting)
    return view | {
        "task": _task_version(site),
        "turn": turn and _turn_view(site, turn),
        "last": last and _answer_view(saver.mine[last.item.id], site.task) | {"can_undo": saver.can_undo(last)},
        "progress": _progress(saver),
        "rounds_are_over": not now.rounds,
        "more_will_come": now.all_room > 0,
        "waiting_for": {name: count for name, count in others.items() if name != person},
    }


def history_view(saver: AnswerSaver, words: str, start: int) -> Json:
    def matches(answer: Answer) -> bool:
        held = f"{answer.item.text} {answer.label or 'skipped'} {answer.note}".casefold()
        return all(word in held for word in words.casefold().split())

    found = list(filter(matches, reversed(saver.mine.values())))
    return {"total": len(found), "rows": [_answer_view(a, saver.site.task) for a in found[start : start + PAGE_SIZE]]}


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
    rows = [_answer_view(saver.mine[x.id], task) if x.id in saver.mine else _item_view(x, task) for x in items]
    return {"total": len(places), "rows": rows}


def review_view(saver: AnswerSaver) -> Json:
    is_expert = saver.person == saver.now.people.expert
    added = saver.ledger.tasks.last_addition()
    unseen = item_ids(saver.now.own(saver.person))
    lists = {"disagreements": _disagreements(saver), "doubts": _doubts(saver)} if is_expert else {}
    lists = {name: [row for row in rows if row["id"] not in unseen] for name, rows in lists.items()}
    return lists | {"affected": _affected(saver), "added": added.labels if added else []}


def people_view(site: Site) -> Json:
    people = site.ledger.state.people
    return {
        "expert": people.expert,
        "login": site.lone_name,
        "overlap": people.overlap,
        "colleagues": [{"name": name, "link": site.link_of(name)} for name in people.names[1:]],
        "is_local": site.address.is_local and not site.address.public_url,
    }


def _task_version(site: Site) -> str:
    return hashlib.sha256(repr(site.ledger.state.task).encode()).hexdigest()[:12]


def _item_view(item: Item, task: Task) -> Json:
    view: Json = {"id": item.id, "text": item.text, "context": [pair for pair in item.context.items() if pair[1]]}
    options = options_of(item.text) if isinstance(task, MultipleChoice) else None
    if options:
        choices = [{"value": letter, "words": words} for letter, words in options.items()]
        return view | {"text": item.text.rpartition("\n\n")[0], "choices": choices}
    if task.takes_one_choice and task.choices(item.text) != task.labels:
        view["choices"] = [{"value": label} for label in task.choices(item.text)]
    return view


def _answer_view(answer: Answer, task: Task) -> Json:
    return _item_view(answer.item, task) | {"is_answered": True, "label": answer.label, "note": answer.note}


def _turn_view(site: Site, turn: Turn) -> Json:
    view = _item_view(turn.item, site.task)
    purpose = turn.question.purpose if turn.question else "ahead"
    if site.ledger.state.suggests and purpose not in FOR_THE_EXPERT:
        by_llm = [answer for answer in site.ledger.by_asked_llms() if answer.item.id == turn.item.id]
        if not any(answer.question.is_for_the_expert for answer in by_llm):
            view["suggestion"] = next((answer.label for answer in reversed(by_llm) if answer.label), None)
    return view | {"skips_stay_empty": purpose == "certificate"}


def _progress(saver: AnswerSaver) -> Json:
    now = saver.now
    if now.waiting and now.waiting[0].is_a_check:
        first = now.waiting[0]
        asked = (answer.question for answer in now.answers)
        done = sum((question.round, question.ask) == (first.round, first.ask) for question in asked)
        return {"of": first.purpose, "done": done, "total": done + len(now.waiting)}
    return {"of": "rounds", "done": len(now.charged), "total": now.budget}


def _disagreements(saver: AnswerSaver) -> list[Json]:
    return [
        _item_view(next(iter(votes.values())).item, saver.site.task)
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
        _item_view(labels[doubt.id].item, saver.site.task)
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
    return [_answer_view(answer, saver.site.task) for answer in left if answer.label]
