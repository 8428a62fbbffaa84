"""Writes docs/reference/python.md from the signatures and docstrings of the public names: `make docs`."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil
import textwrap
from pathlib import Path

import docstring_parser

from tests import config_reference

PAGE = Path(__file__).parents[1] / "docs/reference/python.md"
HEAD = """# Python reference

<!-- fmt:off -->

This page lists what keeps working from one version to the next, under these import paths. **Whatever is not on it may
change**, and that includes the other members of these classes. `make docs` writes it from the code, and a test fails
if the two differ. [Work from Python](../how-to/project.md) and [Add a part](../how-to/extending.md) show the steps.

A `Labeller` is a function from a text to a label, or an `Annotator`. A class that is shown by its fields takes those
as its arguments. In an annotator, `job.ledger.get(key)` and `job.ledger.set(key, value)` keep working too."""
RESULTS_HEAD = """## Results

Use these by their attributes, and do not import them. [JSON](json.md) describes the fields of a status, an evaluation
and a certificate. Those that a `Project` returns also show themselves in a notebook."""
WIDTH = 100

# By section and import path. A package's section also gets the rest of its `__all__`.
SECTIONS = {
    "The front door": {"imfl_pl": "Project"},
    "A saved run": {"imfl_pl": "read_status Predictor evaluate_file export_labels export_model"},
    "The Lightning parts": {
        "imfl_pl": "fit_rounds evaluate certify ActiveDataModule RoundsCLI",
        "imfl_pl.callbacks": "",
    },
    "Errors": {"imfl_pl.errors": "InputError RunStopped"},
    "Tasks": {"imfl_pl.tasks": "Task"},
    "Students": {"imfl_pl.students": "Student", "imfl_pl.students.prediction": "Traits Curriculum"},
    "Training targets": {"imfl_pl.targets": "Targets"},
    "Annotators": {"imfl_pl.annotators": "Annotator Job"},
    "Selectors": {"imfl_pl.selection": "Selector Candidates Picks"},
    "Records": {"imfl_pl.items": "Item Question Answer Example Prompt", "imfl_pl.pool": "Pool"},
    "Language models": {"imfl_pl.lm": ""},
    "In-context learning": {"imfl_pl.icl": "select_examples prompted_model Selection PromptedModel Prompting"},
    "Experiments": {"imfl_pl.experiments": ""},
}
RESULTS = [
    "imfl_pl.project.status_text.ShownStatus",
    "imfl_pl.checks.evaluation.shown.ShownEvaluation",
    "imfl_pl.project.results.CertifiedRows",
    "imfl_pl.stats.estimate.Estimate",
    "imfl_pl.stats.forecast.Forecast",
    "imfl_pl.label_files.corrections.Imported",
    "imfl_pl.label_files.corrections.Correction",
    "imfl_pl.predict.shipping.export.ExportAgreement",
]
MEMBERS = {
    "Project": "open run_dir status plan fit label predict predict_file evaluate evaluate_on certify forecast export "
    "export_labels import_labels predictor",
    "CertifiedRows": "table table_with_sources",
    "Forecast": "texts_for",
    "Predictor": "predict probabilities predict_file validate test",
    "ActiveDataModule": "use_run",
    "Task": "caches_rows row_by_row match require target texts gold how_to_fill_in sheet_columns prompt parse "
    "training_prompt metrics credit",
    "Student": "score_items losses prepare",
    "Traits": "batches_itself shares_batches lessons",
    "Targets": "examples",
    "Annotator": "host answer prepare look_back text_limit signature",
    "Selector": "pick choose",
    "Example": "text label_index",
    "LanguageModel": "score likeliest generate",
    "PromptedModel": "predict predict_file",
}
MADE_BY_THE_RUN = {"Pool", "PromptedModel"}


def source_of(thing):
    return textwrap.dedent(inspect.getsource(thing))


def type_of(annotation):
    """An annotation is in quotes where its type is imported late."""
    is_quoted = isinstance(annotation, ast.Constant) and isinstance(annotation.value, str)
    return annotation.value if is_quoted else ast.unparse(annotation)


def parameter(node, default=None, stars=""):
    line = f"{stars}{node.arg}: {type_of(node.annotation)}"
    return f"{line} = {ast.unparse(default)}" if default else line


def signature(function, name):
    """Write a function's signature as its source has it, wrapped, and without `self`."""
    node = ast.parse(source_of(function)).body[0]
    given = node.args
    named = [one for one in given.args if one.arg not in ("self", "cls")]
    defaults = [None] * (len(named) - len(given.defaults)) + given.defaults
    parameters = list(map(parameter, named, defaults))
    if given.vararg:
        parameters.append(parameter(given.vararg, stars="*"))
    elif given.kwonlyargs:
        parameters.append("*")
    parameters += map(parameter, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        parameters.append(parameter(given.kwarg, stars="**"))
    returns = "" if node.name == "__init__" else f" -> {type_of(node.returns)}"
    line = f"{name}({', '.join(parameters)}){returns}"
    if len(line) <= WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {one}," for one in parameters), f"){returns}"])


def attributes(kind):
    """Give the source of each attribute that a class or its parents declare, with its comments, by name."""
    found = {}
    for parent in reversed(kind.__mro__):
        if not parent.__module__.startswith("imfl_pl"):
            continue
        lines = source_of(parent).splitlines()
        for node in ast.parse("\n".join(lines)).body[0].body:
            if isinstance(node, ast.Assign | ast.AnnAssign):
                first = node.lineno - 1
                while lines[first - 1].lstrip().startswith("#"):
                    first -= 1
                name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
                found[name] = "\n".join(lines[first : node.end_lineno])
    return found


def meaning(thing):
    """Word its docstring. A class has only its own, and not Lightning's or one that `dataclass` has made up."""
    text = ast.get_docstring(ast.parse(source_of(thing)).body[0]) if inspect.isclass(thing) else inspect.getdoc(thing)
    parsed = docstring_parser.parse(text or "", docstring_parser.DocstringStyle.GOOGLE)
    points = [f"- `{one.arg_name}`: {one.description}" for one in parsed.params]
    points += [f"- Raises `{one.type_name}`: {one.description}" for one in parsed.raises]
    points += [f"- Returns: {one.description}" for one in parsed.many_returns]
    return [parsed.short_description, parsed.long_description, "\n".join(" ".join(one.split()) for one in points)]


def code(*blocks):
    return "\n".join(["```python", "\n\n".join(filter(None, blocks)), "```"])


def config_heading(kind):
    """Name the heading under which the config reference describes this class's arguments, if it does."""
    for key, section in config_reference.SECTIONS.items():
        if kind is section:
            return key
    is_a_choice = any(kind in config_reference.shipped(base) for base in config_reference.CHOICES.values())
    return kind.__name__.lower() if is_a_choice and not inspect.isabstract(kind) else None


def class_entry(kind, imports):
    name = kind.__name__
    members = MEMBERS.get(name, "").split()
    declared = attributes(kind)
    heading = config_heading(kind)
    fields = [one for one in members if one in declared]
    made_by = None
    if dataclasses.is_dataclass(kind):
        fields = [one.name for one in dataclasses.fields(kind) if not one.name.startswith("_")] + fields
    elif imports and name not in MADE_BY_THE_RUN and getattr(kind.__init__, "__module__", "").startswith("imfl_pl"):
        made_by = signature(kind.__init__, name)
    body = "\n".join([f"class {name}:", *(declared[one] for one in fields)]) if fields else None
    parts = [code(imports, made_by, body)] if imports or body else []
    parts += meaning(kind)
    if heading and inspect.signature(kind).parameters:
        parts[-1] = f"[The config reference](config.md#{heading}) describes its arguments."
    for member in (one for one in members if one not in declared):
        found = inspect.getattr_static(kind, member)
        function = getattr(found, "fget", None) or getattr(found, "func", None) or getattr(kind, member)
        line = signature(function, f"{name}.{member}")
        if not callable(getattr(kind, member)):
            line = line.replace("() ->", ":")
        parts += [f"#### {name}.{member}", code(line), *meaning(function)]
    return parts


def entry(thing, imports=None):
    if inspect.isclass(thing):
        return [f"### {thing.__name__}", *class_entry(thing, imports)]
    return [f"### {thing.__name__}", code(imports, signature(thing, thing.__name__)), *meaning(thing)]


def page():
    package = importlib.import_module("imfl_pl")
    parts = [HEAD]
    for title, modules in SECTIONS.items():
        parts.append(f"## {title}")
        for path, first in modules.items():
            module = importlib.import_module(path)
            rest = [] if module is package else sorted(getattr(module, "__all__", []))
            for name in dict.fromkeys(first.split() + rest):
                imports = f"from {path} import {name}"
                if module is not package and name in package.__all__:
                    imports += "  # or from imfl_pl"
                parts += entry(getattr(module, name), imports)
        if title == "The front door":
            parts.append(RESULTS_HEAD)
            for path in RESULTS:
                parts += entry(pkgutil.resolve_name(path))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
