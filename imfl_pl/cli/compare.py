"""Run configs over seeds on the same splits, and write a table and a plot. The same command resumes."""

import contextlib
import functools
import sys

from imfl_pl.cli import DONE
from imfl_pl.cli.studies import parse_study, study_parser
from imfl_pl.console import printable, say
from imfl_pl.errors import InputError
from imfl_pl.project.quick_check import quick_check

MOST_SEEDS = 1000


def main(arguments: list[str]) -> int:
    parser = study_parser("compare", __doc__, "METHOD [METHOD ...]")
    parser.add_argument("--run_dir", default="lightning_logs/compare", metavar="DIR", help="default: %(default)s")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="how many, counting up (default: 3)")
    parser.add_argument("--metric", help="what the table shows (default: the task's main one)")
    parser.epilog = f"{parser.epilog} A method of `imfl select` can stand for a config: its examples are prompted with."
    options, _, methods = parse_study(parser, arguments)
    if not methods:
        raise InputError(
            "Name the configs to compare before any flag, as in "
            "`imfl compare experiment/imfl experiment/human-1x --config mine.yaml`."
        )
    if not 1 <= options.seeds <= MOST_SEEDS:
        raise InputError(f"--seeds is {options.seeds}. It is how many seeds to run: set it from 1 to {MOST_SEEDS}.")
    for words in methods.values():
        quick_check("fit", words)
    from imfl_pl.experiments import Setup, compare
    from imfl_pl.project.settings import Settings

    def make(words: list[str], seed: int) -> Setup:
        return Settings("fit", None, [*words, "--seed_everything", str(seed)]).setup

    first = Settings("fit", None, next(iter(methods.values()))).seed
    makers = {name: functools.partial(make, words) for name, words in methods.items()}
    with contextlib.redirect_stdout(sys.stderr):
        comparison = compare(makers, range(first, first + options.seeds), options.run_dir, options.metric)
    print(printable(comparison.markdown()), end="")
    say(f"Wrote results.md, results.csv, rounds.csv and quality.png in {options.run_dir}.")
    return DONE
