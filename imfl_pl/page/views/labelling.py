"""The Label view: a person's next text, and saving their answer.

Before someone has answered a text, nothing here gives them another person's answer to it.
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from imfl_pl.errors import InputError
from imfl_pl.items import FOR_THE_EXPERT
from imfl_pl.page.answer_saver import AnswerSaver, Outcome
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import Site
from imfl_pl.page.turns import Turn
from imfl_pl.page.views.llm import llm_state
from imfl_pl.page.views.task import task_version
from imfl_pl.page.views.texts import answer_view, item_view, split_view
from imfl_pl.tasks import Task


def state(site: Site, person: str, fields: Fields) -> Json:
    with site.lock, site.ledger.snapshot():
        return state_view(site, person, is_labelling="labelling" in fields)


def save(site: Site, person: str, fields: Fields) -> Json:
    """Save an answer. It is on the disk before the reply, which holds the next text."""
    kind = field(fields, "kind", str)
    key = field(fields, "id", str)
    label = field(fields, "label", str | None)
    note = (field(fields, "note", str | None) or "").strip()
    actions: dict[str, Callable[[AnswerSaver], Outcome]] = {
        "answer": lambda saver: saver.answer(key, label, note),
        "found": lambda saver: saver.answer(key, field(fields, "label", str), note, is_found=True),
        "change": lambda saver: saver.change(key, label, note, field(fields, "was", str | None)),
        "revisit": lambda saver: saver.revisit(key, label, note, field(fields, "answers", str)),
        "undo": lambda saver: saver.undo(key),
    }
    if kind not in actions:
        raise InputError("There is no such kind of answer. Reload the page.")
    with site.lock:
        site.sheets.read_changes()  # so that what was filled in before this answer is saved before it
        with site.ledger.transaction():
            outcome = actions[kind](AnswerSaver(site, person))
        return {
            "outcome": outcome,
            "state": state(site, person, {"labelling": 1} if kind in ("answer", "undo") else {}),
        }


def state_view(site: Site, person: str, is_labelling: bool) -> Json:
    """Describe a person's screen. One who `is_labelling` gets a text, which is then theirs for a while."""
    news = site.news
    job = site.worker.job
    is_expert = person == site.ledger.state.people.expert
    view: Json = {"run": site.folder.path.resolve().name, "person": person, "is_expert": is_expert}
    view |= {"job": job and job.kind, "doing": news.doing, "error": news.error if is_expert else ""}
    view["has_stopped"] = bool(news.error)  # which is all that a colleague is told
    view["about_sheets"] = site.sheets.lines if is_expert else []
    if not site.has_begun:
        return view | {"needs_setup": site.config.questions is not None, "messages": list(news.messages)}
    saver = AnswerSaver(site, person)
    now = saver.now
    last = saver.last_given()
    turn = site.turns.next_for(person, now, site.pool) if is_labelling else None
    others = now.waiting_by_person()
    others.update(name for name, theirs in site.turns.of_others(person, now).items() if not theirs.question)
    return view | {
        "task": task_version(site),
        "llm": llm_state(site) if is_expert else None,
        "turn": turn and _turn_view(site, turn),
        "last": last and answer_view(saver.mine[last.item.id], site.task) | {"can_undo": saver.can_undo(last)},
        "progress": _progress(saver),
        "rounds_are_over": not now.rounds,
        "more_will_come": now.all_room > 0,
        "waiting_for": {name: count for name, count in others.items() if name != person},
    }


def _turn_view(site: Site, turn: Turn) -> Json:
    view = item_view(turn.item, site.task)
    purpose = turn.question.purpose if turn.question else "ahead"
    if site.ledger.state.suggests and purpose not in FOR_THE_EXPERT:
        by_llm = [answer for answer in site.ledger.by_asked_llms() if answer.item.id == turn.item.id]
        if not any(answer.question.is_for_the_expert for answer in by_llm):
            view["suggestion"] = next((answer.label for answer in reversed(by_llm) if answer.label), None)
    if turn.question:
        for earlier in site.ledger.narrowing([turn.question]).values():
            view["split"] = split_view(earlier, site.ledger)
    return view | {"skips_stay_empty": purpose == "certificate"}


def _progress(saver: AnswerSaver) -> Json:
    """Count the answers to the rounds, or to a check's present batch."""
    now = saver.now
    job = saver.site.worker.job
    batch = {"of": "certificate", "done": 0, "total": 0}
    if now.waiting and now.waiting[0].is_a_check:
        first = now.waiting[0]
        asked = (answer.question for answer in now.answers)
        done = sum((question.round, question.ask) == (first.round, first.ask) for question in asked)
        batch = {"of": first.purpose, "done": done, "total": done + len(now.waiting)}
    if job and job.kind == "certify" and saver.person == now.people.expert:
        return batch | _of_the_certificate(saver, job.options)
    if batch["of"] == "evaluation":
        return batch
    return {"of": "rounds", "done": len(now.charged), "total": now.budget}


def _of_the_certificate(saver: AnswerSaver, options: Json) -> Json:
    """Name the goal and the file, and count the expert's answers to that file's checks under today's task."""
    ledger = saver.ledger
    number = saver.site.news.file_number
    labels = {answer.question: answer.label for answer in saver.now.answers if answer.purpose == "certificate"}
    checks = [] if number is None else ledger.asking_for_the_truth(ledger.asked_for_file(number, labels))
    view = {"of": "certificate", "file": Path(options.get("input", "")).name, "answered": len(checks)}
    if "recall" not in options:
        return view | {"goal": "accuracy" if "accuracy" in options else "shares"}
    (wanted,) = options["recall"]
    given = Counter(labels[question] for question in checks)
    found = sum(count for label, count in given.items() if label and _has(saver.site.task, label, wanted))
    return view | {"goal": "recall", "label": wanted, "found": found}


def _has(task: Task, answer: str, label: str) -> bool:
    """Say whether an answer gives a label or a tag. Either may have left the task since."""
    return label in task.labels and task.match(answer) == answer and bool(task.target(answer)[task.labels.index(label)])


ROUTES = Routes(for_everyone={"GET state": state, "POST save": save})
