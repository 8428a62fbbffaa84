"""Writes docs/reference/config.md from the signatures and docstrings that the command line is built of: `make docs`."""

import inspect
import json
from pathlib import Path

import docstring_parser
from lightning.pytorch.cli import LightningArgumentParser

import imfl_pl.icl  # noqa: F401  # for its selectors
from imfl_pl import ActiveDataModule
from imfl_pl.annotators import Annotator
from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from imfl_pl.project.settings import add_run_options
from imfl_pl.prompting.few_shot import Prompting
from imfl_pl.prompting.reasoning import Reasoned
from imfl_pl.selection import Selector
from imfl_pl.students import Student
from imfl_pl.targets import Targets
from imfl_pl.tasks import Task

PAGE = Path(__file__).parents[1] / "docs/reference/config.md"
SECTIONS = {"data": ActiveDataModule, "budget": BudgetDecay, "acquisition": Acquisition, "annotation": Annotation}
CHOICES = {
    "`model`": Student,
    "`data.task`": Task,
    "`data.targets`": Targets,
    "`annotation.human` and `annotation.llm`": Annotator,
    "`acquisition.strategy` and `method`": Selector,
}
HEAD = """# Config reference

`make docs` writes this page from the code, and a test fails if the two differ.
[Commands](commands.md#configs) says how configs stack. `trainer` takes any argument of Lightning's
Trainer, and `seed_everything` a whole number. Where a key names a class, its options go under `init_args`."""


def shipped(base):
    found = {base} | {kind for child in base.__subclasses__() for kind in shipped(child)}
    found -= {Reasoned}  # made around the user's task, and never named in a config
    public = (kind for kind in found if kind.__module__.startswith("imfl_pl.") and kind.__name__[0] != "_")
    return sorted(public, key=lambda kind: kind.__name__)


def table(rows):
    lines = [f"| `{key}` | {default} | {' '.join(words.split())} |" for key, default, words in rows]
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *lines]) if lines else "It has no options."


def shown(default):
    return "required" if default is inspect.Parameter.empty else "" if default is None else f"`{json.dumps(default)}`"


def options(kind):
    """An option with no description is a KeyError."""
    texts = (part.__doc__ or "" for parent in reversed(kind.__mro__) for part in (parent, parent.__init__))
    words = {one.arg_name: one.description for text in texts for one in docstring_parser.parse(text).params}
    return table((name, shown(one.default), words[name]) for name, one in inspect.signature(kind).parameters.items())


def page():
    parser = LightningArgumentParser()
    add_run_options(parser)
    keys = (one for one in parser._actions if "help" not in one.dest and "config" not in one.dest)
    parts = [HEAD, "## At the top", table((one.dest, shown(one.default), one.help) for one in keys)]
    for key, kind in (SECTIONS | {"icl": Prompting}).items():
        parts += [f"## `{key}`", options(kind)]
    for title, base in CHOICES.items():
        parts.append(f"## Classes for {title}")
        for kind in shipped(base):
            if not inspect.isabstract(kind):
                parts += [f"### {kind.__name__}", inspect.getdoc(kind).split("\n\n")[0], options(kind)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
