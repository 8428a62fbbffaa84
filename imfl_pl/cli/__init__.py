"""The `imfl` command. A subcommand's module is imported only when it runs, so the quick ones stay quick."""

import argparse
import importlib
import io
import re
import sqlite3
import sys
from collections.abc import Sequence

from imfl_pl.cli.options import quieten_libraries
from imfl_pl.cli.pipes import outliving_readers
from imfl_pl.console import each_remark_once, is_muted, say
from imfl_pl.device import running_on
from imfl_pl.errors import InputError, RunStopped, describe_file_error

DONE = 0
STOPPED = 1
BAD_INPUT = 2
WAITING = 75

_COMMANDS = {
    "init": "look at a file and write a config for it",
    "plan": "show what was read, the quotas, a prompt and the cost to expect; spends nothing",
    "label": "run the rounds, with a page on which you label",
    "fit": "run the rounds with sheets, the terminal or Label Studio, or resume them",
    "status": "show where a run stands",
    "export": "write a run's labels, or its tuned model",
    "import": "read corrections from an edited export or predictions",
    "predict": "label a file with a run's student",
    "evaluate": "measure the student on fresh random texts, with intervals and a page to send",
    "certify": "label every row of the pool's file, at a guaranteed accuracy",
    "test": "measure a run's student on a labelled file",
    "select": "pick the examples for a frozen model's prompt, and have them labelled",
    "icl": "prompt a frozen model with labelled examples: predictions, metrics or the prompt",
    "pilot": "try LLM annotators on a few labelled items, before spending a budget",
    "compare": "run configs over seeds on the same splits, and write a table and a plot",
}


def main(arguments: Sequence[str] | None = None) -> int:
    code = _run(arguments)
    return DONE if is_muted() else code  # a helper that failed would have the lead killed before it had said why


def _run(arguments: Sequence[str] | None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' texts may not fit the terminal's encoding
    quieten_libraries()
    if "" not in sys.path:
        sys.path.append("")  # so that a `class_path` can name a class in the working folder
    parser = argparse.ArgumentParser(
        prog="imfl",
        description="Turn unlabelled texts, a little expert time and an LLM into a small tuned model.",
        epilog="Exit codes: 0 done; 75 waiting for people; 2 bad input or config; 1 stopped for another reason.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    try:
        command = parser.parse_args(arguments[:1]).command
        module = "import_" if command == "import" else command
        with outliving_readers(), each_remark_once(), running_on(None):
            if command in ("plan", "fit", "select"):  # whose modules load torch
                from imfl_pl.project.quick_check import quick_check

                quick_check(command, arguments[1:])
            return importlib.import_module(f"{__name__}.{module}").main(arguments[1:])
    except SystemExit as ending:  # from --help, --print_config, a usage error, or Lightning on Ctrl-C
        if isinstance(ending.__context__, KeyboardInterrupt):
            return _interrupted()
        return int(ending.code or DONE)
    except KeyboardInterrupt:
        return _interrupted()
    except InputError as error:
        say(f"Error: {_in_flags(str(error), arguments[0])}")
        return BAD_INPUT
    except RunStopped as error:
        say(f"Stopped: {error}\nEvery answer so far is saved. Run the same command to go on.")
        return STOPPED
    except (OSError, sqlite3.OperationalError) as error:
        say(f"Stopped: {describe_file_error(error)}")
        return STOPPED
    except MemoryError:
        say("Stopped: the memory ran out. Every answer so far is saved. Use a smaller file or model, or free memory.")
        return STOPPED


def _in_flags(message: str, command: str) -> str:
    """These commands take a file's format from flags, and not from a config."""
    takes_flags = command in ("init", "label", "import", "predict", "test", "evaluate")
    return re.sub("`(worksheet|separator|encoding|columns)`", r"`--\1`", message) if takes_flags else message


def _interrupted() -> int:
    say("Interrupted. Every answer so far is saved. Run the same command to go on.")
    return STOPPED
