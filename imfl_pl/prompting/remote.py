"""Prompting through the OpenAI SDK. Every reply is saved in the ledger, and no request is paid for twice."""

from collections.abc import Sequence

from imfl_pl.annotators import Job, OpenAIAnnotator
from imfl_pl.annotators.llms.openai.annotator import BYTES_A_TOKEN, transcript
from imfl_pl.items import NOT_A_COMPLETION, Item, Question
from imfl_pl.prompting.base import Guess, OpenRun, Prompter, Query
from imfl_pl.tasks import Task


class RemotePrompter(Prompter):
    def __init__(self, llm: OpenAIAnnotator, data: OpenRun) -> None:
        self.llm = llm
        self.data = data
        self.title = llm.title

    def prepare(self, task: Task, max_usd: float | None) -> None:
        self.llm.prepare(task, self.data.dataset.pool, max_usd)

    def render(self, task: Task, query: Query) -> str:
        return transcript(self.llm.messages(task.annotator_prompt(*query), task))

    def fits(self, task: Task, query: Query, most_tokens: int | None) -> bool:
        """By an estimate, since the server's tokenizer is not at hand."""
        return most_tokens is None or len(self.render(task, query).encode()) <= most_tokens * BYTES_A_TOKEN

    def guess(self, task: Task, queries: Sequence[Query]) -> list[Guess]:
        return list(map(Guess, self._labels(task, queries, None)))

    def sample(self, task: Task, queries: Sequence[Query], count: int, temperature: float) -> list[list[str | None]]:
        draws = [self._labels(task, queries, (number, temperature)) for number in range(count)]
        return [list(labels) for labels in zip(*draws, strict=True)]

    def _labels(self, task: Task, queries: Sequence[Query], sample: tuple[int, float] | None) -> list[str | None]:
        ledger = self.data.ledger
        keys = [self.llm.request(task.annotator_prompt(*query), task, query[0].text, sample)[2] for query in queries]
        wanted = dict(zip(keys, queries, strict=True))
        asked = {q.item.id: q for q in ledger.prompted()}
        new = [Item(key, wanted[key][0].text) for key in wanted if key not in asked or self._went_astray(asked[key])]
        asked |= {question.item.id: question for question in ledger.ask(new, "llm", 0, 0, "prompt")}
        examples = {key: shots for key, (_, shots) in wanted.items()}
        job = Job([asked[key] for key in wanted], task, ledger, self.data.folder, examples, sample=sample)
        labels = {answer.item.id: answer.label for answer in self.llm.answer(job)}
        return [labels[key] for key in keys]

    def _went_astray(self, question: Question) -> bool:
        return [reply.fault for reply in self.data.ledger.replies(question)[-1:]] == [NOT_A_COMPLETION]
