"""Running several configs over seeds, on the same splits and without paying twice for a request."""

import gc
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from imfl_pl.annotators import OpenAIAnnotator
from imfl_pl.console import say
from imfl_pl.errors import InputError, RunStopped, listed, shown
from imfl_pl.experiments.results import Comparison, Outcome
from imfl_pl.experiments.setup import Setup
from imfl_pl.icl import PromptedModel, Selection, prompted_model, select_examples
from imfl_pl.icl.selecting import Stages
from imfl_pl.items import Reply
from imfl_pl.ledger.cap import as_limit
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.moved_paths import with_paths_found
from imfl_pl.ledger.state import Budget
from imfl_pl.loop.fit import fit_rounds
from imfl_pl.rounds.opening import quiet_lightning
from imfl_pl.status.label_scores import has_rare_label
from imfl_pl.status.status import Status, read_status, round_line, summarise
from imfl_pl.students import Student
from imfl_pl.tables.whole import write_whole

_FREE_TO_CHANGE = {"max_usd", "concurrency", "timeout", "max_retries", "api_key_env"}
_SAVED_WITH_DEFAULTS = ("trainer.", "model.init_args.l2")  # in format 1, where they are now left unset

MakeSetup = Callable[[int], Setup]


def compare(
    methods: Mapping[str, MakeSetup], seeds: Sequence[int], folder: str | Path, metric: str | None = None
) -> Comparison:
    """Run, or resume, every method with every seed. The tables and the plot in `folder` are rewritten after each run.

    Args:
        methods: By name, a function from a seed to new parts. The first is the one that the others are set against.
        seeds: Each gives every method the same test set.
        folder: Holds the results, and a run folder for each method and seed.
        metric: What the table shows. The default is the task's main one, or macro-F1 where a label is rare.
    """
    root = Path(folder).expanduser()
    slugs = {name: re.sub(r"[^\w.+]+", "-", name).strip("-.")[-200:] for name in methods}
    if len({slug.casefold() for slug in slugs.values()}) < len(slugs) or not (methods and seeds):
        raise InputError(f"The methods are {listed(methods)}. Give at least one, each with a name of its own.")
    runs = {(name, seed): RunFolder(root / "runs" / slugs[name] / f"seed-{seed}") for seed in seeds for name in methods}
    comparison = Comparison(list(methods), _check(methods, runs, seeds[0], metric))
    with RunFolder(root).locked():
        paid = {run.path: read_status(run.path).usd for run in _runs_in(root)}
        for number, ((name, seed), run) in enumerate(runs.items(), 1):
            say(f"Run {number} of {len(runs)}: {name}, seed {seed}")
            comparison.outcomes.append(_run(name, seed, methods[name](seed), run, root))
            paid[run.path] = read_status(run.path).usd
            comparison.paid_usd = sum(paid.values())
            comparison.write(root)
            gc.collect()  # a Trainer and its module refer to each other, and the next model is about to load
    return comparison


def _check(
    methods: Mapping[str, MakeSetup], runs: Mapping[tuple[str, int], RunFolder], seed: int, metric: str | None
) -> str:
    """Find what is wrong with any method before the first one runs. Returns the metric to show."""
    tests = {}
    for name, make in methods.items():
        try:
            setup = make(seed)
            own_runs = [run for (method, _), run in runs.items() if method == name]
            for run in own_runs:
                _check_unchanged(setup, run)
            with setup.looking(runs[name, seed], seed):
                metric = _check_one(setup, metric)
                _check_same_data(setup)
            for run in own_runs:
                _check_measured(run, metric)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        tests[name] = {item.text for item in setup.data.run.dataset.test.items}
        if tests[name] != next(iter(tests.values())):
            raise InputError(
                f"{name} has another test set than {next(iter(tests))}, so their scores cannot be paired. "
                "Give the `data` settings once, with --config."
            )
    return str(metric)


def _check_one(setup: Setup, metric: str | None) -> str:
    data = setup.data
    annotation = setup.annotation
    if not data.run.dataset.test.items:
        raise InputError("A comparison needs a test set. Set `data.test` or `data.test_fraction`.")
    selection = setup.selection
    if selection:
        budget = Stages(selection, data.run, annotation).budget
        PromptedModel(selection.model, data, selection.prompting, selection.max_usd).prepare()
    else:
        budget = _check_fit(setup)
    if budget.human and annotation.human.is_a_person:
        raise InputError(
            f"`annotation.human` is {type(annotation.human).__name__}, so a person would label every run anew. "
            "Set it to GoldLabels, and `data.label_column` to labels that you already have."
        )
    annotation.prepare(
        data.run, [source for source, count in budget.labels.items() if count], as_limit(setup.budget.max_usd)
    )
    known = _metric_names(setup)
    if not metric and "f1_macro" in known and has_rare_label(data.task, data.run.dataset.test.labels):
        say("A label is rare, so the table shows macro-F1. The weighted F1 would hide how well it is found.")
        metric = "f1_macro"
    metric = metric or data.task.main_metric
    if metric not in known:
        raise InputError(f"--metric is {shown(metric)}. Choose one of {listed(known)}.")
    return metric


def _metric_names(setup: Setup) -> list[str]:
    one_label = setup.data.run.dataset.test.labels[:1]
    return list(setup.data.task.metrics(one_label, one_label))


def _check_fit(setup: Setup) -> Budget:
    data = setup.data
    llm = setup.annotation.llm
    if setup.budget.llm and llm is None:
        raise InputError(f"`budget.llm` is {setup.budget.llm}, but there is no `annotation.llm`. Set one.")
    budget, _ = setup.budget.plan(data.run, has_llm=llm is not None)
    setup.acquisition.find_models(data.run, setup.model, llm, as_limit(setup.budget.max_usd))
    if isinstance(setup.model, Student):
        setup.model.prepare(data.task, data.embedder)
    with quiet_lightning():
        processes = setup.make_trainer().world_size if setup.make_trainer else 1
    if processes > 1:
        raise InputError(f"`trainer` has {processes} processes, but a comparison runs in one. Set `devices` to 1.")
    return budget


def _check_unchanged(setup: Setup, run: RunFolder) -> None:
    """A run that goes on under other settings would be neither the old method nor the new."""
    if not run.config_path.is_file():
        return
    saved = yaml.safe_load(run.config_path.read_text(encoding="utf-8"))
    home = run.config_home()
    before = _flat(with_paths_found(saved, home, run.path.resolve()))
    now = _flat(setup.config)
    for key in sorted(before.keys() & now.keys() - {"seed_everything"}):
        if home is None and now[key] is None and key.startswith(_SAVED_WITH_DEFAULTS):
            continue
        if before[key] != now[key] and key.rpartition(".")[2] not in _FREE_TO_CHANGE:
            raise InputError(
                f"`{key}` is {shown(now[key])}, but {run.path} was run with {shown(before[key])}. "
                "Restore it, give the method another name, or choose a new --run_dir."
            )


def _check_measured(run: RunFolder, metric: str) -> None:
    """A finished round is not measured again, and an earlier release or task may have had other metrics."""
    rounds = read_status(run.path).rounds if run.ledger_path.is_file() else []
    for saved in (entry["metrics"] for entry in rounds):
        if saved and metric not in saved:
            raise InputError(
                f"{run.path} was run without the metric {shown(metric)}. "
                f"Set --metric to one of {listed(saved)}, or choose a new --run_dir."
            )


def _check_same_data(setup: Setup) -> str:
    """Returns a hash of the run's texts and gold labels. Scores from before a change would not pair with later ones."""
    run = setup.data.run
    dataset = setup.data.run.dataset
    tested = sorted(zip((item.text for item in dataset.test.items), dataset.test.labels, strict=True))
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


def _flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if key in ("descriptions", "renamed", "label_map") or not isinstance(value, Mapping):
            flat[f"{prefix}{key}"] = value
        else:
            flat |= {f"{prefix}{key}": value.get("class_path")} | _flat(value, f"{prefix}{key}.")
    return flat


def _runs_in(root: Path) -> list[RunFolder]:
    return [RunFolder(path.parent) for path in sorted(root.glob("runs/*/*/ledger.sqlite"))]


def _run(name: str, seed: int, setup: Setup, run: RunFolder, root: Path) -> Outcome:
    llm = setup.annotation.llm
    setup.budget.max_usd = _kept_cap(root, setup.budget.max_usd)
    if isinstance(llm, OpenAIAnnotator):
        llm.go_without_batches("compare")
        _share_purse(llm, setup, [other for other in _runs_in(root) if other.path != run.path])

    def save_config() -> None:
        setup.data.run.ledger.state.compared_on = _check_same_data(setup)
        run.save_config(yaml.safe_dump(dict(setup.config), sort_keys=False))

    where: dict[str, Any] = {"run_dir": run.path, "seed": seed}
    if setup.selection:
        status = _select_and_prompt(replace(setup.selection, max_usd=setup.budget.max_usd), setup, where, save_config)
    else:
        parts = [setup.acquisition, setup.annotation, setup.budget]
        status = fit_rounds(
            setup.model,
            setup.data,
            setup.make_trainer,
            callbacks=parts,
            on_checked=save_config,
            load_weights=False,
            **where,
        )
    if status.state != "done" or not status.rounds:
        raise RunStopped(
            f"{run.path} is {status.state} with no result. Every method needs a budget of labels to spend."
        )
    task = setup.data.task
    truth = setup.data.run.dataset.test.labels
    usd = setup.cost_alone(status.tokens["input"], status.tokens["output"], status.usd)
    majority = task.metrics([task.commonest(truth)] * len(truth), truth)
    return Outcome(name, seed, status.rounds, usd, majority)


def _select_and_prompt(selection: Selection, setup: Setup, where: dict[str, Any], save: Callable[[], None]) -> Status:
    """The status has one round: all the labels that the method used, and the prompted model's metrics."""
    data = setup.data
    say(f"`method` is {type(selection.method).__name__}, so this run prompts a frozen model and tunes nothing.")
    select_examples(selection, data, setup.annotation, on_checked=save, **where)
    with prompted_model(selection.model, data, selection.prompting, max_usd=selection.max_usd, **where) as model:
        ledger = model.run.ledger
        outputs = ledger.outputs.at(ledger.last_answer())
        if (outputs.measured or {}).keys() != set(_metric_names(setup)):  # an earlier release's meant other things
            outputs.measured = model.measure(model.run.dataset.test)
        status = summarise(ledger)
        entry = {"round": 1, **status.labels, "metrics": outputs.measured}
    say(round_line(entry))
    return replace(status, rounds=[entry])


def _kept_cap(root: Path, named: float | None) -> float | None:
    """A comparison has no ledger of its own, so a file keeps the cap on all its runs for the next command."""
    path = root / "max_usd.txt"
    if named is None:
        return float(path.read_text(encoding="utf-8")) if path.is_file() else None
    with write_whole(path) as partial:
        partial.write_text(f"{named}\n", encoding="utf-8")
    return named


def _share_purse(llm: OpenAIAnnotator, setup: Setup, others: Sequence[RunFolder]) -> None:
    """The other runs' replies are this one's for free, and their spending counts against its cap."""
    bought: dict[str, list[Reply]] = {}
    for other in others:
        with other.reading() as ledger:
            for digest, replies in ledger.replies_by_digest().items():
                bought[digest] = max(bought.get(digest, []), replies, key=len)
            if setup.budget.max_usd is not None:
                setup.budget.max_usd = max(0.0, setup.budget.max_usd - ledger.spending().most_usd)
    llm.bought = bought
