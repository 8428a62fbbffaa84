"""The small study before a budget is spent: LLM annotators on a few labelled items, with and without examples."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from imfl_pl.annotators import Annotator, Job, OpenAIAnnotator
from imfl_pl.annotators.examples import Shot, choose_examples
from imfl_pl.console import say
from imfl_pl.errors import InputError, RunStopped
from imfl_pl.experiments.pilot_items import LEAST_ITEMS, how_to_get_random_labels, pilot_items
from imfl_pl.experiments.pilot_report import Labels, Pilot, Trial
from imfl_pl.experiments.setup import Setup
from imfl_pl.items import Answer, Item, by_item
from imfl_pl.ledger.cap import PILOT, keep_cap, pilot_limit
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.payments import Spending
from imfl_pl.pool import Pool

_NEIGHBOURS = 5
_RETRIEVED = ("random", "similar")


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
    first_name, first = next(iter(setups.items()))
    data = first.data
    folder = RunFolder(Path(run_dir, PILOT))
    with first.looking(RunFolder(run_dir), seed, reworded) as run_ledger:
        limit = pilot_limit(run_ledger, first.budget.max_usd, folder)
        chosen = pilot_items(data.run, first.annotation, items, seed)
        how_to_get_random = how_to_get_random_labels(data.run)
    asked = [item for item, _ in chosen.shots]
    llms = {}
    for name, setup in setups.items():
        llm = setup.annotation.llm
        if llm is None:
            raise InputError(f"{name} has no `annotation.llm`. Set it to the annotator to try.")
        if setup.data.sources != data.sources or setup.data.task.labels != data.task.labels:
            raise InputError(f"{name} has other data or labels than {first_name}. Give those once, with --config.")
        if isinstance(llm, OpenAIAnnotator):
            llm.go_without_batches("pilot")
        llm.prepare(setup.data.task, Pool(asked), limit)
        llms[name] = llm

    def examples(count: int, kind: Any) -> Mapping[str, Sequence[Shot]]:
        return choose_examples(asked, chosen.shots, count, kind, data.embedder, seed) if kind in _RETRIEVED else {}

    nearest = examples(_NEIGHBOURS, "similar")
    votes = {key: data.task.commonest([label for _, label in shots]) for key, shots in nearest.items()}
    study = Pilot(data.task, {item.id: label for item, label in chosen.shots}, votes, chosen.origin, chosen.are_random)
    with folder.working() as ledger:
        keep_cap(ledger, first.budget.max_usd)
        for name, llm in llms.items():
            setup = setups[name]
            count = setup.annotation.examples
            try:
                for kind in _kinds_of_examples(llm, count):
                    say(f"{name}, examples: {kind}")
                    labels, spent = _trial(llm, asked, Job([], setup.data.task, ledger, folder, examples(count, kind)))
                    usd = setup.cost_alone(spent.input_tokens, spent.output_tokens, spent.usd)
                    study.trials.append(Trial(name, kind, labels, usd))
            except RunStopped as cause:  # the other annotators can still be tried
                study.stopped[name] = str(cause)
            llm.release()
        study.paid_usd = ledger.spending().usd
        study.write(folder.path)
    if not chosen.are_random:
        say(f"Intervals and a verdict need random texts. {how_to_get_random}")
    return study


def _kinds_of_examples(llm: Annotator, count: int) -> list[str]:
    if not llm.reads_prompts:
        return ["recorded"]
    return ["none", *_RETRIEVED] if count else ["none"]


def _trial(llm: Annotator, items: Sequence[Item], job: Job) -> tuple[Labels, Spending]:
    """Get the usable labels and their cost."""
    answers, spending = answers_in_trial(llm, items, job)
    labels = {item.id: answers[item.id].label for item in items if item.id in answers}
    return {key: label for key, label in labels.items() if label}, spending


def answers_in_trial(llm: Annotator, items: Sequence[Item], job: Job) -> tuple[dict[str, Answer], Spending]:
    """Get the answers by item id, and their cost. The ledger keeps each distinct trial as a round."""
    ledger = job.ledger
    fingerprint = _fingerprint(llm, items, job)
    trials = list(dict.fromkeys([*ledger.state.trials, fingerprint]))
    ledger.state.trials = trials
    number = trials.index(fingerprint) + 1
    if not ledger.questions_in(number):
        ledger.ask(items, "llm", number, 1, "train")
    questions = ledger.unanswered(number, "llm")
    if questions:
        if isinstance(llm, OpenAIAnnotator):
            llm.bought = {**llm.bought, **ledger.replies_by_digest()}
        llm.save_answers(replace(job, questions=questions))
    return by_item(answer for answer in ledger.answers() if answer.question.round == number), ledger.spending(number)


def _fingerprint(llm: Annotator, items: Sequence[Item], job: Job) -> str:
    prompts = [astuple(job.task.annotator_prompt(item, job.examples.get(item.id, ()))) for item in items]
    described = [type(llm).__qualname__, llm.identity, [item.id for item in items], prompts]
    return hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()
