"""The Task view: the question, the guidelines and the labels, and the expert's edits of them."""

import hashlib
from collections import Counter
from dataclasses import replace
from typing import Any

import msgspec

from imfl_pl.errors import InputError, counted, listed, shown
from imfl_pl.ledger.budget import TEXTS_FOR_A_NEW_LLM, open_round
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.page.asking_first import ask_first, costs_for_certificates, costs_of_training
from imfl_pl.page.handlers import Fields, Json, Routes, field
from imfl_pl.page.site import Site
from imfl_pl.page.views.llm import cost_of_asking
from imfl_pl.page.worker import WorkerJob
from imfl_pl.pool import continuity
from imfl_pl.project.llm_settings import PAUSED
from imfl_pl.project.task_edit import TaskEdit
from imfl_pl.tasks import Task
from imfl_pl.tasks.base import build_task
from imfl_pl.tasks.names import NamedTask


def task(site: Site, person: str, fields: Fields) -> Json:
    """Give the task as the people answer it."""
    with site.lock:
        return _view(site.task)


def task_to_edit(site: Site, person: str, fields: Fields) -> Json:
    """Give the task as the config has it, so that no edit of that file is overwritten."""
    with site.lock, site.ledger.snapshot():
        task = _configured(site)
        return _view(task) | {
            "has_names": isinstance(task, NamedTask),
            "texts": _texts_by_label(task, site.ledger),
            "in_use": sorted(_in_use(task, site.ledger)),
        }


def edit_task(site: Site, person: str, fields: Fields) -> Json:
    """Check an edit, ask about what it undoes, and then save it in the config and in the run."""
    try:
        edit = msgspec.convert(fields, TaskEdit)
    except msgspec.ValidationError:
        raise InputError("That is no task. Reload the page.") from None
    is_reworded = fields.get("is_reworded") is True
    with site.lock:
        ledger = site.ledger
        before = _configured(site)
        if field(fields, "version", str) != _version(before.settings):
            raise InputError("The task has been changed elsewhere since this form was opened. Discard your changes.")
        changes = edit.changes_to(before, _in_use(before, ledger))
        edited = _with_arguments(before.settings, changes)
        recorded = ledger.state.task["init_args"]
        changes |= {name: value for name, value in edited.settings["init_args"].items() if value != recorded.get(name)}
        if not changes:
            return {"where": ""}
        if not edited.has_tags:  # a tag that is dropped comes off its texts
            continuity.check_task(edited, ledger, reworded=True)
        news = continuity.history_with(edited, ledger, is_reworded).changes_since(ledger.tasks.now)
        is_only_wording = not (news.outdates_answers or news.renamed) and edited.labels == site.task.labels
        costs = [*_costs_of_wording(site, edited), *_costs_of_merging(edit), *_costs_of_dropping(edit, before, ledger)]
        costs += _costs_of_splitting(news.split, before, ledger)
        if not is_only_wording:
            costs += _costs_of_meaning(site, news.outdates_answers)
        if news.added or (edited.advice != site.task.advice and (news.has_new_guidelines or not is_reworded)):
            costs += _costs_for_the_llm(site)
        ask_first(fields, costs, "Save the changes")

        where = site.config.change({f"data.task.{name}": value for name, value in changes.items()})
        continuity.record_task(edited, ledger, is_reworded)  # so that it is answered from now on
        site.start(replace(site.worker.job or WorkerJob("open")) if is_only_wording else WorkerJob("fit"))
        return {"where": where}


def task_version(site: Site) -> str:
    return _version(site.ledger.state.task)


def _version(settings: object) -> str:
    return hashlib.sha256(msgspec.json.encode(settings)).hexdigest()[:12]


def _view(task: Task) -> Json:
    return {
        "version": _version(task.settings),
        "instruction": task.instruction,
        "guidelines": task.guidelines,
        "form": task.form,
        "choices": [{"value": label, "meaning": task.meanings.get(label, "")} for label in task.labels],
        "final_marker": getattr(task, "final_marker", ""),
        "shares_labels": task.shares_labels,
    }


def _configured(site: Site) -> Task:
    """Build the task that the next job will have."""
    settings: dict[str, Any] = site.task.settings | {"init_args": {}}
    try:
        return _with_arguments(settings, site.config.current().section("data.task"))
    except (TypeError, AttributeError) as error:
        raise InputError(f"`data.task` in the config cannot be read ({error}). Mend it there.") from None


def _with_arguments(settings: dict[str, Any], arguments: dict[str, Any]) -> Task:
    return build_task(settings | {"init_args": settings["init_args"] | arguments})


def _in_use(task: Task, ledger: Ledger) -> set[str]:
    """Give the labels that cannot just be dropped: a class that is in use, and whatever the user's files may have."""
    number = open_round(ledger) or ledger.closed_rounds()
    if not task.has_tags and ledger.unanswered(number, "llm") and ledger.state.llm:
        return set(task.labels)  # since its replies on their way may have any
    answers = ledger.answers_for("initial") if task.has_tags else ledger.with_split().usable()
    names = {name for answer in answers for name in answer.parts or task.names_in(str(answer.label))}
    if ledger.state.columns["label"] or ledger.state.llm_columns:  # whose other rows may have any label from the start
        names |= set(ledger.tasks.labels) - {addition.label for addition in ledger.tasks.additions()}
    return set(filter(None, map(task.match, names))).intersection(task.labels)


def _texts_by_label(task: Task, ledger: Ledger) -> Counter[str]:
    names = (name for answer in ledger.labels().values() for name in task.names_in(str(answer.label)))
    return Counter(filter(None, map(task.match, names)))


def _costs_of_wording(site: Site, edited: Task) -> list[str]:
    if edited.instruction == site.task.instruction or not site.ledger.usable_by_people():
        return []
    return ["The answers so far will count as answers to the new question. If it asks something else, start anew."]


def _costs_of_merging(edit: TaskEdit) -> list[str]:
    became = edit.became
    wholes = ([old for old in dict.fromkeys(label.was) if len(became[old]) == 1] for label in edit.labels)
    merged = (names for names in wholes if len(names) > 1)
    return [f"The texts of {listed(names)} become one label, and cannot be told apart again." for names in merged]


def _costs_of_splitting(split: dict[str, list[str]], before: Task, ledger: Ledger) -> list[str]:
    texts = _texts_by_label(before, ledger)
    return [
        f"{shown(label)} is split into {listed(parts)}. That leaves {counted(texts[label], 'text')} with no label "
        "until a part is chosen. The old answers are kept, and narrow the choice."
        for label, parts in split.items()
        if texts[label]
    ]


def _costs_of_dropping(edit: TaskEdit, before: Task, ledger: Ledger) -> list[str]:
    kept = {old for label in edit.labels for old in label.was}
    dropped = [tag for tag in _texts_by_label(before, ledger) if tag in before.labels and tag not in kept]
    if not (before.has_tags and dropped):
        return []
    return [f"Every text loses {listed(dropped)}. A tag cannot be added back."]


def _costs_for_the_llm(site: Site) -> list[str]:
    """Warn that an LLM which answers all the texts is measured anew under a new task, in one more round."""
    ledger = site.ledger
    if not (ledger.state.llm_answers_all and ledger.spent("llm")) or site.config.get(PAUSED):
        return []
    texts = TEXTS_FOR_A_NEW_LLM + len(ledger.drawn_ids(["audit"]))
    return [f"{cost_of_asking(ledger, texts)} That shows how well it follows the new task."]


def _costs_of_meaning(site: Site, outdates_answers: bool) -> list[str]:
    costs = costs_of_training(site) + costs_for_certificates(site, is_a_new_task=True)
    if costs and outdates_answers:
        costs.append("Your answers so far are still learnt from, but a new check asks about those texts again.")
    return costs


ROUTES = Routes(
    for_everyone={"GET task": task}, for_the_expert={"GET task_to_edit": task_to_edit, "POST task": edit_task}
)
