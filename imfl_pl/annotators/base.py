"""What an annotator is given, and what it answers."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from imfl_pl.errors import LLMStopped, Message, shown
from imfl_pl.items import Answer, Item, Prompt, Question
from imfl_pl.ledger.budget import first_ask_has_ended
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool import Pool
from imfl_pl.pool.text_limits import TextLimit
from imfl_pl.tasks import Task

MOST_UNUSABLE_IN_A_ROW = 12


def too_many_unusable(model: str, count: int, last: Answer, advice: str) -> LLMStopped:
    """Make the error that stops a run whose LLM has given `MOST_UNUSABLE_IN_A_ROW` unusable answers."""
    how = f"in a row (last: {last.note}; {shown(last.reply)})"
    return LLMStopped(
        Message(
            f"{model} gave no usable answer for {count} items {how}. {advice}",
            f"{model} gave no usable answer for {count} texts {how}. Try another model.",
        )
    )


@dataclass(frozen=True)
class Job:
    """Open questions of one round, and what is needed to put them. The mappings are by item id."""

    questions: Sequence[Question]
    task: Task
    ledger: Ledger
    folder: RunFolder
    examples: Mapping[str, Sequence[tuple[Item, str]]] = field(default_factory=dict)  # most similar first
    suggestions: Mapping[str, str] = field(default_factory=dict)
    sample: tuple[int, float] | None = None  # for one of several sampled answers: its number, and the temperature
    may_wait: bool = False  # whether the caller catches `Waiting`, so that an LLM may answer in a later command
    still_open: Callable[[], Sequence[Question]] | None = None  # for a person: the questions as the ledger has them now
    spent_elsewhere: Callable[[], float] = lambda: 0.0  # of the LLM's cap, by another process with its own ledger

    def prompt(self, question: Question) -> Prompt:
        """Make the prompt that an LLM is given for a question, with its examples."""
        return self.task.annotator_prompt(question.item, self.examples.get(question.item.id, ()))

    @functools.cached_property
    def parts(self) -> dict[str, str]:
        """List the parts of the label that the person gave each text earlier, where that has been split."""
        return {key: "; ".join(answer.parts) for key, answer in self.ledger.narrowing(self.questions).items()}

    def details(self, item: Item) -> list[str]:
        """List the lines that a person is shown under a text: its context, its `parts`, and the LLM's suggestion."""
        lines = [f"{column}: {value}" for column, value in item.context.items() if value]
        if item.id in self.parts:
            lines.append(f"By your earlier answer, one of: {self.parts[item.id]}")
        if item.id in self.suggestions:
            lines.append(f"The LLM suggests: {self.suggestions[item.id]}")
        return lines


def _ends_its_ask(answer: Answer, job: Job) -> bool:
    """Say whether the ask's other questions are no longer wanted. Only a run's first ask can end so."""
    question = answer.question
    if answer.was_waited_for or not (job.still_open and question.round == question.ask == 1):
        return False
    return first_ask_has_ended(job.ledger) and not job.still_open()


class Annotator(ABC):
    """A source of labels: a person, an LLM or a recording. A subclass needs only `answer`."""

    reads_prompts = False  # whether examples are worth retrieving for it
    is_a_person = False
    records_the_people = False  # once the run has begun, so that they can change while a job is under way
    host: str | None = None  # to which it sends the texts, if they leave this machine

    @property
    def title(self) -> str:
        """The name under which its answers are reported."""
        return type(self).__name__

    @property
    def settings_in_words(self) -> list[str]:
        """What a methods paragraph says of it beside its title, such as "temperature 0"."""
        return ["our own annotator"]

    @property
    def identity(self) -> object:
        """The settings that its answers depend on. While they stay the same, a pilot keeps the answers that it has."""
        return {key: value for key, value in vars(self).items() if isinstance(value, str | int | float | None)}

    @property
    def signature(self) -> object:
        """What a run tells its LLMs apart by. With another signature, trust in it is learnt afresh."""
        kind = type(self)
        identity: Any = self.identity
        if kind.identity is Annotator.identity:  # which holds counters too
            arguments = inspect.signature(kind).parameters
            identity = {key: value for key, value in identity.items() if key in arguments}
        return [kind.__qualname__, identity]

    def could_have_given(self, answers: Sequence[Answer]) -> bool:
        """Say whether these saved answers may be its own. One with no `title` of its own signs as it likes."""
        return self.title in (type(self).__name__, answers[-1].annotator)

    def text_limit(self) -> TextLimit | None:
        """Say how much of a long text it is given, if not all. It loads no weights."""
        return None

    def release(self) -> None:  # noqa: B027
        """Let go of a loaded model."""

    def prepare(self, task: Task, pool: Pool, max_usd: float | None) -> None:  # noqa: B027
        """Raise `InputError` for whatever can be found wrong before a model loads or money is spent."""

    @abstractmethod
    def answer(self, job: Job) -> Iterator[Answer]:
        """Yield the answers that there are so far. Each is saved before the next is asked for."""

    def save_answers(self, job: Job) -> None:
        """Add each answer to the ledger as soon as `answer` yields it."""
        answers = self.answer(job)
        try:
            for answer in answers:
                is_known = answer.label is None or job.task.match(answer.label, answer.item.text) == answer.label
                if not (is_known or job.ledger.tasks.parts_of(answer.label)):  # a sheet may be older than a split
                    raise ValueError(f"{type(self).__name__} answered {answer.label!r}, which is not a label.")
                job.ledger.add_answer(answer)
                if _ends_its_ask(answer, job):
                    break
        finally:
            if isinstance(answers, Generator):
                answers.close()  # lets requests in flight finish while the ledger is open

    def look_back(self, job: Job) -> None:  # noqa: B027
        """Save what the person has changed since it was last read. The job has every question that they were asked."""

    def waiting_on(self, job: Job) -> str:
        """Say where the unanswered questions wait: a path or a URL."""
        return type(self).__name__

    def how_to_answer(self, job: Job) -> str:
        """Say what the person should do about the unanswered questions."""
        return "Run the same command again to collect the answers."
