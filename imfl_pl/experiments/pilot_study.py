"""The small study before a budget is spent: LLM annotators on a few labelled items, with and without examples."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from pathlib import Path

from imfl_pl.annotators import Annotator, Job, OpenAIAnnotator
from imfl_pl.annotators.examples import Retrieval, Shot, choose_examples
from imfl_pl.console import say
from imfl_pl.errors import InputError, RunStopped
from imfl_pl.experiments.pilot_items import LEAST_ITEMS, how_to_get_random_labels, pilot_items
from imfl_pl.experiments.pilot_report import Pilot, Trial
from imfl_pl.experiments.setup import Setup
from imfl_pl.items import Item
from imfl_pl.ledger.cap import PILOT, keep_cap, pilot_limit
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool import Pool

_NEIGHBOURS = 5

Examples = Mapping[str, Sequence[Shot]]


def pilot(
    setups: Mapping[str, Setup], run_dir: str | Path, items: int = 100, seed: int = 0, reworded: bool = False
) -> Pilot:
    """Have each annotator label the same items, showing it none, random ones or the nearest of the others.

    Replies are kept in `run_dir`/pilot and never bought twice. The first setup gives the data and the spending cap.

    Args:
        setups: By name; each one's `annotation.llm` is tried, with its own wording of the task.
        run_dir: The folder of the run that the pilot is for. It need not have begun.
        items: How many labelled items to use, at most.
        seed: For the draw of the items and of the random examples.
        reworded: Confirms that a changed instruction asks the same question as the run's labels answer.
    """
    if items < LEAST_ITEMS:
        raise InputError(f"--items is {items}. Set it to {LEAST_ITEMS} or more; about 100 tell annotators apart.")
    first = next(iter(setups.values()))
    folder = RunFolder(Path(run_dir, PILOT))
    with first.looking(RunFolder(run_dir), seed, reworded) as run_ledger:
        limit = pilot_limit(run_ledger, first.budget.max_usd, folder)
        chosen = pilot_items(first.data.run, first.annotation, items, seed)
        how_to_get_random = how_to_get_random_labels(first.data.run)
    shots = chosen.shots
    asked = [item for item, _ in shots]
    task = first.data.task
    for name, setup in setups.items():
        if setup.annotation.llm is None:
            raise InputError(f"{name} has no `annotation.llm`. Set it to the annotator to try.")
        if setup.data.sources != first.data.sources or setup.data.task.labels != task.labels:
            raise InputError(
                f"{name} has other data or labels than {next(iter(setups))}. Give those once, with --config."
            )
        if isinstance(setup.annotation.llm, OpenAIAnnotator):
            setup.annotation.llm.go_without_batches("pilot")
        setup.annotation.llm.prepare(setup.data.task, Pool(asked), limit)
    nearest = choose_examples(asked, shots, _NEIGHBOURS, "similar", first.data.embedder, seed)
    votes = [task.commonest([label for _, label in nearest[item.id]]) for item in asked]
    study = Pilot(task, [label for _, label in shots], votes, chosen.origin, are_random=chosen.are_random)
    with folder.working() as ledger:
        keep_cap(ledger, first.budget.max_usd)
        for name, setup in setups.items():
            try:
                for kind, examples in _ways_to_prompt(setup, first, shots, seed).items():
                    say(f"{name}, examples: {kind}")
                    job = Job([], setup.data.task, ledger, folder, examples)
                    study.trials.append(_trial(name, kind, setup, asked, job))
            except RunStopped as cause:  # the other annotators can still be tried
                study.stopped[name] = str(cause)
            if setup.annotation.llm:
                setup.annotation.llm.release()
        study.paid_usd = ledger.spending().usd
        study.write(folder.path)
    if not chosen.are_random:
        say(f"Intervals and a verdict need random texts. {how_to_get_random}")
    return study


def _ways_to_prompt(setup: Setup, first: Setup, shots: Sequence[Shot], seed: int) -> dict[str, Examples]:
    llm = setup.annotation.llm
    count = setup.annotation.examples
    items = [item for item, _ in shots]
    if not (llm and llm.reads_prompts):
        return {"recorded": {}}
    ways: tuple[Retrieval, ...] = ("random", "similar") if count else ()
    return {"none": {}, **{way: choose_examples(items, shots, count, way, first.data.embedder, seed) for way in ways}}


def _trial(name: str, kind: str, setup: Setup, items: Sequence[Item], job: Job) -> Trial:
    llm = setup.annotation.llm
    ledger = job.ledger
    assert llm is not None
    number = _number_of(_fingerprint(llm, items, job), ledger)
    if not any(question.round == number for question in ledger.questions()):
        ledger.ask(items, "llm", number, 1, "train")
    questions = ledger.unanswered(number, "llm")
    if questions:
        if isinstance(llm, OpenAIAnnotator):
            llm.bought = ledger.replies_by_digest()
        llm.save_answers(replace(job, questions=questions))
    answers = {a.item.id: a.label for a in ledger.answers() if a.question.round == number}
    spent = ledger.spending(number)
    usd = setup.cost_alone(spent.input_tokens, spent.output_tokens, spent.usd)
    return Trial(name, kind, [answers.get(item.id) for item in items], usd)


def _fingerprint(llm: Annotator, items: Sequence[Item], job: Job) -> str:
    prompts = [astuple(job.task.annotator_prompt(item, job.examples.get(item.id, ()))) for item in items]
    described = [type(llm).__qualname__, llm.identity, [item.id for item in items], prompts]
    return hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()


def _number_of(fingerprint: str, ledger: Ledger) -> int:
    """The ledger keeps each distinct trial as a round."""
    ledger.state.trials = trials = list(dict.fromkeys([*ledger.state.trials, fingerprint]))
    return trials.index(fingerprint) + 1
