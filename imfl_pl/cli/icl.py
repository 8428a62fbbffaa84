"""Prompt a frozen model with labelled examples. With no --input, print its metrics on the run's test set."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imfl_pl.cli import DONE
from imfl_pl.cli.options import add_input_options, stated_format
from imfl_pl.console import printable, say, unsaid
from imfl_pl.errors import InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.project.quick_check import format_of_pool, quick_check
from imfl_pl.status.status import summarise
from imfl_pl.tables.read import read_long, read_long_like
from imfl_pl.tables.table import FileFormat

if TYPE_CHECKING:
    from imfl_pl.icl import PromptedModel

_EPILOG = (
    "The arguments of `imfl fit` apply too, on top of the run's own config. The prompt is set by --icl.retrieval, "
    ".shots, .nearest_last, .max_tokens, .calibrate, .channel, .samples, .temperature, .reasoning and .use, which "
    "`imfl select --help` explains. The examples are the run's, if there is one, and `data.initial_labels`."
)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="imfl icl",
        usage="%(prog)s [RUN_DIR] [--input FILE] [--output FILE] [--show_prompt [TEXT]] [--config FILE] [--KEY VALUE]",
        description=__doc__,
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    parser.add_argument("--input", metavar="FILE", help="texts to predict; if it has labels, the metrics are printed")
    parser.add_argument("--output", metavar="FILE", help="the input's rows, with `prediction` and `confidence` added")
    parser.add_argument("--show_prompt", nargs="?", const="", metavar="TEXT", help="print a prompt, and ask nothing")
    add_input_options(parser, has_labels=True)
    run = RunFolder(arguments[0]) if arguments and not arguments[0].startswith("-") else None
    options, rest = parser.parse_known_args(arguments[bool(run) :])
    if options.output and not options.input:
        parser.error("--output needs --input")
    if options.unmarked and not options.input:
        parser.error("--unmarked needs --input; for the test set, give --data.task.unmarked")
    if run:
        run.require()
        rest = [*["--config", str(run.config_path)] * run.config_path.is_file(), "--run_dir", str(run.path), *rest]
    _check_input(options, quick_check("icl", rest))
    from imfl_pl.icl import prompted_model
    from imfl_pl.project.settings import Settings

    settings = Settings("icl", __doc__, rest, model="EmbeddingProbe")
    seed = settings.seed
    cap = settings.parts["budget"].max_usd
    with prompted_model(
        settings.frozen, settings.datamodule, settings.prompting, run_dir=settings.run_dir, seed=seed, max_usd=cap
    ) as model:
        say(f"Prompting {model.title} with {len(model.examples):,} labelled examples (run folder: {settings.run_dir}).")
        status = summarise(model.run.ledger)
        if status.selection and status.state != "done":
            say(f"The selection is not finished. `imfl select --run_dir {settings.run_dir}` goes on with it.")
        if options.show_prompt is not None:
            print(printable(model.prompt(options.show_prompt)))
        else:
            _predict(model, options)
    return DONE


def _check_input(options: argparse.Namespace, given: dict[str, Any]) -> None:
    """For the columns that flags name, before torch loads."""
    needed = dict.fromkeys(options.text_column, "--text_column")
    needed |= {options.label_column: "--label_column"} if options.label_column else {}
    if needed and Path(options.input or "").is_file():
        with unsaid():
            stated = stated_format(options)
            if stated == FileFormat():
                read_long_like(options.input, needed, format_of_pool(given))
            else:
                read_long(options.input, needed, stated)


def _predict(model: "PromptedModel", options: argparse.Namespace) -> None:
    reading = (options.text_column, options.label_column, stated_format(options), options.unmarked)
    if not options.input:
        test = model.run.evaluation_set()
        if not test.items:
            raise InputError("There is no test set to measure on. Give --input, or set `data.test`.")
        print(json.dumps(model.measure(test), indent=2))
        return
    is_marked = not options.output or options.label_column or model.has_labels(options.input, *reading)
    if options.output:
        count = model.predict_file(options.input, options.output, options.text_column, stated_format(options))
        say(f"Wrote {count:,} rows to {options.output}.")
    if is_marked:
        print(json.dumps(model.test(options.input, *reading), indent=2))
