"""The names under which released programs know what has moved."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# From a released module to the modules that now hold its names.
MODULES = {
    "budget": ["run.budget", "run.state"],
    "callbacks.acquisition": ["callbacks.steps", "rounds.acquire"],
    "callbacks.annotation": ["callbacks.steps", "rounds.annotate"],
    "callbacks.assessment": ["rounds.assess"],
    "callbacks.base": ["callbacks.steps", "callbacks.shared_work"],
    "callbacks.budget_decay": ["callbacks.steps", "rounds.schedule"],
    "callbacks.candidates": ["rounds.candidates"],
    "callbacks.rounds": ["callbacks.steps", "rounds.tuning", "datamodule"],
    "callbacks.teamwork": ["callbacks.shared_work"],
    "columns": ["pool.keys", "pool.arrow_rows"],
    "continuity": ["pool.continuity"],
    "corrections": ["results.corrections"],
    "dataset": ["pool.dataset"],
    "experiments.statistics": ["intervals"],
    "export": ["results.export"],
    "file_predictor": ["results.file_predictor"],
    "judging": ["rounds.judging"],
    "ledger": ["run.ledger"],
    "metrics": ["students.prediction"],
    "opening": ["rounds.opening"],
    "predictor": ["results.predictor"],
    "report": ["run.report", "run.advice"],
    "rounds_cli": ["loop.rounds_cli"],
    "row_files": ["pool.cache"],
    "rows": ["pool.rows"],
    "run_folder": ["run.folder"],
    "status": ["run.status"],
    "weights": ["students.weights"],
}
# From a module that is still there to the modules that have taken some of its names.
NAMES = {
    "lm.attention": ["lm.families"],
    "annotators.openai": ["annotators.buyer"],
    "callbacks.evaluation": ["rounds.fit_plan"],
    "datamodule": ["rounds.fit_plan"],
    "pool": ["pool.labelled_files", "pool.saved_rows"],
    "tables.workbook": ["tables.workbook_reader"],
    "tasks.base": ["tasks.prompts"],
    "tasks.replies": ["tasks.marked_answers"],
    "team": ["launch"],
}
TASK_METHODS = {"lesson": "training_prompt"}


class _MovedModules(MetaPathFinder, Loader):
    """A module with one home is that very module. One that was split holds the names of all its homes."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != __package__:
            return None
        if old in NAMES and (spec := PathFinder.find_spec(name, path)) and type(spec.loader) is SourceFileLoader:
            spec.loader = _WithMovedNames(name, spec.loader.path)
            return spec
        return ModuleSpec(name, self) if old in MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        homes = _homes(MODULES, module)
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]
        for home in reversed(homes):
            vars(module).update({name: value for name, value in vars(home).items() if not name.startswith("__")})


class _WithMovedNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        def moved(name: str) -> Any:
            # `from package import module` asks for the name first, and must not set off other imports.
            is_module = PathFinder.find_spec(name, vars(module).get("__path__", []))
            for home in [] if name.startswith("_") or is_module else _homes(NAMES, module):
                if name in vars(home):
                    return vars(home)[name]
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        super().exec_module(module)
        vars(module)["__getattr__"] = moved


def _homes(table: dict[str, list[str]], module: ModuleType) -> list[ModuleType]:
    return [importlib.import_module(f".{home}", __package__) for home in table[module.__name__.partition(".")[2]]]


def install() -> None:
    sys.meta_path.insert(0, _MovedModules())


def moved_attribute(data: Any, name: str) -> Any:
    """What `ActiveDataModule` held itself, and is now its fit's or its run's."""
    if name == "trainable_labels":
        return data.ledger.trainable
    for holder in (vars(data).get("plan"), vars(data).get("run")):
        if not name.startswith("_") and hasattr(holder, name):
            return getattr(holder, name)
    raise AttributeError(f"{type(data).__name__!r} object has no attribute {name!r}")


def share_renamed_methods(kind: type) -> None:
    """Whichever of a method's two names the nearest class defines, both names call it."""
    for old, new in TASK_METHODS.items():
        if getattr(kind, old, None) is not getattr(kind, new):
            method = next(vars(base)[name] for base in kind.__mro__ for name in (new, old) if name in vars(base))
            setattr(kind, old, method)
            setattr(kind, new, method)
