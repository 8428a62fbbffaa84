"""Options and set-up that several subcommands share."""

import argparse
import os
import sys

from imfl_pl.tables.table import FileFormat


def run_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"imfl {command}", description=description)
    parser.add_argument("run_dir", help="the run's folder")
    return parser


def add_round_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--round", type=int, metavar="N", help="use that round's student; default: the one that the run hands over"
    )


def add_format_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--separator", help="overrules the detected separator")
    parser.add_argument("--encoding", help="overrules the detected encoding")
    parser.add_argument("--columns", nargs="+", metavar="NAME", help="names for the columns of a file with no header")
    parser.add_argument("--worksheet", help="which worksheet of a workbook to read")


def add_input_options(parser: argparse.ArgumentParser, has_labels: bool = False) -> None:
    """For a file that is read with a run's columns, unless these say otherwise."""
    parser.add_argument("--text_column", nargs="+", default=(), metavar="NAME", help="default: the run's")
    if has_labels:
        parser.add_argument("--label_column", default="", metavar="NAME", help="default: the run's, else label")
        parser.add_argument("--unmarked", choices=["untagged", "unlabelled"], help="for tags: what a row with none is")
    add_format_options(parser)


def stated_format(options: argparse.Namespace) -> FileFormat:
    return FileFormat(options.separator, options.encoding, options.columns, options.worksheet)


def quieten_libraries() -> None:
    """Call this before transformers is imported. A user's own settings stand."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
