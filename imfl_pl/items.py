"""The plain records that the parts hand to each other."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

Source = Literal["human", "llm"]
SOURCES: tuple[Source, ...] = ("human", "llm")

Purpose = Literal[
    "train",
    "warm_start",
    "holdout",
    "audit",
    "study",
    "suggestion",
    "initial",
    "correction",
    "review",
    "prompt",
    "evaluation",
    "certificate",
    "overlap",
    "ahead",
    "found",
    "revisit",
    "bulk",
    "column",
    "prediction",
]
BUDGETED: tuple[Purpose, ...] = ("train", "warm_start", "holdout", "audit", "study", "overlap", "ahead")
SECOND_LOOKS: tuple[Purpose, ...] = ("correction", "review", "revisit", "bulk")  # with a label of the text in view
CHECKS: tuple[Purpose, ...] = ("evaluation", "certificate")  # asked after the rounds, and on top of their budget
HELD_OUT: tuple[Purpose, ...] = ("holdout", "audit", "evaluation")  # never trained on, or shown to anyone as an example
FOR_THE_EXPERT = (*HELD_OUT, *CHECKS)  # what measures the result
LIVE = ("page", "terminal")  # the places, as an answer's `via`, that always show today's task
NO_TEXT = -1  # the key of an empty cell
_IN_CONTEXT = "c"  # in the place of the first letter of a content id
NOT_A_COMPLETION = "not a chat completion"  # the fault of a reply that was billed, and holds no message


@dataclass(frozen=True)
class Item:
    """A text to label. It never carries a gold label. `context` is for the person's eyes only."""

    id: str
    text: str
    context: Mapping[str, str] = field(default_factory=dict, compare=False)


class Sourced:
    """A record that comes from a person or from an LLM."""

    @property
    def is_human(self: Any) -> bool:
        return self.source == "human"

    @property
    def is_llm(self: Any) -> bool:
        return self.source == "llm"


@dataclass(frozen=True)
class Question(Sourced):
    """An item put to an annotator, in the `ask`-th ask of a round. Ask 0 holds answers that nobody was asked for."""

    id: int
    item: Item
    source: Source
    round: int
    ask: int
    purpose: Purpose
    chance: float | None = None  # of having been drawn, where it was drawn at random
    shown: str | None = None  # the label that the person corrected or reviewed, or that was suggested in bulk
    person: str | None = None  # whom it is for, where several people label

    @property
    def is_budgeted(self) -> bool:
        """Say whether the rounds' budget pays for a question of this purpose."""
        return self.purpose in BUDGETED

    @property
    def is_a_check(self) -> bool:
        """Say whether an evaluation or a certificate asks it, after the rounds and on top of their budget."""
        return self.purpose in CHECKS

    @property
    def is_held_out(self) -> bool:
        """Say whether its answer is kept from training, so that it can measure the student or the LLM."""
        return self.purpose in HELD_OUT

    @property
    def is_a_second_look(self) -> bool:
        """Say whether the text already had a label, which the person was shown."""
        return self.purpose in SECOND_LOOKS

    @property
    def is_for_the_expert(self) -> bool:
        """Say whether only the expert may answer it, where several people label."""
        return self.purpose in FOR_THE_EXPERT

    @property
    def occasion(self) -> str:
        """Name the round or the check that asks it, as the start of a sentence."""
        return f"The {self.purpose}" if self.is_a_check else f"Round {self.round}"

    @property
    def gives_a_label(self) -> bool:
        """Say whether its answer can be the item's label, and is not only evidence for the judge or the person."""
        return self.is_human or self.purpose not in ("suggestion", "certificate")


@dataclass(frozen=True)
class Answer(Sourced):
    """What came of a question.

    With no `label` the question is closed and not charged: the person skipped it, or `note` says why the LLM's reply
    was unusable. `undo` takes the last answer back and opens the question again.
    """

    question: Question
    label: str | None
    annotator: str
    note: str = ""
    prompt: str = ""
    reply: str = ""
    undo: bool = False
    probabilities: Mapping[str, float] | None = field(default=None, compare=False)  # the annotator's, by label or tag
    author: str = ""  # the ledger's name for the annotator, which tells apart two LLMs that go by one name
    via: str = ""  # where a person's answer, or a recorded one, was read from
    task_version: int = field(default=0, compare=False)  # under which it was given. The ledger fills it in
    had_seen_a_label: bool = field(default=False, compare=False)  # of another's, earlier. The ledger fills it in
    is_as_shown: bool = field(default=False, compare=False)  # when it was given. A merge since does not make it so
    # Those of its label, if that has since been split. Such an answer comes only from `Ledger.with_split`.
    parts: tuple[str, ...] = field(default=(), compare=False)

    @property
    def item(self) -> Item:
        return self.question.item

    @property
    def source(self) -> Source:
        return self.question.source

    @property
    def purpose(self) -> Purpose:
        return self.question.purpose

    @property
    def is_a_copy(self) -> bool:
        """Say whether a random draw came upon a labelled text and recorded its label again, which is no new answer."""
        return self.question.is_held_out and not self.question.ask

    @property
    def is_in_bulk(self) -> bool:
        """Say whether it was given among a screenful of texts that had one suggestion."""
        return self.question.purpose == "bulk"

    @property
    def is_left_as_suggested(self) -> bool:
        """Say whether it was only confirmed in bulk. The person may hardly have read the text."""
        return self.is_in_bulk and self.is_as_shown

    @property
    def was_sought_out(self) -> bool:
        """Say whether its text was chosen to finish the file, in bulk or for a certificate, and not to learn from."""
        return self.question.purpose in ("bulk", "certificate")

    @property
    def is_a_note(self) -> bool:
        """Say whether it only adds a note to a label that the text had."""
        return self.question.purpose == "correction" and self.is_as_shown

    @property
    def is_from_a_column(self) -> bool:
        """Say whether it was read from `data.llm_columns`. Then no LLM was asked, and it changes when the file does."""
        return self.question.purpose == "column"

    @property
    def was_waited_for(self) -> bool:
        """Say whether it was collected from a sheet or a server, where each further question means another command."""
        return self.via not in ("", *LIVE)


@dataclass(frozen=True)
class Reply:
    """A paid reply as it arrived. `fault` is the server's own reason not to trust it: a refusal, or a cut."""

    text: str
    fault: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    tokens: str = ""  # those of its answer with their probabilities, as JSON, if the server gave any


@dataclass
class Example(Sourced):
    """What a student trains on. `target` holds a probability for each of the task's labels or tags."""

    item: Item
    target: tuple[float, ...]
    weight: float
    source: Source | Literal["judge"]  # the last for a text that nobody has labelled
    label: str = ""  # the likeliest; for free text, all that there is

    @property
    def text(self) -> str:
        """The text to learn from."""
        return self.item.text

    @property
    def label_index(self) -> int:
        """The place of the likeliest label among the task's labels."""
        return self.target.index(max(self.target))


Record = TypeVar("Record", Question, Answer, Example)


@dataclass(frozen=True)
class Prompt:
    """A request to a language model, before any model's format is put around it.

    `prefix` is the instruction, which many prompts share. `examples` are (text, answer) pairs. `body` is the item's
    text, the only part that may be cut, and `ending` follows it whole. `answers` are the continuations to score.
    `shared` says that other prompts have the same examples, which are then run once for them all.
    """

    prefix: str
    body: str
    answers: tuple[str, ...] = ()
    examples: tuple[tuple[str, str], ...] = ()
    ending: str = ""
    shared: bool = False


def transcript(messages: list[dict[str, str]]) -> str:
    """Write a chat's messages as one text, in which the ledger keeps a prompt."""
    return "\n".join(f"[{message['role']}] {message['content']}" for message in messages)


def spellings_of_id(row_id: str) -> list[str]:
    """List the ways in which a file may spell an id. pandas writes 7 as 7.0 in a column that has a gap."""
    whole, point, zeros = row_id.partition(".")
    if not (whole.isdecimal() and set(zeros) <= {"0"}):
        return [row_id] if row_id else []
    return [row_id, whole if point else f"{whole}.0"]


def content_id(text: str) -> str:
    """Give a text an id that spacing does not change. Its first letter stops a spreadsheet reading a number."""
    canonical = unicodedata.normalize("NFC", " ".join(text.split()))
    return "t" + hashlib.sha256(canonical.encode()).hexdigest()[:15]


def id_key(item_id: str) -> int:
    """Hash an id to a number that fits a signed 64 bits."""
    return int.from_bytes(hashlib.blake2b(item_id.encode(errors="replace"), digest_size=8).digest()) >> 1


def text_key(text: str) -> int:
    """Give a text's content id as a number."""
    return key_of_content(content_id(text)) if text else NO_TEXT


def key_of_content(content: str) -> int:
    return int(content[1:], 16)


def content_of_key(key: int) -> str:
    return f"t{key:015x}"


def id_with_context(item: Item) -> str:
    """Make the id of a row that has none of its own, and whose text alone does not tell it from another."""
    return content_id(f"{item.text} {json.dumps(dict(item.context), sort_keys=True)}")


def id_in_context(item: Item) -> str:
    """Make the id of an input's item, whose answer holds for its text only beside this context."""
    return _IN_CONTEXT + id_with_context(item)[1:]


def is_bound_to_its_context(item: Item) -> bool:
    """Say whether an item has its `id_in_context`. Then only that finds it, and not its text."""
    return item.id.startswith(_IN_CONTEXT) and item.id == id_in_context(item)


def key_by_text(item: Item) -> int:
    """Give the key by which an item is found in a file that does not tell it by its id."""
    return NO_TEXT if is_bound_to_its_context(item) else text_key(item.text)


def item_ids(records: Iterable[Question | Answer | Example]) -> set[str]:
    """Give the ids of the items that some questions, answers or examples are about."""
    return {record.item.id for record in records}


def by_item(records: Iterable[Record]) -> dict[str, Record]:
    """Index some questions, answers or examples by their item's id. Of several about one item, the last is kept."""
    return {record.item.id: record for record in records}


def labels_by_item(answers: Iterable[Answer]) -> dict[str, str | None]:
    """Give the label of the last of these answers to each item, by its id."""
    return {answer.item.id: answer.label for answer in answers}
