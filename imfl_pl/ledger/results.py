"""What the ledger keeps of each result, with what the result rests on. `freshness.py` says whether that still holds."""

from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from imfl_pl.ledger.stamps import Stamp


class Share(TypedDict):
    """A label's share of a file's rows, with its interval."""

    value: float
    low: float
    high: float


class Scope(TypedDict):
    """The pool, as far as a figure about it depends on it."""

    texts: int
    ids: int  # a hash of them
    labels: list[str]  # empty where they differ from text to text
    rows: NotRequired[int]  # a hash of all the rows, repeats too, in any order. Formats up to 6 lack it


@dataclass(frozen=True)
class Basis:
    """The state of the run at the moment when a result was made."""

    fits: int  # how many there had been
    last_answer: int
    task: int  # its version
    expert: str
    scope: Scope | None  # None for a result that is not about the pool
    file: Stamp | None = None  # that it was measured on, or written to
    is_sound: bool = True  # false if an earlier release made it in a way that gives untrue figures


@dataclass(frozen=True)
class SavedInput:
    """A file that is certified beside the pool, as it was last read."""

    name: str = ""
    file: Stamp | None = None  # None for a table in memory
    asks: list[tuple[int, int]] = field(default_factory=list)  # the round and number of each that was for it


@dataclass(frozen=True)
class CertifiedInput:
    """The file that a certificate read in the place of the pool."""

    number: int  # under which its checks are kept
    name: str
    file: Stamp | None


@dataclass(frozen=True)
class Certified:
    """A certificate, and the file that it is about."""

    basis: Basis
    output: str  # as the user named it
    statement: str
    missed_goal: str = ""  # what was asked for, in words, if less was proved
    confidence: float = 0.9
    shares: dict[str, Share] = field(default_factory=dict)  # of the rows, by label. Formats up to 6 lack them
    caveats: list[str] = field(default_factory=list)  # in plain words
    by: str = ""  # the column whose values are the groups of the next two
    shares_by: dict[str, dict[str, Share]] = field(default_factory=dict)  # of a group's rows, by group and label
    rows_by: dict[str, int] = field(default_factory=dict)  # by group, the largest first
    methods: str = ""  # the paragraph
    input: CertifiedInput | None = None  # None for the pool

    def shares_its_output(self, other: "Certified") -> bool:
        return bool(self.basis.file and other.basis.file and self.basis.file.path == other.basis.file.path)


@dataclass(frozen=True)
class Download:
    """A file that was made for the page."""

    basis: Basis
    finding: str  # of the evaluation that stood then, which a model's card quotes


@dataclass(frozen=True)
class Evaluated:
    """An evaluation, whose lists have an entry for each marked text. Of a file's texts, only hashes are kept."""

    basis: Basis
    finding: str  # the accuracy, in words
    confidences: list[float]
    right: list[bool]
    rows: list[int]  # that each entry stands for
    marks: list[str] = field(default_factory=list)  # a hash of each text with its true label
    look: int = 1  # how many sizes of this sample had been looked at, with this one
    ids: list[str] = field(default_factory=list)  # these four are kept only of a sample of the pool
    truths: list[str] = field(default_factory=list)  # the expert's labels
    given: list[str] = field(default_factory=list)  # the student's, or its stand-in's
    probabilities: str = ""  # theirs, packed, to weigh an LLM's answers with
    skipped: list[float] = field(default_factory=list)  # the confidences for the drawn rows that were skipped
    page: Stamp | None = None
    words: str = ""  # of a file's texts, hashed and packed, to tell other files that are unlike it
    is_of_leftovers: bool = False  # whether the texts are those of the pool that picking passed over
    warnings: list[str] = field(default_factory=list)  # reasons why the figures may be too high
    plain_warnings: list[str] = field(default_factory=list)  # the same in plain words. Formats up to 6 lack them
    notes: list[str] = field(default_factory=list)
    by_label: list[list[str]] = field(default_factory=list)  # its name, precision, recall and texts, in words

    @property
    def is_of_the_pool(self) -> bool:
        return bool(self.ids)
