"""The command line that `compare` and `pilot` share: the configs to set side by side, and then `fit`'s arguments."""

import argparse
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from imfl_pl.errors import InputError, listed

METHODS = (
    *("Random", "KMeans", "Diversity", "FacilityLocation", "FastVoteK", "VoteK", "LeastConfidence", "Perplexity"),
    *("AdaICLBase", "AdaICL", "AdaICLPlus", "ActivePrompt", "LearnedPolicy", "BestOfN", "LatentConcept"),
)


def study_parser(command: str, description: str | None, variant: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=f"imfl {command}",
        description=description,
        usage=f"%(prog)s {variant} --config FILE [--run_dir DIR] [options] [--KEY VALUE ...]",
        epilog="The configs to set side by side come first: each a path or a shipped name, or several joined by +. "
        "The arguments of `imfl fit` follow. They apply to all, and each of the first configs is stacked on top.",
        allow_abbrev=False,
    )


def parse_study(
    parser: argparse.ArgumentParser, arguments: Sequence[str]
) -> tuple[argparse.Namespace, list[str], dict[str, list[str]]]:
    """The study's own options, the arguments that all share, and each variant's arguments by its name."""
    words = list(takewhile(lambda word: not word.startswith("-"), arguments))
    options, shared = parser.parse_known_args(arguments[len(words) :])
    variants = {}
    for word in words:
        configs = [word] if Path(word).is_file() else word.split("+")
        name = "+".join(Path(config).name.removesuffix(".yaml").removesuffix(".yml") for config in configs)
        if name in variants:
            raise InputError(f"Two of {listed(words)} are both called {name}. Give each once, under its own name.")
        flags = (("--method" if config in METHODS else "--config", config) for config in configs)
        ahead = [part for config in configs if config in METHODS for part in ("--method", config)]  # of its own flags
        variants[name] = [*ahead, *shared, *(part for flag in flags for part in flag)]
    return options, shared, variants
