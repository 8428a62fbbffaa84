"""The arguments of a class, read from its source. Importing it would load torch, which takes seconds."""

import ast
import functools
import importlib.util
import re
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_CONFIGURABLE = (".", "annotators", "icl", "prompting", "rounds", "selection", "students", "tasks")


@functools.cache
def arguments_of(name: str) -> frozenset[str] | None:
    """Of a shipped class, or of Lightning's Trainer. None where the source does not settle them."""
    path = _homes().get(name)
    if path is None:
        return None
    kind = next(one for one in ast.parse(path.read_bytes()).body if isinstance(one, ast.ClassDef) and one.name == name)
    for part in kind.body:
        if isinstance(part, ast.FunctionDef) and part.name == "__init__":
            own = part.args
            return None if own.kwarg else frozenset(one.arg for one in [*own.args[1:], *own.kwonlyargs])
    if kind.decorator_list and not kind.bases:  # a dataclass
        return frozenset(ast.unparse(part.target) for part in kind.body if isinstance(part, ast.AnnAssign))
    inherited = (arguments_of(ast.unparse(base)) for base in kind.bases)
    return None if kind.decorator_list else next((found for found in inherited if found is not None), None)


@functools.cache
def _homes() -> dict[str, Path | None]:
    """By class. A name that two classes have has none."""
    lightning = importlib.util.find_spec("lightning")
    assert lightning and lightning.origin
    paths = [path for folder in _CONFIGURABLE for path in (_PACKAGE / folder).glob("*.py")]
    homes: dict[str, Path | None] = {}
    for path in [*paths, *Path(lightning.origin).parent.glob("pytorch/trainer/trainer.py")]:
        for name in re.findall(r"(?m)^class (\w+)", path.read_text(encoding="utf-8")):
            homes[name] = None if name in homes else path
    return homes
