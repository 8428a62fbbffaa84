"""Every value that a ledger keeps by key, with its type. The newest row of a key counts."""

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar

from imfl_pl.items import Source
from imfl_pl.ledger.people import People
from imfl_pl.ledger.report import Finding, Report
from imfl_pl.ledger.results import Basis, Download, Scope
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.tables.table import FileFormat

if TYPE_CHECKING:
    from imfl_pl.ledger.ledger import Ledger
    from imfl_pl.tasks import Task

State = Literal["running", "waiting", "stopped", "done"]
Schedule = Literal["halving", "equal"]
Reason = Literal["cap", "useless_llm"]
Quota = dict[Source, int]
Value = TypeVar("Value")


@dataclass(frozen=True)
class Budget:
    human: int
    llm: int
    rounds: int
    holdout: int
    schedule: Schedule

    @property
    def labels(self) -> Quota:
        return {"human": self.human, "llm": self.llm}


class Cap(TypedDict):
    usd: float | None  # None once it has been taken away


class CutShort(TypedDict):
    """Why an LLM that was to answer all the texts has not."""

    reason: Reason
    cap: float | None  # that was reached
    texts: int  # that were left


class SavedCeiling(TypedDict):
    """Where a run with no cap stops."""

    usd: float
    basis: str  # the budget and the LLM that it was worked out for


class Columns(TypedDict):
    text: list[str]
    label: str | None


class LLMColumn(TypedDict):
    """A column of `data.llm_columns`: the `author` of its answers, and the fields of its `CellFormat`."""

    author: str
    holds_numbers: bool
    in_percent: bool
    probability_of: str | None


class Split(TypedDict):
    fraction: float | None
    texts: list[str]  # content ids


class Picking(TypedDict):
    method: str
    count: int
    labeller: Source


class FusedLabels(TypedDict):
    last_answer: int
    by_item: dict[str, tuple[str, float]]  # the label that was trained on, and its probability


class Opinions(TypedDict):
    fit: int  # how many fits there had been
    labels: list[str]
    by_item: dict[str, list[list[float]]]  # (decisions, alternatives)


class EarlierPrediction(TypedDict):
    """What a student said of a text before the person labelled it."""

    label: str
    checkpoint: str  # that student's


class Watched(TypedDict):
    labels: dict[str, str]  # the student's, by item id
    kappa: float | None  # with the round before


class Key(Generic[Value]):
    """An attribute that is read from, and written to, its owner's ledger. `load` makes a dataclass of the JSON."""

    def __init__(self, key: str, default: Value, load: Callable[[Any], Value] = lambda saved: saved) -> None:
        self.key = key
        self.default = default
        self.load = load

    def __get__(self, owner: "_Keys", kind: type | None = None) -> Value:
        saved = owner.ledger.get(self.key + owner.suffix)
        return copy.deepcopy(self.default) if saved is None else self.load(saved)

    def __set__(self, owner: "_Keys", value: Value) -> None:
        owner.ledger.set(self.key + owner.suffix, asdict(value) if is_dataclass(value) else value)  # type: ignore[arg-type]


@dataclass(slots=True)  # so that a misspelt name is an error, and not a value that is never saved
class _Keys:
    ledger: "Ledger"
    suffix: str = ""


class RunState(_Keys):
    """The `settings` table: what the user set, what was read, and where the run stands."""

    __slots__ = ()

    task = Key[dict[str, Any]]("task", {})  # its `settings`
    task_versions = Key[list[dict[str, Any]]]("task_versions", [])  # which `Ledger.tasks` reads
    student = Key[list[Any] | None]("student", None)  # the identity of the present one
    recipes = Key[dict[str, dict[str, Any]] | None]("recipes", None)  # by an encoder's own name, how it reads
    llm = Key[str | None]("llm", None)  # the `author` of the present LLM's answers
    llm_signatures = Key[dict[str, str]]("llms", {})  # by author
    llm_tasks = Key[dict[str, int]]("llm_tasks", {})  # by author, the version of the task that it was last asked
    llm_columns = Key[dict[str, LLMColumn]]("llm_columns", {})  # by the column's name
    llm_ranking = Key[list[str]]("llm_ranking", [])  # the authors of several LLMs and columns, the best first
    _people = Key("people", People(), lambda saved: People(**saved))
    suggests = Key("suggests", False)  # whether the people are shown the LLM's answers

    budget = Key("budget", Budget(0, 0, 0, 0, "equal"), lambda saved: Budget(**saved))  # 0 rounds until it is set
    quotas = Key[list[Quota]]("quotas", [])
    llm_answers_all = Key[bool | None]("llm_answers_all", None)  # whether `budget.llm` is all. None if it never was
    llm_again = Key[str | None]("llm_again", None)
    llm_cut_short = Key[CutShort | None]("llm_cut_short", None)
    stop_when = Key[list[Finding]]("stop_when", [])
    began_with_eeq = Key[bool | None]("began_with_eeq", None)
    llm_must_earn = Key("llm_must_earn", False)  # where there is no judge. A run begun by an earlier release trusts it
    foretold = Key[dict[str, EarlierPrediction]]("foretold", {})  # by item id. It is here so that stand-ins get it too
    progress = Key[tuple[State, str | None]]("state", ("stopped", None), tuple)  # with what it waits on, or why

    home = Key[str | None]("home", None)  # the run folder's path when the files were last read
    source_paths = Key[list[str]]("sources", [])
    recordings = Key[list[str]]("recordings", [])  # the paths of the files from which an LLM's answers were replayed
    imported_files = Key[list[str]]("imported_files", [])  # hashes of edited outputs whose edits are all saved here
    reading = Key[dict[str, Any] | None]("reading", None)  # the fields of `Sources`, if they are all files
    columns = Key[Columns]("columns", {"text": [], "label": None})
    file_format = Key("format", FileFormat(), lambda saved: FileFormat(**saved))
    split = Key[Split | None]("split", None)  # what `data.test_fraction` took
    scope = Key[Scope | None]("scope", None)  # what the run's figures can speak for
    pool_file = Key[Stamp | None]("pool_file", None, lambda saved: Stamp(**saved))  # as it was when last read
    tested_ids = Key[list[str]]("tested_ids", [])  # the items of the test set that a certificate has asked about
    repeats = Key[dict[str, int]]("repeats", {})  # `when_drawn`: by item id, how often it came up, if more than once
    rows_version = Key("rows_version", "")  # of the rows in the run's copy of the pool
    rows_digest = Key[str | None]("rows_digest", None)  # of that file
    cut_texts = Key[dict[str, Any]]("cuts", {})  # the `lines` to say about them, and a `key` of what they depend on

    selection = Key[Picking | None]("selection", None)  # only in a run of `imfl select`, as the next four are
    selector_options = Key[dict[str, Any] | None]("options", None)
    prompting = Key[dict[str, Any]]("prompting", {})
    picks = Key[list[str]]("picks", [])  # item ids, where they were picked among labelled items
    finished = Key[list[Any] | None]("finished", None)  # the count, budget and options that were met

    evaluation_draw = Key[tuple[int, int] | None]("evaluation_draw", None, tuple)  # its seed, and how many texts

    compared_on = Key[str | None]("compared_on", None)  # a hash of the data of a comparison
    trials = Key[list[str]]("trials", [])  # a pilot's fingerprints
    cap = Key[Cap | None]("cap", None)  # None until the user has named one. `cap.py` reads it
    configured_caps = Key[dict[str, float]]("configured_caps", {})  # what the run's own config and the user's last said
    ceiling = Key[SavedCeiling | None]("ceiling", None)
    cap_reached = Key[float | None]("cap_reached", None)  # the `budget.max_usd` that cut a certificate's requests short

    batches = Key[list[dict[str, Any]]]("batches", [])  # the fields of each `Batch`

    label_studio_title = Key("label_studio_title", "")  # these three are kept `of_person`
    label_studio_project = Key[int | None]("label_studio_project", None)
    label_studio_import = Key[list[int] | None]("label_studio_import", None)  # the project, and an import under way

    @property
    def people(self) -> People:
        people = self._people
        if people.known and not people.first:  # formats up to 6 did not say
            named = (row.value["known"] for row in self.ledger.saved_rows("people") if row.value["known"])
            return replace(people, first=next(named)[0])
        return people

    @people.setter
    def people(self, people: People) -> None:
        self._people = people

    def when_drawn(self, purpose: str) -> "RunState":
        """Its `scope` is that of the time when the audit, or the holdout, was drawn."""
        return RunState(self.ledger, f"/{purpose}")

    def of_person(self, name: str | None) -> "RunState":
        return RunState(self.ledger, f"/person/{name}" if name else "")

    def build_task(self) -> "Task":
        from imfl_pl.tasks.base import build_task  # which loads NumPy, and `status` must start quickly

        return build_task(self.task).also_known_as(self.ledger.tasks.former_names)


def _download(saved: dict[str, Any]) -> Download:
    return Download(Basis.from_json(saved["basis"]), saved["finding"])


class Outputs(_Keys):
    """The `outputs` table: what the run's models have worked out.

    It also has the keys `evaluation` and `certificate`, which `Ledger` reads and writes, since older ones are upgraded.
    """

    __slots__ = ()

    report = Key[Report | None]("report", None, Report.from_json)
    fused = Key[FusedLabels]("fused", {"last_answer": 0, "by_item": {}})
    taught = Key[list[str]]("taught", [])  # content ids of the texts that the student has learnt from the judge alone
    opinions = Key[Opinions]("opinions", {"fit": 0, "labels": [], "by_item": {}})
    download = Key[Download | None]("download", None, _download)  # `of` a job of the page's
    staked_texts = Key("staked_texts", "")  # these three hold packed arrays, with an entry for each text
    stakes = Key("stakes", "")
    final_labels = Key("final_labels", "")
    watched = Key[Watched]("watched", {"labels": {}, "kappa": None})  # `at` a round
    marked = Key[dict[str, str]]("marked", {})  # by item id, the labels of held-out texts, `at` a round
    measured = Key[dict[str, float] | None]("measured", None)  # a prompted model's metrics, `at` an answer's row

    def of(self, job: str) -> "Outputs":
        return Outputs(self.ledger, f"/{job}")

    def at(self, number: int) -> "Outputs":
        return Outputs(self.ledger, f"/{number}")
