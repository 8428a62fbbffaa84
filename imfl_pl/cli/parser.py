"""A command is a plain function. jsonargparse makes its flags and its help from the signature and the docstring.

- A parameter before the `*` is positional, and any other is a flag.
- One whose type is a dataclass stands for all of that class's fields.
- One named `overrides` takes all other words, which are the configs and keys of `imfl fit`.
"""

import inspect
import typing
from argparse import BooleanOptionalAction
from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass
from types import NoneType
from typing import Any, Literal

from jsonargparse import ArgumentParser

_OVERRIDES = "overrides"
_NO_FLAGS = {"unnamed_cells"}  # of those dataclasses' fields


def call(command: str, function: Callable[..., int | None], words: Sequence[str]) -> int | None:
    """Parse a command's words, and call its function with them."""
    parameters = inspect.signature(function).parameters
    if parameters.keys() == {_OVERRIDES}:  # so its help is that of the config
        return function(words)
    groups: dict[str, Any] = {name: one.annotation for name, one in parameters.items() if is_dataclass(one.annotation)}
    description = inspect.cleandoc(function.__doc__ or "").partition("Args:")[0]
    parser = _Parser(prog=f"imfl {command}", description=description)
    parser.add_flags(function, skip={*groups, _OVERRIDES})
    fields = {name: parser.add_flags(kind, skip=_NO_FLAGS) for name, kind in groups.items()}
    values: dict[str, Any] = {}
    if _OVERRIDES in parameters:
        words, values[_OVERRIDES] = parser.split(words)
    values |= parser.parse_args(words).as_dict()
    for name, kind in groups.items():
        values[name] = kind(**{field: values.pop(field) for field in fields[name]})
    return function(**values)


class _Parser(ArgumentParser):
    """Takes `--json` and `--labels a b`, where jsonargparse would want `--json true` and `--labels [a, b]`."""

    _parameters: Mapping[str, inspect.Parameter] = {}
    _has_positionals = False
    _flags: frozenset[str] = frozenset()

    def add_flags(self, source: Any, skip: set[Any]) -> list[str]:
        """Add the parameters of a function, or those of a class, which are all flags. Returns their names."""
        self._parameters = inspect.signature(source).parameters
        self._has_positionals = not inspect.isclass(source)
        add = self.add_function_arguments if self._has_positionals else self.add_class_arguments
        return add(source, as_group=False, skip=skip)

    def add_argument(self, *names: str, **options: Any) -> Any:
        parameter = self._parameters.get(names[0].removeprefix("--"))
        if parameter:
            is_required = parameter.default is parameter.empty
            options = {"help": options["help"], **_as_in_a_shell(parameter.annotation)}
            if not is_required:
                options["default"] = parameter.default
            if self._has_positionals and parameter.kind is not parameter.KEYWORD_ONLY:
                names = (parameter.name,)
                options.setdefault("nargs", None if is_required else "?")
            else:
                names = names[:1]
                options["required"] = is_required
        action = super().add_argument(*names, **options)
        self._flags = self._flags.union(action.option_strings)
        return action

    def split(self, words: Sequence[str]) -> tuple[list[str], list[str]]:
        """Divide the words into the command's own and the others. A value goes with the flag before it."""
        own: list[str] = []
        others: list[str] = []
        side = own
        for word in words:
            if word.startswith("--") or word in ("-c", "-h"):
                side = own if word.partition("=")[0] in self._flags else others
            side.append(word)
            if word.startswith("--") and "=" in word:  # which has its value already
                side = own
        return own, others


def _as_in_a_shell(kind: Any) -> dict[str, Any]:
    """Give the options of `add_argument` for a type. Texts are taken as they are typed, and never as YAML."""
    if kind is bool:
        return {"action": "store_true"}
    if NoneType in typing.get_args(kind):
        kind = typing.get_args(kind)[0]
    if kind is bool:
        return {"action": BooleanOptionalAction}
    if typing.get_origin(kind) is Literal:
        return {"choices": typing.get_args(kind)}
    if typing.get_origin(kind):
        return {"nargs": "*"}
    return {} if kind is str else {"type": kind}
