"""An annotator of your own. The default method learns how far to trust it, as it does for an LLM."""

from collections.abc import Iterator

from imfl_pl.annotators import Annotator, Job
from imfl_pl.items import Answer
from imfl_pl.pool import Pool
from imfl_pl.tasks import Task


class Keywords(Annotator):
    """Gives the label whose words a text holds most often.

    Args:
        words: For each label, its words.
    """

    def __init__(self, words: dict[str, list[str]]) -> None:
        self.words = words

    def prepare(self, task: Task, pool: Pool, max_usd: float | None) -> None:
        self.words = {task.require(label, "`annotation.llm.words`"): words for label, words in self.words.items()}

    def answer(self, job: Job) -> Iterator[Answer]:
        for question in job.questions:
            text = question.item.text.lower()
            hits = {label: sum(map(text.count, words)) for label, words in self.words.items()}
            best = max(hits, key=hits.__getitem__)
            # With no label the question costs nothing, and another text is asked about in its place.
            yield Answer(question, best, "keywords") if hits[best] else Answer(question, None, "keywords", "no keyword")
