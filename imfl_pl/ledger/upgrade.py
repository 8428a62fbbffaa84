"""Reading the run folders of formats up to 6: what they did not record, worked out from what they did.

Nothing here writes to the ledger. `migrations.py` has the SQL that brings its tables up to date.

Those formats order the rows of different tables only by their time, to the second. A row of the very second in which
the task changed counts as earlier, so that no answer passes for one to a task that it was not given under.
"""

import contextlib
import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from imfl_pl.items import Answer, item_ids
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.keyed_values import KeyedValues, SavedRow
from imfl_pl.ledger.results import Basis, Certified, Evaluated
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.ledger.task_history import TABLES, TaskHistory, TaskVersion

_FEW_REPEATS = 0.02  # of the rows, which could move no figure by much
_MOST_SECONDS_BEFORE = 5  # that a file was finished before the ledger recorded it


class Readable(Protocol):
    """What is asked here of a `Ledger`, which is built on this module."""

    home: Path | None

    @property
    def state(self) -> Any: ...
    @property
    def tasks(self) -> TaskHistory: ...
    def saved_rows(self, key: str) -> list[SavedRow]: ...
    def answers(self, *, through: int) -> list[Answer]: ...
    def truths(self, through: int = ...) -> dict[str, Answer]: ...


def task_history(ledger: KeyedValues) -> TaskHistory:
    """Replay the saved tasks. Each followed a `renamed`, which led from every earlier name to one of its own."""
    history = TaskHistory()
    renames = ledger.saved_rows("renamed")
    for row in ledger.saved_rows("task"):
        renamed: dict[str, str] = next((one.value for one in reversed(renames) if one.id < row.id), {})
        labels = row.value["labels"]
        arguments = row.value["init_args"]
        names = {old: old if old in labels else renamed.get(old) for old in history.labels}
        described = (arguments.get("descriptions") or {}).items()
        version = TaskVersion(
            labels=labels,
            guidelines=arguments.get("guidelines", ""),
            descriptions={_label_named(name, labels, arguments): text for name, text in described if text},
            has_tags=row.value["form"] == "several",
            became={old: new for old, new in names.items() if new and new in labels},
            after={table: ledger.last_row(table, until=row.at) for table in TABLES},
            began_at=row.timestamp,
        )
        history = history.followed_by(version)
    return history


def first_expert(ledger: KeyedValues) -> str:
    """Find the expert at the time when people were first named."""
    return next(row.value["known"][0] for row in ledger.saved_rows("people") if row.value["known"])


def certified(row: SavedRow, ledger: Readable) -> Certified | None:
    """Read a certificate that was saved with no `Basis`. Returns None for any other.

    It took every answer under the expert's name for the truth, and rows with one text for one item.
    """
    saved = row.value
    if "basis" in saved:
        return None
    state = ledger.state
    people = state.people
    last_answer = saved["last_answer"]
    output = saved["output"]
    answers = ledger.answers(through=last_answer)
    theirs = item_ids(answer for answer in answers if answer.is_human and people.who(answer) == people.expert)
    has_context = any(answer.item.context for answer in answers)
    basis = _basis(row, ledger, theirs <= ledger.truths(last_answer).keys(), has_context)
    if basis.scope and saved["rows_digest"] != state.rows_digest:
        basis.scope["rows"] = -1  # which no pool has
    file = Stamp(output, state.home, None) if Path(output).is_absolute() else None
    return Certified(replace(basis, last_answer=last_answer, file=file), output, saved["statement"])


def evaluated(row: SavedRow, ledger: Readable) -> Evaluated | None:
    """Read an evaluation that was saved with no `Basis`. Returns None for any other.

    It marked against initial labels too, and counted each text once however many rows it had.
    """
    saved = row.value
    if "basis" in saved:
        return None
    ids = set(saved["ids"])
    basis = _basis(row, ledger, ids <= ledger.truths().keys(), bool(ids))
    file = Stamp(saved["file"], ledger.state.home, saved["file_digest"]) if saved["file"] else None
    kept = ("finding", "confidences", "right", "ids", "truths", "given", "warnings", "notes", "by_label")
    return Evaluated(
        basis=replace(basis, fits=saved["fit"], file=file),
        rows=[1] * len(saved["right"]),
        page=Stamp(str(Path(ledger.home or "", "evaluation.html")), None, None),
        is_of_leftovers=bool(not ids and saved["warnings"]),  # a file had no other warning
        **{key: saved[key] for key in kept if key in saved},
    )


def is_untouched_result(path: Path, ledger: KeyedValues) -> bool:
    """Say whether it is a certified file or an evaluation's page that was recorded with no hash, and is as it was.

    It is known by its name, and by having last been saved as the record was made. That time is cut to the second.
    """
    for row in ledger.saved_rows("certificate") + ledger.saved_rows("evaluation"):
        name = Path(row.value.get("output", "evaluation.html")).name
        is_of_this_file = "basis" not in row.value and name == path.name
        if is_of_this_file and -1 < row.timestamp - path.stat().st_mtime <= _MOST_SECONDS_BEFORE:
            return True
    return False


def current_fit(fit: Fit) -> Fit:
    """Bring a saved fit up to date. Until format 5, only `EmbeddingProbe` could be a probe, and none said so."""
    student = fit.student
    if student.class_name == "EmbeddingProbe":
        student = replace(student, is_a_probe=True)
    metrics = tag_metrics(fit.metrics) if student.task.get("form") == "several" else fit.metrics
    return replace(fit, student=student, metrics=metrics)


def tag_metrics(saved: dict[str, float]) -> dict[str, float]:
    """Give today's names to the metrics of `Tags` that a release without `f1_paper` saved. Others stay as they are.

    Its `f1_macro` counted each tag's no too, and has no name now. Today's two F1s cannot be worked out from the rest.
    """
    if "f1_paper" in saved or not {"accuracy", "f1_weighted", "exact_match"} <= saved.keys():
        return saved
    unchanged = {name: value for name, value in saved.items() if name not in ("accuracy", "f1_weighted", "f1_macro")}
    renamed = {"accuracy": saved["exact_match"], "f1_paper": saved["f1_weighted"], "tag_accuracy": saved["accuracy"]}
    return renamed | unchanged


def fixed_labels(task: dict[str, Any]) -> list[str]:
    """List the classes or tags of a run of format 1, which recorded no scope."""
    return [] if task.get("class_path", "").endswith("MultipleChoice") else task.get("labels", [])


def began_with_eeq(ledger: Readable) -> bool:
    """Say whether the run's default selector is EEQ. One of format 1, which did not record it, keeps EEQ to its end."""
    recorded = ledger.state.began_with_eeq
    return ledger.state.budget.rounds > 0 if recorded is None else recorded


def keeps_html(ledger: Any) -> bool:
    """Say whether the run's texts have their markup. Up to format 6, they all had."""
    recorded = ledger.state.keeps_html
    return bool(ledger.state.task) if recorded is None else recorded


def saved_recipe(ledger: Readable, encoder: str) -> dict[str, Any] | None:
    """Give the fields of the recipe that the run has had for an encoder. Until format 5 there was only the default."""
    state = ledger.state
    if state.recipes is None:
        return {} if state.task else None
    return state.recipes.get(encoder) or None


def reading(ledger: Readable) -> dict[str, Any] | None:
    """Give `state.reading` for a run of format 1, which recorded no more than the texts need."""
    state = ledger.state
    if state.home or not state.source_paths:
        return None
    return dict.fromkeys(["test", "test_fraction", "initial_labels", "id_column"]) | {
        "pool": state.source_paths[0],
        "text_columns": state.columns["text"],
        "label_column": state.columns["label"],
        "context_columns": [],
        "stated": vars(state.file_format),
    }


def task_of_stakes(ledger: Readable) -> int:
    """Find the version of the task under which a format up to 6 saved a certificate's stakes."""
    return ledger.tasks.version_of("outputs", ledger.saved_rows("stakes")[-1].id)


def sample_of_stakes(saved: dict[str, Any], rows: Any) -> dict[str, Any]:
    """Give the sample behind a certificate's shares, whose weights a format up to 6 kept among the stakes.

    They are given up if the model changed its labels between draws, since the earlier labels were not kept by text.
    """
    import numpy as np  # which a quick command should not wait for

    from imfl_pl.stats.sample import WeightedSample

    sample = WeightedSample.none(len(rows))
    _, shortfall, variance = saved["stakes"]
    is_staked = (shortfall != 0) & (rows > 0)
    if (shortfall[is_staked] > 0).any() and not saved["relabelled"].any():
        sample = sample._replace(hazard=shortfall.clip(min=0))
        shortfall = is_staked * shortfall / rows.clip(min=1)
        precision = np.full(len(rows), np.median(shortfall[shortfall > 0]))
        variance = variance / rows.clip(min=1) ** 2
        doubts = saved["doubts"] * is_staked
        sample = sample._replace(doubts=doubts, precision=precision, shortfall=shortfall, variance=variance)
    return {"sample": sample, "frozen": saved["model"]}


def pool_path(path: Path) -> Path:
    """Find the copy of the pool that belongs at `path`. Until its next fit, format 1 or 2 has it as JSON Lines."""
    return next(filter(Path.exists, [path, path.with_suffix(".jsonl")]), path)


def cap(read_config: Callable[[], Any]) -> float | None:
    """Give the cap of a run that kept it only in its saved config."""
    with contextlib.suppress(OSError, KeyError, TypeError, ValueError):
        return float(read_config()["budget"]["max_usd"])
    return None


def current_config(config: dict[str, Any], path: Path) -> dict[str, Any]:
    """Take out of the config that was read from `path` the defaults that an older format saved as the user's choices.

    A copy of a saved config is known by its first line, which format 1 does not have. Only that format loads torch.
    """
    head = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()[:2]
    is_in_a_run = path.name == "config.yaml" and path.with_name("ledger.sqlite").is_file()
    has_a_home = any(line.startswith("# Saved in ") for line in head)
    if (is_in_a_run or has_a_home) and not any(line.startswith("# Format ") for line in head):
        _drop_default_keys(config)
    trainer = config.get("trainer") or {}
    if is_in_a_run and not has_a_home and {"strategy", "barebones"} <= trainer.keys():
        config["trainer"] = _without_lightnings_defaults(trainer)
    return config


def _drop_default_keys(config: dict[str, Any]) -> None:
    """Delete the key variables that were only defaults, so that they name no key for any host."""
    match config:
        case {"annotation": {"llm": {"init_args": {"api_key_env": "OPENAI_API_KEY"} as arguments}}}:
            del arguments["api_key_env"]
    match config:
        case {"annotation": {"human": {"init_args": {"api_key_env": "LABEL_STUDIO_API_KEY"} as arguments}}}:
            del arguments["api_key_env"]


def _without_lightnings_defaults(trainer: dict[str, Any]) -> dict[str, Any]:
    """Drop the Trainer's defaults, which format 1 saved. With a strategy, `devices: auto` is a shipped config's."""
    from lightning.pytorch import Trainer

    defaults = {key: parameter.default for key, parameter in inspect.signature(Trainer).parameters.items()}
    if not trainer.keys() >= defaults.keys():
        return trainer
    kept = {"devices"} if trainer["strategy"] != "auto" else set()
    return {key: value for key, value in trainer.items() if key in kept or value != defaults.get(key)}


def _basis(row: SavedRow, ledger: Readable, rests_on_truths: bool, minds_repeats: bool) -> Basis:
    """Work out the task and the expert of a result, and whether the way in which it was made left it sound."""
    version = ledger.tasks.version_of("outputs", row.id)
    named = [one.value["known"] for one in ledger.saved_rows("people") if one.at <= row.at and one.value["known"]]
    expert = named[-1][0] if named else ""
    # Another task is reason enough for a result to be out of date, and the clearer one.
    is_sound = rests_on_truths or ledger.tasks.changes_since(version).outdates_answers
    is_sound &= not (minds_repeats and _has_many_repeats(ledger))
    return Basis(0, 0, version, expert, row.value["scope"], is_sound=is_sound)


def _label_named(name: str, labels: list[str], arguments: dict[str, Any]) -> str:
    name = (arguments.get("renamed") or {}).get(name, name)
    return next((label for label in labels if label.casefold() == name.casefold()), name)


def _has_many_repeats(ledger: Readable) -> bool:
    import pyarrow  # here, because `status` must start quickly

    try:
        rows = pyarrow.ipc.open_file(pyarrow.memory_map(str(Path(ledger.home or "", "pool.arrow")))).read_all()
    except (OSError, pyarrow.ArrowException):
        return False
    left_out = Counter(rows["left_out"].to_pylist())
    return left_out["duplicate"] > _FEW_REPEATS * left_out.total()
