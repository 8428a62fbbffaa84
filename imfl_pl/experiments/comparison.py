"""Running several configs over seeds, on the same splits and without paying twice for a request."""

import gc
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from imfl_pl.annotators import OpenAIAnnotator
from imfl_pl.callbacks import BudgetDecay
from imfl_pl.console import say
from imfl_pl.errors import InputError, RunStopped, listed
from imfl_pl.experiments.comparable import check_method, checked_digest, metric_names
from imfl_pl.experiments.results import Comparison, Outcome
from imfl_pl.experiments.setup import Setup
from imfl_pl.icl import prompted_model, select_examples
from imfl_pl.items import Reply
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.loop.fit import fit_rounds
from imfl_pl.status.status import Status, read_status, round_line, summarise
from imfl_pl.tables.whole import write_whole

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
    comparison = Comparison(_check(methods, seeds, runs, metric))
    with RunFolder(root).locked():
        paid = {path: read_status(path).usd for path in _runs_in(root)}
        for number, ((name, seed), run) in enumerate(runs.items(), 1):
            say(f"Run {number} of {len(runs)}: {name}, seed {seed}")
            comparison.outcomes.append(_outcome(name, seed, methods[name](seed), run, root, comparison.metric))
            paid[run.path] = read_status(run.path).usd
            comparison.paid_usd = sum(paid.values())
            comparison.write(root)
            gc.collect()  # a Trainer and its module refer to each other, and the next model is about to load
    return comparison


def _check(
    methods: Mapping[str, MakeSetup],
    seeds: Sequence[int],
    runs: Mapping[tuple[str, int], RunFolder],
    metric: str | None,
) -> str:
    """Find what is wrong with any method before the first one runs. Returns the metric to show."""
    tests = {}
    first = next(iter(methods))
    for name, make in methods.items():
        try:
            setup = make(seeds[0])
            metric = check_method(setup, [runs[name, seed] for seed in seeds], seeds[0], metric)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        tests[name] = {item.text for item in setup.test.items}
        if tests[name] != tests[first]:
            raise InputError(
                f"{name} has another test set than {first}, so their scores cannot be paired. "
                "Give the `data` settings once, with --config."
            )
    return str(metric)


def _runs_in(root: Path) -> list[Path]:
    return [path.parent for path in sorted(root.glob("runs/*/*/ledger.sqlite"))]


def _outcome(name: str, seed: int, setup: Setup, run: RunFolder, root: Path, metric: str) -> Outcome:
    """Run or resume one method with one seed, under the cap that all the runs in `root` share."""
    llm = setup.annotation.llm
    budget = setup.budget
    budget.max_usd = _kept_cap(root, budget.max_usd)
    if isinstance(llm, OpenAIAnnotator):
        llm.go_without_batches("compare")
        _share_replies_and_cap(llm, budget, [path for path in _runs_in(root) if path != run.path])
    status = _run(setup, run, seed)
    if status.state != "done" or not status.rounds:
        raise RunStopped(
            f"{run.path} is {status.state} with no result. Every method needs a budget of labels to spend."
        )
    rounds = []
    row: dict[str, Any] = {"method": name, "seed": seed, "round": 0, "human_labels": 0, "llm_labels": 0}
    for entry in status.rounds:
        row["round"] = entry["round"]
        row["human_labels"] += entry["human"]
        row["llm_labels"] += entry["llm"]
        rounds.append(row | entry["metrics"])
    task = setup.data.task
    truth = setup.test.labels
    usd = setup.cost_alone(status.tokens["input"], status.tokens["output"], status.usd)
    return Outcome(name, rounds, usd, task.metrics([task.commonest(truth)] * len(truth), truth)[metric])


def _run(setup: Setup, run: RunFolder, seed: int) -> Status:
    """Tune a student, or else select and prompt. That makes one round, of all its labels and the prompt's metrics."""
    data = setup.data
    where: dict[str, Any] = {"run_dir": run.path, "seed": seed}

    def save_config() -> None:
        data.run.ledger.state.compared_on = checked_digest(data.run)
        run.save_config(yaml.safe_dump(dict(setup.config), sort_keys=False))

    if not setup.selection:
        parts = [setup.acquisition, setup.annotation, setup.budget]
        return fit_rounds(
            setup.model, data, setup.make_trainer, callbacks=parts, on_checked=save_config, load_weights=False, **where
        )
    selection = replace(setup.selection, max_usd=setup.budget.max_usd)
    say(f"`method` is {type(selection.method).__name__}, so this run prompts a frozen model and tunes nothing.")
    select_examples(selection, data, setup.annotation, on_checked=save_config, **where)
    with prompted_model(selection.model, data, selection.prompting, max_usd=selection.max_usd, **where) as model:
        ledger = data.run.ledger
        outputs = ledger.outputs.at(ledger.last_answer())
        if set(outputs.measured or ()) != set(metric_names(setup)):  # an earlier release's meant other things
            outputs.measured = model.measure(setup.test)
        status = summarise(ledger)
        entry = {"round": 1, **status.labels, "metrics": outputs.measured}
    say(round_line(entry))
    return replace(status, rounds=[entry])


def _kept_cap(root: Path, named: float | None) -> float | None:
    """Give the cap on all the runs. A comparison has no ledger, so a file keeps it for the next command."""
    path = root / "max_usd.txt"
    if named is None:
        return float(path.read_text(encoding="utf-8")) if path.is_file() else None
    with write_whole(path) as partial:
        partial.write_text(f"{named}\n", encoding="utf-8")
    return named


def _share_replies_and_cap(llm: OpenAIAnnotator, budget: BudgetDecay, others: Sequence[Path]) -> None:
    """Give a run the replies of the `others` for free, and count their spending against its cap."""
    bought: dict[str, list[Reply]] = {}
    for other in others:
        with RunFolder(other).reading() as ledger:
            for digest, replies in ledger.replies_by_digest().items():
                bought[digest] = max(bought.get(digest, []), replies, key=len)
            if budget.max_usd is not None:
                budget.max_usd = max(0.0, budget.max_usd - ledger.spending().most_usd)
    llm.bought = bought
