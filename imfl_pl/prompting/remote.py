"""Prompting through the OpenAI SDK. Every reply is saved in the ledger, and no request is paid for twice."""

from collections.abc import Sequence

from imfl_pl.annotators import Job, OpenAIAnnotator
from imfl_pl.annotators.llms.openai.expected_cost import BYTES_A_TOKEN
from imfl_pl.items import NOT_A_COMPLETION, Item, Question, by_item, labels_by_item, transcript
from imfl_pl.prompting.base import Guess, OpenRun, Prompter, Query
from imfl_pl.sequences import take
from imfl_pl.tasks import Task


class RemotePrompter(Prompter):
    """Asks a server, which gives answers and no probabilities."""

    def __init__(self, llm: OpenAIAnnotator, data: OpenRun) -> None:
        self.llm = llm
        self.data = data
        self.title = llm.title

    def prepare(self, task: Task, max_usd: float | None) -> None:
        self.llm.prepare(task, self.data.dataset.pool, max_usd)

    def render(self, task: Task, query: Query) -> str:
        return transcript(self.llm.messages(task.annotator_prompt(*query), task))

    def fits(self, task: Task, query: Query, most_tokens: int | None) -> bool:
        """Go by an estimate of the length, since the server's tokenizer is not at hand."""
        return most_tokens is None or len(self.render(task, query).encode()) <= most_tokens * BYTES_A_TOKEN

    def guess(self, task: Task, queries: Sequence[Query]) -> list[Guess]:
        return list(map(Guess, self._labels(task, queries, None)))

    def sample(self, task: Task, queries: Sequence[Query], count: int, temperature: float) -> list[list[str | None]]:
        draws = [self._labels(task, queries, (number, temperature)) for number in range(count)]
        return [list(labels) for labels in zip(*draws, strict=True)]

    def _labels(self, task: Task, queries: Sequence[Query], sample: tuple[int, float] | None) -> list[str | None]:
        """Ask each distinct request once. Its question in the ledger has the request's digest for an item id."""
        ledger = self.data.ledger
        keys = [self.llm.request(task.annotator_prompt(*query), task, query[0].text, sample)[2] for query in queries]
        wanted = dict(zip(keys, queries, strict=True))
        asked = by_item(ledger.prompted())
        new = [
            Item(key, item.text)
            for key, (item, _) in wanted.items()
            if key not in asked or self._went_astray(asked[key])
        ]
        asked |= by_item(ledger.ask(new, "llm", 0, 0, "prompt"))
        examples = {key: shots for key, (_, shots) in wanted.items()}
        job = Job(take(asked, wanted), task, ledger, self.data.folder, examples, sample=sample)
        return take(labels_by_item(self.llm.answer(job)), keys)

    def _went_astray(self, question: Question) -> bool:
        """Say whether the last reply was no chat completion at all, so that it is worth asking again."""
        return [reply.fault for reply in self.data.ledger.replies(question)[-1:]] == [NOT_A_COMPLETION]
