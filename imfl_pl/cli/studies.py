"""The commands that set configs side by side: `pilot` for annotators, and `compare` for methods."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from imfl_pl.cli.showing import as_progress, show
from imfl_pl.console import say
from imfl_pl.errors import InputError, RunStopped, listed
from imfl_pl.project.config import Config
from imfl_pl.project.project import Project
from imfl_pl.project.quick_check import quick_check

if TYPE_CHECKING:
    from imfl_pl.experiments import Setup
    from imfl_pl.project.settings import Settings

MOST_SEEDS = 1000
METHODS = (
    "Random",
    "KMeans",
    "Diversity",
    "FacilityLocation",
    "FastVoteK",
    "VoteK",
    "LeastConfidence",
    "Perplexity",
    "AdaICLBase",
    "AdaICL",
    "AdaICLPlus",
    "ActivePrompt",
    "LearnedPolicy",
    "BestOfN",
    "LatentConcept",
)


def pilot(annotators: Sequence[str] = (), *, items: int = 100, overrides: list[str]) -> None:
    """Try LLM annotators on a few labelled items, with no, random and similar examples. Replies are paid for once.

    The arguments of `imfl fit` apply to all, and each annotator's config is stacked on top.

    Args:
        annotators: The configs to set side by side: each a path or a shipped name, or several joined by +.
        items: How many labelled items to use.
    """
    configs = _variants(annotators, overrides) or {"": Config.of_arguments(overrides)}
    settings = {name: settings_of(config) for name, config in configs.items()}
    from imfl_pl import experiments

    first = next(iter(settings.values()))
    llm = first.annotation.llm
    title = llm.title if llm else "The config"
    setups = {name or title: one.setup for name, one in settings.items()}
    study = experiments.pilot(setups, first.run_dir, items, first.seed, first.reworded)
    show(study.markdown().removesuffix("\n"))
    if study.stopped:
        raise RunStopped(next(iter(study.stopped.values())))
    say(f"Wrote results.md and results.csv in {first.run_dir / 'pilot'}.")


def compare(
    methods: Sequence[str] = (),
    *,
    run_dir: str = "lightning_logs/compare",
    seeds: int = 3,
    metric: str | None = None,
    overrides: list[str],
) -> None:
    """Run configs over seeds on the same splits, and write a table and a plot. The same command resumes.

    The arguments of `imfl fit` apply to all, and each method's config is stacked on top.

    Args:
        methods: The configs to set side by side: each a path or a shipped name, or several joined by +. A method of
            `imfl select` can stand for a config: its examples are prompted with.
        run_dir: The folder for the runs and the results.
        seeds: How many, counting up.
        metric: What the table shows. Unset: the task's main one.
    """
    configs = _variants(methods, overrides)
    if not configs:
        raise InputError(
            "Name the configs to compare before any flag, as in "
            "`imfl compare experiment/imfl experiment/human-1x --config mine.yaml`."
        )
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"--seeds is {seeds}. It is how many seeds to run: set it from 1 to {MOST_SEEDS}.")
    first = Project.of_config(next(iter(configs.values()))).settings().seed
    from imfl_pl import experiments

    makers = {name: functools.partial(_setup, config) for name, config in configs.items()}
    with as_progress():
        comparison = experiments.compare(makers, range(first, first + seeds), run_dir, metric)
    show(comparison.markdown().removesuffix("\n"))
    say(f"Wrote results.md, results.csv, rounds.csv and quality.png in {run_dir}.")


def settings_of(config: Config) -> "Settings":
    """Build the parts for a command that trains no student, so that its config need not name one."""
    quick_check(config)
    from imfl_pl.project.settings import Settings

    return Settings(config, needs_a_student=False)


def _setup(config: Config, seed: int) -> "Setup":
    return Project.of_config(config.with_flag("seed_everything", str(seed))).settings().setup


def _variants(words: Sequence[str], shared: Sequence[str]) -> dict[str, Config]:
    """Stack each variant's configs on the `shared` arguments, and name it after them."""
    variants = {}
    for word in words:
        parts = [word] if Path(word).is_file() else word.split("+")
        name = "+".join(Path(part).name.removesuffix(".yaml").removesuffix(".yml") for part in parts)
        if name in variants:
            raise InputError(f"Two of {listed(words)} are both called {name}. Give each once, under its own name.")
        own = [f"--method={part}" if part in METHODS else f"--config={part}" for part in parts]
        methods = [flag for flag in own if flag.startswith("--method")]  # first too, since shared flags may be theirs
        variants[name] = Config.of_arguments([*methods, *shared, *own])
    return variants
