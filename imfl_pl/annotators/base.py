"""What an annotator is given, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from imfl_pl.items import Answer, Item, Prompt, Question
from imfl_pl.ledger import Ledger
from imfl_pl.pool import Pool
from imfl_pl.run_folder import RunFolder
from imfl_pl.tasks import Classification


@dataclass(frozen=True)
class Job:
    """Open questions of one round, and what is needed to put them. The mappings are by item id."""

    questions: Sequence[Question]
    task: Classification
    ledger: Ledger
    folder: RunFolder
    examples: Mapping[str, Sequence[tuple[Item, str]]] = field(default_factory=dict)  # most similar first
    suggestions: Mapping[str, str] = field(default_factory=dict)

    def prompt(self, question: Question) -> Prompt:
        return self.task.annotator_prompt(question.item, self.examples.get(question.item.id, ()))


class Annotator(ABC):
    reads_prompts = False  # whether examples are worth retrieving for it

    def prepare(self, task: Classification, pool: Pool, max_usd: float | None) -> None:  # noqa: B027
        """Raise `InputError` for whatever can be found wrong before a model loads or money is spent."""

    @abstractmethod
    def answer(self, job: Job) -> Iterator[Answer]:
        """Yield the answers that there are so far. Each is saved before the next is asked for."""

    def waiting_on(self, job: Job) -> str:
        """Where the unanswered questions wait: a path or a URL."""
        return type(self).__name__

    def how_to_answer(self, job: Job) -> str:
        """What the person should do about them."""
        return "Run the same command again to collect the answers."
