"""Finding what is wrong with a comparison's methods, before the first of them runs."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from imfl_pl.console import say
from imfl_pl.errors import InputError, listed, shown
from imfl_pl.experiments.setup import Setup
from imfl_pl.icl import PromptedModel
from imfl_pl.icl.stages import Stages
from imfl_pl.ledger.cap import as_limit
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.state import Budget
from imfl_pl.rounds.opening import quiet_lightning
from imfl_pl.rounds.run import Run
from imfl_pl.status.label_scores import has_rare_label
from imfl_pl.status.status import read_status
from imfl_pl.students import Student

_FREE_TO_CHANGE = {"max_usd", "concurrency", "timeout", "max_retries", "api_key_env"}
_SAVED_WITH_DEFAULTS = ("trainer.", "model.init_args.l2")  # in format 1, where they are now left unset


def check_method(setup: Setup, folders: Sequence[RunFolder], seed: int, metric: str | None) -> str:
    """Check one method against its runs so far, of which `seed` is the first one's. Returns the metric to show."""
    for folder in folders:
        _check_unchanged(setup, folder)
    with setup.looking(folders[0], seed):
        _check_parts(setup)
        metric = _chosen_metric(setup, metric)
        checked_digest(setup.data.run)
    for folder in folders:
        _check_measured(folder, metric)
    return metric


def checked_digest(run: Run) -> str:
    """Hash a run's texts and gold labels, and refuse a change: earlier scores would not pair with later ones."""
    dataset = run.dataset
    test = dataset.test
    tested = sorted(zip((item.text for item in test.items), test.labels, strict=True))
    data: list[object] = [tested, sorted(dataset.pool.ids), sorted(dataset.gold.items())]
    if dataset.llm_columns:
        data.append(dataset.llm_columns.digest)
    digest = hashlib.sha256(repr(data).encode()).hexdigest()
    if run.ledger.state.compared_on not in (None, digest):
        raise InputError(
            f"The pool or the test set has changed since {run.folder.path} was run. "
            "Restore it, or choose a new --run_dir."
        )
    return digest


def metric_names(setup: Setup) -> list[str]:
    """List the metrics that the task has today."""
    one_label = setup.test.labels[:1]
    return list(setup.data.task.metrics(one_label, one_label))


def _check_parts(setup: Setup) -> None:
    data = setup.data
    annotation = setup.annotation
    selection = setup.selection
    limit = as_limit(setup.budget.max_usd)
    if not setup.test.items:
        raise InputError("A comparison needs a test set. Set `data.test` or `data.test_fraction`.")
    if selection:
        budget = Stages(selection, data.run, annotation).budget
        PromptedModel(selection.model, data, selection.prompting, selection.max_usd).prepare()
    else:
        budget = _check_fit(setup, limit)
    if budget.human and annotation.human.is_a_person:
        raise InputError(
            f"`annotation.human` is {type(annotation.human).__name__}, so a person would label every run anew. "
            "Set it to GoldLabels, and `data.label_column` to labels that you already have."
        )
    annotation.prepare(data.run, [source for source, count in budget.labels.items() if count], limit)


def _check_fit(setup: Setup, limit: float | None) -> Budget:
    data = setup.data
    llm = setup.annotation.llm
    if setup.budget.llm and not llm:
        raise InputError(f"`budget.llm` is {setup.budget.llm}, but there is no `annotation.llm`. Set one.")
    budget, _ = setup.budget.plan(data.run, has_llm=bool(llm), overlap=setup.annotation.overlap)
    setup.acquisition.find_models(data.run, setup.model, llm, limit)
    if isinstance(setup.model, Student):
        setup.model.prepare(data.task, data.embedder)
    with quiet_lightning():
        processes = setup.make_trainer().world_size if setup.make_trainer else 1
    if processes > 1:
        raise InputError(f"`trainer` has {processes} processes, but a comparison runs in one. Set `devices` to 1.")
    return budget


def _chosen_metric(setup: Setup, metric: str | None) -> str:
    task = setup.data.task
    known = metric_names(setup)
    if not metric and "f1_macro" in known and has_rare_label(task, setup.test.labels):
        say("A label is rare, so the table shows macro-F1. The weighted F1 would hide how well it is found.")
        return "f1_macro"
    metric = metric or task.main_metric
    if metric not in known:
        raise InputError(f"--metric is {shown(metric)}. Choose one of {listed(known)}.")
    return metric


def _check_unchanged(setup: Setup, folder: RunFolder) -> None:
    """Refuse new settings, under which a run would be neither the old method nor the new."""
    if not folder.config_path.is_file():
        return
    saved = yaml.safe_load(folder.config_path.read_bytes())
    before = _flat(folder.with_paths_found(saved))
    is_format_1 = folder.config_home() is None
    for key, now in sorted(_flat(setup.config).items()):
        was_a_default = is_format_1 and now is None and key.startswith(_SAVED_WITH_DEFAULTS)
        is_free = key == "seed_everything" or key.rpartition(".")[2] in _FREE_TO_CHANGE
        if key in before and before[key] != now and not (was_a_default or is_free):
            raise InputError(
                f"`{key}` is {shown(now)}, but {folder.path} was run with {shown(before[key])}. "
                "Restore it, give the method another name, or choose a new --run_dir."
            )


def _flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Give the settings by their dotted keys. A part stands for its class."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        if name in ("descriptions", "renamed", "label_map") or not isinstance(value, Mapping):
            flat[key] = value
        else:
            flat[key] = value.get("class_path")
            flat |= _flat(value, f"{key}.")
    return flat


def _check_measured(folder: RunFolder, metric: str) -> None:
    """Refuse a metric that a finished round lacks. An earlier release or task may have had other metrics."""
    if not folder.ledger_path.is_file():
        return
    for entry in read_status(folder.path).rounds:
        saved = entry["metrics"]
        if saved and metric not in saved:
            raise InputError(
                f"{folder.path} was run without the metric {shown(metric)}. "
                f"Set --metric to one of {listed(saved)}, or choose a new --run_dir."
            )
