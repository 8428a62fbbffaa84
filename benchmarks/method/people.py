"""A simulated person who makes mistakes."""

import random
from collections.abc import Iterator
from dataclasses import replace

from imfl_pl.annotators import GoldLabels, Job
from imfl_pl.items import Answer


class WrongOneInTen(GoldLabels):
    """Gives another label, by chance, for a tenth of the texts: the same ones for every method."""

    def answer(self, job: Job) -> Iterator[Answer]:
        for answer in super().answer(job):
            rng = random.Random(answer.question.item.id)
            others = [label for label in job.task.labels if label != answer.label]
            yield replace(answer, label=rng.choice(others)) if rng.random() < 0.1 else answer
