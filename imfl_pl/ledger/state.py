"""Every value that a ledger keeps by key, with its type. The newest row of a key counts."""

import copy
from dataclasses import asdict, dataclass, is_dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, NotRequired, TypedDict, TypeVar

import msgspec

from imfl_pl.items import Source
from imfl_pl.ledger import upgrade
from imfl_pl.ledger.keyed_values import KeyedValues
from imfl_pl.ledger.people import LoneLabeller, People
from imfl_pl.ledger.report import Finding, Report
from imfl_pl.ledger.results import Download, SavedInput, Scope
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.ledger.task_history import TaskHistory, TaskVersion
from imfl_pl.tables.table import FileFormat

if TYPE_CHECKING:
    from imfl_pl.tasks import Task

State = Literal["running", "waiting", "stopped", "done"]
Schedule = Literal["halving", "equal"]
Reason = Literal["cap", "useless_llm"]
Quota = dict[Source, int]
Value = TypeVar("Value")


@dataclass(frozen=True)
class Budget:
    """The labels that a run may buy, and how they are spread over its rounds."""

    human: int
    llm: int
    rounds: int
    holdout: int
    schedule: Schedule

    @property
    def labels(self) -> Quota:
        return {"human": self.human, "llm": self.llm}


class Cap(TypedDict):
    """The most that a run may cost, as the user last named it."""

    usd: float | None  # None once it has been taken away


class CutShort(TypedDict):
    """Why an LLM that was to answer all the texts has not."""

    reason: Reason
    cap: float | None  # that was reached
    texts: int  # that were left
    last_answer: NotRequired[int]  # at that time. Format 6 lacks it


class SavedCeiling(TypedDict):
    """Where a run with no cap stops."""

    usd: float
    basis: str  # the budget and the LLM that it was worked out for


class Columns(TypedDict):
    """The columns of the pool's file that hold the texts and the gold labels."""

    text: list[str]
    label: str | None


class LLMColumn(TypedDict):
    """A column of `data.llm_columns`: the `author` of its answers, and the fields of its `CellFormat`."""

    author: str
    holds_numbers: bool
    in_percent: bool
    probability_of: str | None


class Split(TypedDict):
    """The texts that were taken out of the pool as a test set."""

    fraction: float | None
    texts: list[str]  # content ids


class Picking(TypedDict):
    """What a run of `imfl select` was told to pick, and who labels the picks."""

    method: str
    count: int
    labeller: Source


class FusedLabels(TypedDict):
    """The labels that the judge gave the last fit to train on."""

    last_answer: int
    by_item: dict[str, tuple[str, float]]  # the label that was trained on, and its probability


class Opinions(TypedDict):
    """What the students thought of texts before they learnt their labels."""

    fit: int  # how many fits there had been
    labels: list[str]
    by_item: dict[str, list[list[float]]]  # (decisions, alternatives)


class EarlierPrediction(TypedDict):
    """What a student said of a text before the person labelled it."""

    label: str
    checkpoint: str  # that student's


class Watched(TypedDict):
    """What a round's student said of the texts that every round's student labels."""

    labels: dict[str, str]  # the student's, by item id
    kappa: float | None  # with the round before


@dataclass
class Key(Generic[Value]):
    """An attribute that is read from, and written to, its owner's ledger.

    Args:
        default: The value until one is saved.
        record: The type that is made of the saved JSON, where that is not to be given as it is.
        key: Its key in the ledger, where that is not the attribute's name.
    """

    default: Value
    record: Any = Any
    key: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = self.key or name

    def __get__(self, owner: "_Keys", kind: type | None = None) -> Value:
        saved = owner.ledger.get(self.key + owner.suffix)
        return copy.deepcopy(self.default) if saved is None else msgspec.convert(saved, self.record)

    def __set__(self, owner: "_Keys", value: Value) -> None:
        owner.ledger.set(self.key + owner.suffix, _as_json(value))


def _as_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_json, value))
    return asdict(value) if is_dataclass(value) else value  # type: ignore[arg-type]


@dataclass(slots=True)  # so that a misspelt name is an error, and not a value that is never saved
class _Keys:
    ledger: "TypedValues"
    suffix: str = ""


class RunState(_Keys):
    """The `settings` table: what the user set, what was read, and where the run stands."""

    __slots__ = ()

    task: Key[dict[str, Any]] = Key({})  # its `settings`
    task_versions: Key[list[dict[str, Any]]] = Key([])  # which `Ledger.tasks` reads
    student: Key[list[Any] | None] = Key(None)  # the identity of the present one
    recipes: Key[dict[str, dict[str, Any]] | None] = Key(None)  # by an encoder's own name, how it reads
    llm: Key[str | None] = Key(None)  # the `author` of the present LLM's answers
    llm_signatures: Key[dict[str, str]] = Key({}, key="llms")  # by author
    llm_settings: Key[dict[str, list[str]]] = Key({})  # by author, in words, each with which it has answered
    llm_tasks: Key[dict[str, int]] = Key({})  # by author, the version of the task that it was last asked
    llm_columns: Key[dict[str, LLMColumn]] = Key({})  # by the column's name
    llm_ranking: Key[list[str]] = Key([])  # the authors of several LLMs and columns, the best first
    _people = Key(People(), People, key="people")
    lone_labeller: Key[LoneLabeller | None] = Key(None, LoneLabeller)
    expert_programs: Key[list[str]] = Key([])  # the titles of the annotators that have stood in for a person
    strategies: Key[list[str]] = Key([])  # the selectors that have picked the people's texts, other than at random
    suggests = Key(False)  # whether the people are shown the LLM's answers

    budget = Key(Budget(0, 0, 0, 0, "equal"), Budget)  # 0 rounds until it is set
    quotas: Key[list[Quota]] = Key([])
    llm_answers_all: Key[bool | None] = Key(None)  # whether `budget.llm` is all. None if it never was
    llm_again: Key[str | None] = Key(None)
    llm_cut_short: Key[CutShort | None] = Key(None)
    stop_when: Key[list[Finding]] = Key([])
    began_with_eeq: Key[bool | None] = Key(None)
    llm_must_earn = Key(False)  # where there is no judge. A run begun by an earlier release trusts it
    foretold: Key[dict[str, EarlierPrediction]] = Key({})  # by item id. It is here so that stand-ins get it too
    # Where the run stands, with what it waits on, or why it stopped.
    progress: Key[tuple[State, str | None]] = Key(("stopped", None), tuple, key="state")

    home: Key[str | None] = Key(None)  # the run folder's path when the files were last read
    source_paths: Key[list[str]] = Key([], key="sources")
    recordings: Key[list[str]] = Key([])  # the paths of the files from which an LLM's answers were replayed
    imported_files: Key[list[str]] = Key([])  # hashes of edited outputs whose edits are all saved here
    reading: Key[dict[str, Any] | None] = Key(None)  # the fields of `Sources`
    columns: Key[Columns] = Key({"text": [], "label": None})
    file_format = Key(FileFormat(), FileFormat, key="format")
    keeps_html: Key[bool | None] = Key(None)  # or reads it as its words. `upgrade.keeps_html` reads it
    has_html = Key(False)  # whether that makes any text of the pool differ from its cell
    split: Key[Split | None] = Key(None)  # what `data.test_fraction` took
    scope: Key[Scope | None] = Key(None)  # what the run's figures can speak for
    pool_file: Key[Stamp | None] = Key(None, Stamp)  # as it was when last read
    inputs: Key[list[SavedInput]] = Key([], list[SavedInput])  # the other files that are certified
    first_ask_may_end = Key(False)  # whether its rest is dropped once the answers show that one of two labels is rare
    tested_ids: Key[list[str]] = Key([])  # the items of the test set that a certificate has asked about
    split_test_texts = Key(0)  # which no figure counts, since their label has been split
    repeats: Key[dict[str, int]] = Key({})  # `when_drawn`: by item id, how often it came up, if more than once
    rows_version = Key("")  # of the rows in the run's copy of the pool
    rows_digest: Key[str | None] = Key(None)  # of that file
    # The `lines` to say about the texts that are cut, and a `key` of what they depend on.
    cut_texts: Key[dict[str, Any]] = Key({}, key="cuts")

    selection: Key[Picking | None] = Key(None)  # only in a run of `imfl select`, as the next four are
    selector_options: Key[dict[str, Any] | None] = Key(None, key="options")
    prompting: Key[dict[str, Any]] = Key({})
    picks: Key[list[str]] = Key([])  # item ids, where they were picked among labelled items
    finished: Key[list[Any] | None] = Key(None)  # the count, budget and options that were met

    evaluation_draw: Key[tuple[int, int] | None] = Key(None, tuple)  # its seed, and how many texts

    compared_on: Key[str | None] = Key(None)  # a hash of the data of a comparison
    trials: Key[list[str]] = Key([])  # a pilot's fingerprints
    cap: Key[Cap | None] = Key(None)  # None until the user has named one. `cap.py` reads it
    configured_caps: Key[dict[str, float]] = Key({})  # what the run's own config and the user's last said
    ceiling: Key[SavedCeiling | None] = Key(None)
    cap_reached: Key[float | None] = Key(None)  # the `budget.max_usd` that cut a certificate's requests short

    batches: Key[list[dict[str, Any]]] = Key([])  # the fields of each `Batch`

    label_studio_title = Key("")  # these three are kept `of_person`
    label_studio_project: Key[int | None] = Key(None)
    label_studio_import: Key[list[int] | None] = Key(None)  # the project, and an import under way

    @property
    def people(self) -> People:
        people = self._people
        if people.known and not people.first:
            return replace(people, first=upgrade.first_expert(self.ledger))
        return people

    @people.setter
    def people(self, people: People) -> None:
        self._people = people

    def when_drawn(self, purpose: str) -> "RunState":
        """Give the state whose `scope` is that of the time when the audit, or the holdout, was drawn."""
        return RunState(self.ledger, f"/{purpose}")

    def of_person(self, name: str | None) -> "RunState":
        """Give the state that holds the keys which are kept for each person."""
        return RunState(self.ledger, f"/person/{name}" if name else "")

    def build_task(self, settings: dict[str, Any] | None = None) -> "Task":
        """Build the run's task, or an earlier one. It reads texts as the run does, and knows labels' former names."""
        from imfl_pl.tasks.base import build_task  # which loads NumPy, and `status` must start quickly

        task = build_task(settings or self.task).also_known_as(self.ledger.tasks.former_names)
        return task.keeping_html(upgrade.keeps_html(self.ledger))


class Outputs(_Keys):
    """The `outputs` table: what the run's models have worked out.

    It also has the keys `evaluation` and `certificate`, which `Ledger` reads and writes, since older ones are upgraded.
    """

    __slots__ = ()

    report: Key[Report | None] = Key(None, Report)
    fused: Key[FusedLabels] = Key({"last_answer": 0, "by_item": {}})
    taught: Key[list[str]] = Key([])  # content ids of the texts that the student has learnt from the judge alone
    opinions: Key[Opinions] = Key({"fit": 0, "labels": [], "by_item": {}})
    download: Key[Download | None] = Key(None, Download)  # `of` a job of the page's
    staked_texts = Key("")  # these three hold packed arrays, with an entry for each text
    stakes = Key("")
    final_labels = Key("")
    watched: Key[Watched] = Key({"labels": {}, "kappa": None})  # `at` a round
    marked: Key[dict[str, str]] = Key({})  # by item id, the labels of held-out texts, `at` a round
    measured: Key[dict[str, float] | None] = Key(None)  # a prompted model's metrics, `at` an answer's row

    def of(self, job: str) -> "Outputs":
        """Give the outputs that are kept for each job of the page's."""
        return Outputs(self.ledger, f"/{job}")

    def at(self, number: int) -> "Outputs":
        """Give the outputs that are kept for each round, or for each row of the answers."""
        return Outputs(self.ledger, f"/{number}")


class TypedValues(KeyedValues):
    """The part of the ledger that gives the package's own keys by name and with their types."""

    _cached_tasks: tuple[object, TaskHistory] = (None, TaskHistory())

    @property
    def state(self) -> RunState:
        return RunState(self)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self)

    @property
    def tasks(self) -> TaskHistory:
        """Give the versions of the task, by which every stored label is read under today's name."""
        newest = self._rows("SELECT max(id), max(at) FROM settings WHERE key IN ('task', 'task_versions')")
        cached_for, tasks = self._cached_tasks
        if newest != cached_for:
            versions = msgspec.convert(self.state.task_versions, list[TaskVersion])
            tasks = TaskHistory(versions) if versions else upgrade.task_history(self)
            self._cached_tasks = (newest, tasks)
        return tasks
