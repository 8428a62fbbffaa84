"""From the ledger's answers to what a student trains on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from imfl_pl.items import Answer, Example, Item, Source
from imfl_pl.tasks import Task


class Targets:
    """Each label as it was given, all with the same weight. Subclass it to train on something else."""

    def examples(self, answers: Sequence[Answer], task: Task) -> list[Example]:
        """Make an example of each of the `answers`, which are one labelled answer for each item."""
        return [
            Example(answer.item, task.target(str(answer.label)), weight, answer.source, str(answer.label))
            for answer, weight in zip(answers, self.weights(answers), strict=True)
        ]

    def weights(self, answers: Sequence[Answer]) -> list[float]:
        """Give each answer's weight in the loss."""
        return [1.0] * len(answers)


class TwoMeans(Targets):
    """The paper's loss: the mean over human labels plus the mean over LLM labels.

    An example weighs n / n_f, where n_f is the size of its source's group, so that batches average to that sum.
    """

    def weights(self, answers: Sequence[Answer]) -> list[float]:
        sizes = Counter(answer.source for answer in answers)
        return [len(answers) / sizes[answer.source] for answer in answers]


class Fused(Targets):
    """The judge's verdict on each item, from its text and every answer. With no person's, the LLM's stand."""

    def fuse(self, answers: Sequence[Answer], task: Task, verdicts: Mapping[str, np.ndarray]) -> list[Example]:
        """Give an example for each of the `answers`. The `verdicts` are by item id."""
        return [
            _judged(answer.item, task, verdicts[answer.item.id], weight, answer.source)
            for answer, weight in zip(answers, self.weights(answers), strict=True)
        ]

    def unlabelled(self, items: Sequence[Item], task: Task, verdicts: Mapping[str, np.ndarray]) -> list[Example]:
        """Make examples of unlabelled texts, for a shipped student while labels are few. Return [] to teach none."""
        return [_judged(item, task, verdicts[item.id], 1.0, "judge") for item in items]


def mixed(example: Example, label: str, share: float, task: Task) -> Example:
    """Give the `example` with this `share` of its target moved to the `label`."""
    target = (1 - share) * np.array(example.target) + share * np.array(task.target(label))
    choices = task.decision_logits(target[None] - 0.5, [example.text])[0].argmax(-1)
    return replace(example, target=tuple(target.tolist()), label=task.label_of(choices.tolist()))


def _judged(item: Item, task: Task, verdict: np.ndarray, weight: float, source: Source | Literal["judge"]) -> Example:
    return Example(item, task.soft_target(verdict), weight, source, task.label_of(verdict.argmax(-1).tolist()))
