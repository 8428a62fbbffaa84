"""From the ledger's answers to what a student trains on."""

from collections import Counter
from collections.abc import Sequence

from imfl_pl.items import Answer, Example
from imfl_pl.tasks import Task


class Targets:
    """Each label as it was given, all with the same weight. Subclass it to train on something else."""

    def examples(self, answers: Sequence[Answer], task: Task) -> list[Example]:
        """`answers` holds one labelled answer for each item."""
        return [
            Example(a.question.item, task.target(str(a.label)), weight, a.question.source, str(a.label))
            for a, weight in zip(answers, self.weights(answers), strict=True)
        ]

    def weights(self, answers: Sequence[Answer]) -> list[float]:
        return [1.0] * len(answers)


class TwoMeans(Targets):
    """The paper's loss: the mean over human labels plus the mean over LLM labels.

    An example weighs n / n_f, where n_f is the size of its source's group, so that batches average to that sum.
    """

    def weights(self, answers: Sequence[Answer]) -> list[float]:
        sizes = Counter(answer.question.source for answer in answers)
        return [len(answers) / sizes[answer.question.source] for answer in answers]
