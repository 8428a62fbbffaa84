"""Simulated people who make mistakes."""

import random
from collections.abc import Iterator
from dataclasses import replace

from imfl_pl.annotators import GoldLabels, Job
from imfl_pl.items import Answer


class WrongOneInTen(GoldLabels):
    """Gives another label, by chance, for a tenth of the texts: the same ones for every method."""

    def answer(self, job: Job) -> Iterator[Answer]:
        for answer in super().answer(job):
            rng = random.Random(answer.item.id + (answer.question.person or ""))
            yield _wrong(answer, job, rng) if rng.random() < 0.1 else answer


class PoorColleague(GoldLabels):
    """The second person is wrong four times in ten, and the first never. Unnamed, each has half of the picked texts."""

    def answer(self, job: Job) -> Iterator[Answer]:
        for answer in super().answer(job):
            rng, question = random.Random(answer.item.id), answer.question
            is_theirs = rng.random() < 0.5 and question.purpose == "train"
            is_theirs = question.person == "second" if question.person else is_theirs
            yield _wrong(answer, job, rng) if is_theirs and rng.random() < 0.4 else answer


def _wrong(answer: Answer, job: Job, rng: random.Random) -> Answer:
    return replace(answer, label=rng.choice([label for label in job.task.labels if label != answer.label]))
