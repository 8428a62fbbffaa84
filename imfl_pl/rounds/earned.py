"""For tasks with no judge: how far the LLM has earned a place in the first stage, and the texts that show it.

The person's texts are picked as if there were no LLM, and none is spent on an audit. So an LLM that has earned
nothing leaves the student exactly as it would be without one.
"""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from imfl_pl.console import remark
from imfl_pl.errors import Message
from imfl_pl.items import Answer, Example, Item, by_item
from imfl_pl.pool.pool import LabelledSet, draw
from imfl_pl.rounds.ask import Ask
from imfl_pl.rounds.labels import given_labels, labelled_set, not_volunteered
from imfl_pl.rounds.run import Run
from imfl_pl.selection.base import among, without
from imfl_pl.sequences import take
from imfl_pl.stats.intervals import share_interval
from imfl_pl.students.prediction import Predict
from imfl_pl.targets import Targets
from imfl_pl.tasks import Task

_TEXTS_COMPARED = 40
_MOST_OF_QUOTA = 0.6  # of the LLM's, that goes to the person's texts
_TOO_FEW_TO_CHECK = 10  # labels of the person's
_LEVEL = 0.95
_MOST_PASSES = 3  # over the person's texts, in an epoch


class Earned(Targets):
    """The default for `MultipleChoice` and `FreeText`. The person's labels are learnt as they were given."""

    def stages(self, run: Run, answers: Sequence[Answer]) -> tuple[list[Example], list[Example]]:
        """Give the first stage, which has the LLMs' labels that are trusted at all, and the person's as the second."""
        by_llms = [answer for answer in answers if answer.is_llm]
        trusts = {author: _trust_in(run, author) for author in dict.fromkeys(answer.author for answer in by_llms)}
        first = [_doubted(run.task, answer, trusts[answer.author]) for answer in by_llms if trusts[answer.author]]
        theirs = self.examples(_by_the_person(answers), run.task)
        if not (first and theirs):
            return [], first + theirs
        return first, theirs * min(_MOST_PASSES, math.ceil(len(first) / len(theirs)))


def _trust_in(run: Run, author: str) -> float:
    """Say how far an LLM is trusted, from 0 for guessing to 1. Where it is not at all, tell the user why.

    It earns trust by being clearly better than guessing, and better than the student on the newest texts.
    """

    def none_since(reason: str) -> float:
        words = f"The student is not trained on the labels of {author}, since {reason}."
        remark(
            Message(words, f"The model is not trained on the labels of {author}, which have not shown that they help.")
        )
        return 0.0

    ledger = run.ledger
    task = run.task
    by_person = _by_the_person(ledger.trainable())
    if not by_person or max(len(by_person), ledger.state.budget.human) < _TOO_FEW_TO_CHECK:
        return 1.0  # there is next to nothing else to learn from
    said = given_labels(ledger.by_llm(author))
    both = not_volunteered((answer for answer in by_person if answer.item.id in said), ledger.histories())
    if not both:
        return none_since("it has answered none of the person's texts, and so is unchecked")

    truths = given_labels(both)
    credits = {key: task.credit(said[key], truth) for key, truth in truths.items()}
    accuracy = fmean(credits.values())
    chance = _by_guessing(task, labelled_set(both), take(said, truths))
    if share_interval(list(credits.values()), _LEVEL)[0] <= chance:
        return none_since(
            f"it scores {accuracy:.0%} on {len(both):,} of the person's texts, "
            f"which is not clearly above the {chance:.0%} of guessing"
        )

    foretold = ledger.state.foretold
    newest = [key for key in truths if key in foretold][-_TEXTS_COMPARED:]
    if newest:
        llm = fmean(take(credits, newest))
        student = fmean(task.credit(foretold[key]["label"], truths[key]) for key in newest)
        if llm <= student:
            return none_since(
                f"it scores {llm:.0%} on {len(newest):,} of the person's newest texts, "
                f"where the student scored {student:.0%} before it had seen them"
            )
    return (accuracy - chance) / (1 - chance)


def _by_the_person(answers: Sequence[Answer]) -> list[Answer]:
    """Give the person's answers in the order asked, which does not depend on what an LLM was asked before."""
    return sorted((answer for answer in answers if answer.is_human), key=lambda answer: answer.question.id)


def _by_guessing(task: Task, truths: LabelledSet, said: list[str]) -> float:
    """Give the best score of three ways to guess: with the commonest label, with another text's, or at random."""
    commonest = task.commonest(truths.labels)
    scores = [
        fmean(task.credit(commonest, label) for label in truths.labels),
        fmean(map(task.credit, said[1:] + said[:1], truths.labels)),
    ]
    if task.labels and task.takes_one_choice:
        scores.append(fmean(1 / len(task.choices(item.text)) for item in truths.items))
    return max(scores)


def _doubted(task: Task, answer: Answer, trust: float) -> Example:
    """Make an example that counts only as far as the LLM is trusted.

    A choice shares its target with the other options. A written answer has no others, and so weighs less.
    """
    label = str(answer.label)
    target = task.target(label)
    if not (task.labels and task.takes_one_choice):
        return Example(answer.item, target, trust, "llm", label)
    options = task.choices(answer.item.text)
    softened = trust * np.array(target) + (1 - trust) * np.isin(task.labels, options) / len(options)
    return Example(answer.item, tuple(softened.tolist()), 1.0, "llm", label)


def prepare_comparison(ask: Ask, picked: list[int], predict: Predict) -> None:
    """Have the student and the LLM answer some of the texts that were `picked` for the person.

    The LLM gets earlier ones too while it has answered few, and none of the other picked ones.
    """
    run = ask.run
    shuffled = among(ask.free["human"], picked)  # so that any first part of them stands for them all
    compared = run.pool.take(shuffled[:_TEXTS_COMPARED])
    _record_predictions(run, compared, predict)

    answered = ask.ledger.answered_by_the_llm()
    labels = by_item(ask.ledger.human_trainable())
    theirs = labels.keys() - ask.newly_held_out
    new = [item for item in compared if item.id not in answered]
    lacking = max(0, _TEXTS_COMPARED - len(theirs & answered) - len(new))
    earlier = [labels[key].item for key in draw(theirs - answered, lacking, run.seed)]
    ask.add_for_llm("train", (new + earlier)[: int(_MOST_OF_QUOTA * ask.llm_left)])
    ask.free["llm"] = without(ask.free["llm"], picked)


def _record_predictions(run: Run, items: Sequence[Item], predict: Predict) -> None:
    """Record the student's answers, if it has been trained, before it can learn the person's."""
    fit = run.ledger.last_fit()
    if fit is None:
        return
    predictions = dict(zip(items, predict(items), strict=True))
    run.ledger.state.foretold |= {
        item.id: {"label": prediction.label, "checkpoint": fit.checkpoint} for item, prediction in predictions.items()
    }
    if run.task.labels:  # by which its confidence is calibrated, and it is weighed against the LLM
        run.evidence.record_opinions(items, lambda new: take(predictions, new))
