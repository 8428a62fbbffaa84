"""From the ledger's answers to what a student trains on."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from imfl_pl.items import Answer, Example, Item, Source
from imfl_pl.tasks import Task


class Targets:
    """Each label as it was given, all with the same weight. Subclass it to train on something else."""

    def examples(self, answers: Sequence[Answer], task: Task) -> list[Example]:
        """`answers` holds one labelled answer for each item."""
        return [
            Example(a.item, task.target(str(a.label)), weight, a.source, str(a.label))
            for a, weight in zip(answers, self.weights(answers), strict=True)
        ]

    def weights(self, answers: Sequence[Answer]) -> list[float]:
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

    most_repeats = 3
    least_certainty = 0.8

    def fuse(
        self, answers: Sequence[Answer], task: Task, verdicts: Mapping[str, np.ndarray], in_steps: bool
    ) -> list[Example]:
        """A student that trains `in_steps` can outgrow the judge, and would be held back by learning its doubts.

        It gets only those of the LLM's items that the judge is sure of, tag by tag, and the person's up to three times
        an epoch.
        """
        if in_steps:
            least = self.least_certainty
            kept = [a for a in answers if a.source == "human" or verdicts[a.item.id].max(-1).min() >= least]
            answers = kept or answers
        sizes, examples = Counter(answer.source for answer in answers), []
        repeats = min(self.most_repeats, math.ceil(sizes["llm"] / max(1, sizes["human"]))) if in_steps else 1
        for answer, weight in zip(answers, self.weights(answers), strict=True):
            example = _judged(answer.item, task, verdicts[answer.item.id], weight, answer.source)
            examples += [example] * (max(1, repeats) if answer.source == "human" else 1)
        return examples

    def unlabelled(self, items: Sequence[Item], task: Task, verdicts: Mapping[str, np.ndarray]) -> list[Example]:
        """Texts that nobody has labelled, for a shipped student while labels are few. Return [] to teach none."""
        return [_judged(item, task, verdicts[item.id], 1.0, "judge") for item in items]


def _judged(item: Item, task: Task, verdict: np.ndarray, weight: float, source: Source | Literal["judge"]) -> Example:
    return Example(item, task.soft_target(verdict), weight, source, task.label_of(verdict.argmax(-1).tolist()))
