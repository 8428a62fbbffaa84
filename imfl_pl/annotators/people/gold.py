"""A simulated person."""

from collections.abc import Iterator, Mapping

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.items import Answer


class GoldLabels(Annotator):
    """A simulated person, who answers from `data.label_column` and skips the rows where it is empty or split."""

    def __init__(self) -> None:
        self.gold: Mapping[str, str] = {}

    def answer(self, job: Job) -> Iterator[Answer]:
        for question in job.questions:
            label = self.gold.get(question.item.id)
            yield Answer(question, None if job.ledger.tasks.parts_of(label) else label, "simulated")
