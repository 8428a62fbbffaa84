"""Telling a run's LLMs apart, so that what is known about one is never taken to hold for another."""

import hashlib
import json
from pathlib import Path

from imfl_pl.annotators.base import Annotator
from imfl_pl.annotators.llms.replay import ReplayAnnotator
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.sequences import grouped
from imfl_pl.tasks import Task


def record_llm(llm: Annotator, task: Task, ledger: Ledger) -> str:
    """Make `llm` the run's present LLM, and return its name."""
    name = name_of_llm(llm, task, ledger)
    state = ledger.state
    with ledger.transaction():
        state.llm_signatures |= {name: _signature(llm, task.advice)}
        state.llm = name
        state.llm_tasks |= {name: ledger.tasks.now}
        if isinstance(llm, ReplayAnnotator) and llm.is_a_file:
            state.recordings = sorted({*state.recordings, str(Path(llm.path).expanduser().resolve())})
    return name


def name_of_llm(llm: Annotator, task: Task, ledger: Ledger) -> str:
    """Give the name that it had before in this run, or else a new one. Nothing is written."""
    tasks = ledger.tasks
    given = grouped(ledger.by_asked_llms(), lambda answer: answer.author)
    # A text that two files share may have another recorded answer in each.
    for_inputs = {question.id for question in ledger.asked_for_inputs()}
    names = [*ledger.authors_of_requests(), *given]  # one whose replies are all still out has a name too

    def is_the_same(name: str) -> bool:
        answers = given.get(name)
        version = ledger.state.llm_tasks.get(name, answers[-1].task_version if answers else tasks.now)
        if llm.reads_prompts and tasks.changes_since(version).added:
            return False
        advice = task.advice
        if tasks.is_only_reworded_since(version) and advice == tasks.versions[-1].advice:
            advice = tasks.versions[version].advice
        signature = _signature(llm, advice)
        has_its_signature = ledger.state.llm_signatures.get(name, signature) == signature
        of_the_pool = [answer for answer in answers or [] if answer.question.id not in for_inputs]
        return has_its_signature and (not answers or llm.could_have_given(of_the_pool or answers))

    for earlier in [ledger.llm_name(), *reversed(names)]:
        if earlier and earlier in names and is_the_same(earlier):
            return earlier
    taken = names + ledger.column_authors()
    name = llm.title
    number = 1
    while name in taken:
        number += 1
        name = f"{llm.title} ({number})"
    return name


def _signature(llm: Annotator, advice: str) -> str:
    described = [llm.signature, advice if llm.reads_prompts else ""]
    return hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()[:16]
