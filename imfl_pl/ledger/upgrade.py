"""What formats up to 6 did not record, worked out from what they did. Nothing here writes to the ledger.

Those formats order the rows of different tables only by their time, to the second. A row of the very second in which
the task changed counts as earlier, so that no answer passes for one to a task that it was not given under.
"""

import inspect
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imfl_pl.ledger.keyed_values import SavedRow
from imfl_pl.ledger.results import Basis, Certified, Evaluated
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.ledger.task_history import TABLES, TaskHistory, TaskVersion

if TYPE_CHECKING:
    from imfl_pl.ledger.ledger import Ledger

_FEW_REPEATS = 0.02  # of the rows, which could move no figure by much


def task_history(ledger: "Ledger") -> TaskHistory:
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
            began_at=datetime.fromisoformat(row.at).replace(tzinfo=UTC).timestamp(),
        )
        history = history.followed_by(version)
    return history


def certified(row: SavedRow, ledger: "Ledger") -> Certified:
    """It took every answer under the expert's name for the truth, and rows with one text for one item."""
    saved = row.value
    people = ledger.state.people
    answers = ledger.answers(through=saved["last_answer"])
    theirs = {one.item.id for one in answers if one.is_human and people.who(one) == people.expert}
    has_context = any(answer.item.context for answer in answers)
    is_sound = theirs <= ledger.truths(through=saved["last_answer"]).keys() or _is_of_another_task(row, ledger)
    is_sound &= not (has_context and _has_many_repeats(ledger))
    file = Stamp(saved["output"], ledger.state.home, None) if Path(saved["output"]).is_absolute() else None
    basis = replace(_basis(row, ledger, file), last_answer=saved["last_answer"], is_sound=is_sound)
    if basis.scope and saved["rows_digest"] != ledger.state.rows_digest:
        basis.scope["rows"] = -1  # which no pool has
    return Certified(basis, saved["output"], saved["statement"])


def evaluated(row: SavedRow, ledger: "Ledger") -> Evaluated:
    """It marked against initial labels too, and counted each text once however many rows it had."""
    saved = row.value
    is_sound = set(saved["ids"]) <= ledger.truths().keys() or _is_of_another_task(row, ledger)
    is_sound &= not (saved["ids"] and _has_many_repeats(ledger))
    file = Stamp(saved["file"], ledger.state.home, saved["file_digest"]) if saved["file"] else None
    kept = ("finding", "confidences", "right", "ids", "truths", "given", "warnings", "notes", "by_label")
    return Evaluated(
        basis=replace(_basis(row, ledger, file), fits=saved["fit"], is_sound=is_sound),
        rows=[1] * len(saved["right"]),
        page=Stamp(str(Path(ledger.home or "", "evaluation.html")), None, None),
        is_of_leftovers=bool(not saved["ids"] and saved["warnings"]),  # a file had no other warning
        **{key: saved[key] for key in kept if key in saved},
    )


def tag_metrics(saved: Mapping[str, float]) -> dict[str, float]:
    """Give today's names to the metrics of `Tags` that a release without `f1_paper` saved. Others stay as they are.

    Its `f1_macro` counted each tag's no too, and has no name now. Today's two F1s cannot be worked out from the rest.
    """
    if "f1_paper" in saved or not {"accuracy", "f1_weighted", "exact_match"} <= saved.keys():
        return dict(saved)
    unchanged = {name: value for name, value in saved.items() if name not in ("accuracy", "f1_weighted", "f1_macro")}
    renamed = {"accuracy": saved["exact_match"], "f1_paper": saved["f1_weighted"], "tag_accuracy": saved["accuracy"]}
    return renamed | unchanged


def fixed_labels(task: dict[str, Any]) -> list[str]:
    """List the classes or tags of a run of format 1, which recorded no scope."""
    return [] if task.get("class_path", "").endswith("MultipleChoice") else task.get("labels", [])


def began_with_eeq(ledger: "Ledger") -> bool:
    """Say whether the run's default selector is EEQ. One of format 1, which did not record it, keeps EEQ to its end."""
    has_begun = ledger.get("budget", {}).get("rounds", 0) > 0
    return ledger.get("began_with_eeq", has_begun)


def reading(ledger: "Ledger") -> dict[str, Any] | None:
    """Give `state.reading` for a run of format 1, which recorded no more than the texts need."""
    paths = ledger.get("sources")
    if ledger.get("home") or not paths:
        return None
    columns = ledger.get("columns", {"text": [], "label": None})
    unknown = dict.fromkeys(["test", "test_fraction", "initial_labels", "id_column"])
    known = {"pool": paths[0], "text_columns": columns["text"], "label_column": columns["label"]}
    return unknown | known | {"context_columns": [], "stated": ledger.get("format", {})}


def task_of_stakes(ledger: "Ledger") -> int:
    """Find the version of the task under which a format up to 6 saved a certificate's stakes."""
    return ledger.tasks.version_of("outputs", ledger.saved_rows("stakes")[-1].id)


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


def _basis(row: SavedRow, ledger: "Ledger", file: Stamp | None) -> Basis:
    named = [one.value["known"] for one in ledger.saved_rows("people") if one.at <= row.at and one.value["known"]]
    expert = named[-1][0] if named else ""
    return Basis(0, 0, ledger.tasks.version_of("outputs", row.id), expert, row.value["scope"], file)


def _is_of_another_task(row: SavedRow, ledger: "Ledger") -> bool:
    """That is reason enough for a result to be out of date, and the clearer one."""
    return ledger.tasks.changes_since(ledger.tasks.version_of("outputs", row.id)).outdates_answers


def _label_named(name: str, labels: list[str], arguments: dict[str, Any]) -> str:
    name = (arguments.get("renamed") or {}).get(name, name)
    return next((label for label in labels if label.casefold() == name.casefold()), name)


def _has_many_repeats(ledger: "Ledger") -> bool:
    import pyarrow  # here, because `status` must start quickly

    try:
        rows = pyarrow.ipc.open_file(pyarrow.memory_map(str(Path(ledger.home or "", "pool.arrow")))).read_all()
    except (OSError, pyarrow.ArrowException):
        return False
    left_out = Counter(rows["left_out"].to_pylist())
    return left_out["duplicate"] > _FEW_REPEATS * left_out.total()
