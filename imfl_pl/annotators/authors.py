"""Telling a run's LLMs apart, so that what is known about one is never taken to hold for another."""

import hashlib
import itertools
import json
from pathlib import Path

from imfl_pl.annotators.base import Annotator
from imfl_pl.annotators.llms.replay import ReplayAnnotator
from imfl_pl.items import Answer
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.tasks import Task


def record_llm(llm: Annotator, task: Task, ledger: Ledger) -> str:
    """Make it the run's present LLM. Returns its name."""
    name = name_of_llm(llm, task, ledger)
    with ledger.transaction():
        ledger.state.llm_signatures |= {name: _signature(llm, task)}
        ledger.state.llm = name
        ledger.state.llm_tasks |= {name: ledger.tasks.now}
        if isinstance(llm, ReplayAnnotator):
            ledger.state.recordings = sorted({*ledger.state.recordings, str(Path(llm.path).expanduser().resolve())})
    return name


def name_of_llm(llm: Annotator, task: Task, ledger: Ledger) -> str:
    """Give the name that it had before in this run, or else a new one. Nothing is written."""
    signature = _signature(llm, task)
    signatures = ledger.state.llm_signatures
    given = dict[str, list[Answer]]()
    for answer in ledger.by_asked_llms():
        given.setdefault(answer.author, []).append(answer)
    names = [*ledger.authors_of_requests(), *given]  # one whose replies are all still out has a name too

    def is_the_same(name: str) -> bool:
        answers = given.get(name)
        version = ledger.state.llm_tasks.get(name, answers[-1].task_version if answers else ledger.tasks.now)
        if llm.reads_prompts and ledger.tasks.changes_since(version).added:
            return False
        return signatures.get(name, signature) == signature and (not answers or llm.could_have_given(answers))

    same = (name for name in [ledger.llm_name(), *reversed(names)] if name and name in names and is_the_same(name))
    numbered = (f"{llm.title} ({number})" for number in itertools.count(2))
    taken = {*names, *ledger.column_authors()}
    return next(same, None) or next(one for one in itertools.chain([llm.title], numbered) if one not in taken)


def _signature(llm: Annotator, task: Task) -> str:
    described = [llm.signature, task.advice if llm.reads_prompts else ""]
    return hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()[:16]
