"""Measure a run's student on random texts that the person labels, or on a labelled file. Prints a summary, and writes
a page to send. Any --config FILE or --KEY VALUE is added to the run's own config, for instance to change who labels.
"""

import argparse
import contextlib
import json
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

from imfl_pl.cli import DONE, WAITING
from imfl_pl.cli.asking_llm import callbacks_to_ask_with, keep_named_cap
from imfl_pl.cli.options import add_input_options, run_parser, stated_format
from imfl_pl.console import is_muted, printable, say
from imfl_pl.errors import InputError, listed
from imfl_pl.project.config_stack import saved_arguments
from imfl_pl.project.quick_check import quick_check
from imfl_pl.stats.intervals import require_share
from imfl_pl.status.status import read_status
from imfl_pl.tables.table import FileFormat

if TYPE_CHECKING:
    from imfl_pl.checks.evaluation.figures import Evaluation


def main(arguments: list[str]) -> int:
    parser = run_parser("evaluate", __doc__)
    parser.allow_abbrev = False  # or a key of the config could be taken for one of these
    parser.add_argument(
        "--items", type=int, metavar="N", help="how many texts; default: as last time, and at first 200"
    )
    parser.add_argument("--confidence", type=float, default=0.9, help="the level of the intervals; default: 0.9")
    parser.add_argument("--input", metavar="FILE", help="texts with their labels, in place of a random sample")
    parser.add_argument("--html", metavar="FILE", help="the page; default: evaluation.html in the run's folder")
    parser.add_argument("--with_texts", action="store_true", help="list on the page the texts that it got wrong")
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of the summary")
    parser.add_argument(
        "--ask_llm",
        action=argparse.BooleanOptionalAction,
        help="ask the run's LLM about the texts, to measure it too; default: only one that is free",
    )
    add_input_options(parser, has_labels=True)
    options, overrides = parser.parse_known_args(arguments)
    require_share("--confidence", options.confidence)
    with contextlib.redirect_stdout(sys.stderr):  # Lightning's own bars, and a terminal's questions, are no result
        evaluation = _of_a_sample(options, overrides) if options.input is None else _of_a_file(options, overrides)
    if is_muted():
        return DONE
    if evaluation is None:
        place = read_status(options.run_dir).waiting_on
        waiting = json.dumps({"state": "waiting", "waiting_on": place}, indent=2)
        print(waiting if options.json else printable(f"{options.run_dir}: waiting on {place}"))
        return WAITING
    from imfl_pl.checks.evaluation.wording import summary

    if options.json:
        print(json.dumps({"state": "done"} | asdict(evaluation), indent=2))
    else:
        print(printable(summary(evaluation)))
    for line in [*(f"Warning: {warning}" for warning in evaluation.warnings), *evaluation.notes] * options.json:
        say(line)
    say(f"Wrote the page {evaluation.html}.")
    return DONE


def _of_a_sample(options: argparse.Namespace, overrides: list[str]) -> "Evaluation | None":
    if options.text_column or options.label_column or options.unmarked or stated_format(options) != FileFormat():
        raise InputError("The flags for a file's columns and format are for --input. Give that too, or leave them out.")
    quick_check("evaluate", words := saved_arguments("evaluate", options.run_dir, overrides))
    from imfl_pl.checks.evaluation.evaluate import check_request, evaluate
    from imfl_pl.project.settings import Settings

    check_request(options.items, options.confidence)
    settings = Settings("evaluate", None, words)
    if options.ask_llm:
        keep_named_cap(settings)
    return evaluate(
        settings.model,
        settings.datamodule,
        settings.make_trainer,
        callbacks=list(settings.parts.values()),
        run_dir=options.run_dir,
        seed=settings.seed,
        reworded=settings.config["reworded"],
        items=options.items,
        confidence=options.confidence,
        html=options.html,
        with_texts=options.with_texts,
        load_weights=False,
        ask_llm=options.ask_llm,
    )


def _of_a_file(options: argparse.Namespace, overrides: list[str]) -> "Evaluation":
    unused = [] if options.ask_llm else list(overrides)
    if options.items is not None:
        unused.insert(0, "--items")
    if unused:
        raise InputError(f"--input measures on every row of the file and asks nobody, so leave out {listed(unused)}.")
    from imfl_pl.checks.evaluation.labelled_file import evaluate_file

    return evaluate_file(
        options.run_dir,
        options.input,
        confidence=options.confidence,
        html=options.html,
        with_texts=options.with_texts,
        text_columns=options.text_column,
        label_column=options.label_column,
        stated=stated_format(options),
        unmarked=options.unmarked,
        ask_llm=options.ask_llm,
        callbacks=callbacks_to_ask_with("evaluate", options.run_dir, overrides) if options.ask_llm else (),
    )
