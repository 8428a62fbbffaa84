"""The `imfl` command. A subcommand's module is imported only when it runs, so the quick ones stay quick."""

import io
import pkgutil
import re
import sqlite3
import sys
from collections.abc import Sequence

from imfl_pl.cli.parser import call
from imfl_pl.cli.pipes import outliving_readers
from imfl_pl.cli.showing import BAD_INPUT, DONE, STOPPED
from imfl_pl.console import each_remark_once, is_muted, say
from imfl_pl.device import running_on
from imfl_pl.errors import GO_ON, InputError, RunStopped, describe_file_error
from imfl_pl.project.quiet import quieten_libraries
from imfl_pl.tables.table import FORMAT_KEYS

_COMMANDS = {  # each with its function in this package
    "init": "rounds:init",
    "plan": "rounds:plan",
    "label": "label:label",
    "fit": "rounds:fit",
    "status": "status:status",
    "export": "files:export",
    "import": "files:import_",
    "predict": "files:predict",
    "evaluate": "checks:evaluate_run",
    "certify": "checks:certify_run",
    "validate": "checks:validate",
    "test": "checks:test",
    "select": "prompting:select",
    "icl": "prompting:icl",
    "pilot": "studies:pilot",
    "compare": "studies:compare",
}
_WITH_FORMAT_FLAGS = ("init", "label", "import", "predict", "test", "evaluate")  # the others take it from a config
_USAGE = """\
usage: imfl COMMAND ...

Turn unlabelled texts, a little expert time and an LLM into a small tuned model.

  init      look at a file and write a config for it
  plan      show what was read, the quotas, a prompt and the cost to expect; spends nothing
  label     run the rounds, with a page on which you label
  fit       run the rounds with sheets, the terminal or Label Studio, or resume them
  status    show where a run stands
  export    write a run's labels, or its tuned model
  import    read corrections from an edited export or predictions
  predict   label a file with a run's student
  evaluate  measure the student on fresh random texts, with intervals and a page to send
  certify   label every row of the pool's file, at a guaranteed accuracy
  validate  measure a run's student on the texts that it kept for validation
  test      measure a run's student on its test set, or on a labelled file
  select    pick the examples for a frozen model's prompt, and have them labelled
  icl       prompt a frozen model with labelled examples: predictions, metrics or the prompt
  pilot     try LLM annotators on a few labelled items, before spending a budget
  compare   run configs over seeds on the same splits, and write a table and a plot

`imfl COMMAND --help` says more.
Exit codes: 0 done; 75 waiting for people; 2 bad input or config; 1 stopped for another reason."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    command, *words = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command in ("-h", "--help"):
        print(_USAGE)
        return DONE
    if command not in _COMMANDS:
        say(f"{_USAGE}\nError: give one of these commands first.")
        return BAD_INPUT
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' texts may not fit the terminal's encoding
    quieten_libraries()
    if "" not in sys.path:
        sys.path.append("")  # so that a `class_path` can name a class in the working folder
    code = _run(command, words)
    return DONE if is_muted() else code  # a helper that failed would have the lead killed before it had said why


def _run(command: str, words: list[str]) -> int:
    try:
        with outliving_readers(), each_remark_once(), running_on(None):
            return call(command, pkgutil.resolve_name(f"{__name__}.{_COMMANDS[command]}"), words) or DONE
    except SystemExit as ending:  # from --help, --print_config, a usage error, or Lightning on Ctrl-C
        if not isinstance(ending.__context__, KeyboardInterrupt):
            return int(ending.code or DONE)
        say(f"Interrupted. {GO_ON}")
    except KeyboardInterrupt:
        say(f"Interrupted. {GO_ON}")
    except InputError as error:
        message = str(error)
        if command in _WITH_FORMAT_FLAGS:
            message = re.sub(f"`({'|'.join(FORMAT_KEYS)})`", r"`--\1`", message)
        say(f"Error: {message}")
        return BAD_INPUT
    except RunStopped as error:
        say(f"Stopped: {error}\n{GO_ON}")
    except (OSError, sqlite3.OperationalError) as error:
        say(f"Stopped: {describe_file_error(error)}")
    except MemoryError:
        say("Stopped: the memory ran out. Every answer so far is saved. Use a smaller file or model, or free memory.")
    return STOPPED
