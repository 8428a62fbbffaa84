"""For tasks with no judge: how far the LLM has earned a place in the first stage, and the texts that show it.

The person's texts are picked as if there were no LLM, and none is spent on an audit. So an LLM that has earned
nothing leaves the student exactly as it would be without one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from imfl_pl.console import remark
from imfl_pl.items import Answer, Example
from imfl_pl.ledger.provenance import provenance
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.ask import Ask, QuestionGroup
from imfl_pl.rounds.run import Run
from imfl_pl.selection.base import without
from imfl_pl.stats.intervals import share_interval
from imfl_pl.students.prediction import Predict
from imfl_pl.targets import Targets
from imfl_pl.tasks import Task

_TEXTS_COMPARED = 40
_MOST_OF_QUOTA = 0.6  # of the LLM's, that goes to the person's texts
_TOO_FEW_TO_CHECK = 10  # labels of the person's
_LEVEL = 0.95
_MOST_PASSES = 3  # over the person's texts, in an epoch


@dataclass(frozen=True)
class Trust:
    """The `share` runs from 0, for guessing, to 1. `why_none` says why it is 0."""

    share: float
    why_none: str = ""


class Earned(Targets):
    """The default for `MultipleChoice` and `FreeText`. The person's labels are learnt as they were given."""

    def stages(self, run: Run, answers: Sequence[Answer]) -> tuple[list[Example], list[Example]]:
        """Give the first stage, which has the LLMs' labels that are trusted at all, and the person's as the second."""
        by_llms = [answer for answer in answers if answer.is_llm]
        trusts = {author: trust_in(run, author) for author in dict.fromkeys(answer.author for answer in by_llms)}
        for author, trust in trusts.items():
            if not trust.share:
                remark(f"The student is not trained on the labels of {author}, since {trust.why_none}.")
        trusted = [answer for answer in by_llms if trusts[answer.author].share]
        first = [_doubted(run.task, answer, trusts[answer.author].share) for answer in trusted]
        theirs = self.examples(_by_the_person(answers), run.task)
        if not (first and theirs):
            return [], first + theirs
        return first, theirs * min(_MOST_PASSES, math.ceil(len(first) / len(theirs)))


def trust_in(run: Run, author: str) -> Trust:
    """An LLM earns trust by being clearly better than guessing, and better than the student on the newest texts."""
    ledger = run.ledger
    task = run.task
    by_person = _by_the_person(ledger.trainable())
    if not by_person or max(len(by_person), ledger.state.budget.human) < _TOO_FEW_TO_CHECK:
        return Trust(1.0)  # there is next to nothing else to learn from
    said = {a.item.id: a.label for a in ledger.answers() if a.is_llm and a.author == author and a.label}
    histories = ledger.histories()
    # Corrections are all disagreements, and would make any LLM look bad.
    both = [a for a in by_person if a.item.id in said and provenance(histories[a.item.id]).kind != "volunteered"]
    if not both:
        return Trust(0.0, "it has answered none of the person's texts, and so is unchecked")
    credits = {answer.item.id: task.credit(said[answer.item.id], str(answer.label)) for answer in both}
    accuracy = fmean(credits.values())
    chance = _by_guessing(task, both, [said[answer.item.id] for answer in both])
    if share_interval(list(credits.values()), _LEVEL)[0] <= chance:
        found = f"it scores {accuracy:.0%} on {len(both):,} of the person's texts"
        return Trust(0.0, f"{found}, which is not clearly above the {chance:.0%} of guessing")
    foretold = ledger.state.foretold
    newest = [answer for answer in both if answer.item.id in foretold][-_TEXTS_COMPARED:]
    if newest:
        llm = fmean(credits[answer.item.id] for answer in newest)
        student = fmean(task.credit(foretold[answer.item.id]["label"], str(answer.label)) for answer in newest)
        if llm <= student:
            found = f"it scores {llm:.0%} on {len(newest):,} of the person's newest texts"
            return Trust(0.0, f"{found}, where the student scored {student:.0%} before it had seen them")
    return Trust((accuracy - chance) / (1 - chance))


def _by_the_person(answers: Sequence[Answer]) -> list[Answer]:
    """Give theirs in the order asked, which does not depend on what an LLM was asked before."""
    return sorted((answer for answer in answers if answer.is_human), key=lambda answer: answer.question.id)


def _by_guessing(task: Task, truths: Sequence[Answer], said: Sequence[str]) -> float:
    """Give the best score of three ways to guess: at random, with the commonest label, or with another text's."""
    labels = [str(answer.label) for answer in truths]
    commonest = task.commonest(labels)
    scores = [fmean(task.credit(commonest, label) for label in labels)]
    scores.append(fmean(map(task.credit, [*said[1:], said[0]], labels)))
    if task.labels and task.takes_one_choice:
        scores.append(fmean(1 / len(task.choices(answer.item.text)) for answer in truths))
    return max(scores)


def _doubted(task: Task, answer: Answer, trust: float) -> Example:
    """A choice shares its target with the other options. A written answer has no others, and so weighs less."""
    label = str(answer.label)
    target = task.target(label)
    if not (task.labels and task.takes_one_choice):
        return Example(answer.item, target, trust, "llm", label)
    options = task.choices(answer.item.text)
    spread = [(1 - trust) * (name in options) / len(options) for name in task.labels]
    softened = tuple(trust * own + other for own, other in zip(target, spread, strict=True))
    return Example(answer.item, softened, 1.0, "llm", label)


def foretell(ask: Ask, predict: Predict) -> None:
    """Record the trained student's answers to some of the texts that the person is about to get."""
    ledger = ask.run.ledger
    fit = ledger.last_fit()
    if fit is None:
        return
    items = ask.run.pool.take(_picked_for_the_person(ask)[:_TEXTS_COMPARED])
    foretold = ledger.state.foretold
    predictions = dict(zip(items, predict(items), strict=True))
    for item, prediction in predictions.items():
        foretold[item.id] = {"label": prediction.label, "checkpoint": fit.checkpoint}
    ledger.state.foretold = foretold
    if ask.run.task.labels:  # by which its confidence is calibrated, and it is weighed against the LLM
        ask.run.evidence.record_opinions(items, lambda new: [predictions[item] for item in new])


def share_with_the_llm(ask: Ask) -> None:
    """Have the LLM answer some of the person's new texts, and earlier ones too while it has answered few."""
    run = ask.run
    answered = run.ledger.answered_by_the_llm()
    kept = (answer for answer in run.ledger.trainable() if answer.item.id not in ask.relabelled_ids)
    theirs = {answer.item.id: answer.item for answer in kept if answer.is_human}
    picked = _picked_for_the_person(ask)
    new = [item for item in run.pool.take(picked[:_TEXTS_COMPARED]) if item.id not in answered]
    lacking = max(0, _TEXTS_COMPARED - len(theirs.keys() & answered) - len(new))
    earlier = [theirs[key] for key in draw(theirs.keys() - answered, lacking, run.seed)]
    shared = [*new, *earlier][: int(_MOST_OF_QUOTA * ask.left["llm"])]
    ask.batches.append(
        QuestionGroup("llm", "train", [], items=shared)
    )  # an initial label's text need not be in the pool
    ask.left["llm"] -= len(shared)
    ask.free["llm"] = without(ask.free["llm"], picked)


def _picked_for_the_person(ask: Ask) -> list[int]:
    """They come in the pool's random order, so that any first part of them stands for them all."""
    picked = {i for one in ask.batches if (one.source, one.purpose) == ("human", "train") for i in one.indices}
    return [index for index in ask.free["human"].tolist() if index in picked]
