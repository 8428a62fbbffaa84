"""Changing one value in the text of a user's config, and leaving their comments and layout as they are."""

import contextlib
from collections.abc import Iterator
from typing import Any

import yaml

from imfl_pl.errors import InputError
from imfl_pl.project.config_files import load_yaml
from imfl_pl.project.first_config import quoted
from imfl_pl.project.quick_check import flat


def with_value(text: str, key: str, value: Any) -> str | None:
    """`key` is dotted, with no `init_args`. None if the edit would not give just that change, as with an alias."""
    with contextlib.suppress(InputError, yaml.YAMLError):
        before = dict(flat("", load_yaml(text, "") or {}))
        edited = _edited(text, key, value, before.get(key))
        if dict(flat("", load_yaml(edited, ""))) == before | {key: value}:
            return edited
    return None


def _edited(text: str, key: str, value: Any, old: Any) -> str:
    nodes = dict(_entries(yaml.compose(text, yaml.SafeLoader), ""))
    (section, _, name) = key.rpartition(".")
    node = nodes.get(key)
    block = nodes.get(section)
    if isinstance(node, yaml.SequenceNode) and not node.flow_style:
        end = (text + "\n").index("\n", node.value[-1].end_mark.index)
        gap = "\n" + " " * node.start_mark.column
        start = node.start_mark.index
        new = gap.join(f"- {quoted(one)}" for one in value)
        if old == value[:-1]:  # the other lines may have comments
            start = end
            new = f"{gap}- {quoted(value[-1])}"
    elif node:
        start = node.start_mark.index
        end = node.end_mark.index
        new = quoted(value)
        new = f" {new}" if start == end else new
    elif isinstance(block, yaml.MappingNode) and block.value:
        first = block.value[0][0].start_mark
        start = end = first.index
        new = f"{name}: {quoted(value)}" + (", " if block.flow_style else f"\n{' ' * first.column}")
    else:
        start = len(text.rstrip())
        end = len(text)
        new = f"\n{section}:\n  {name}: {quoted(value)}\n"
    return text[:start] + new + text[end:]


def _entries(node: yaml.Node | None, key: str) -> Iterator[tuple[str, yaml.Node]]:
    for name, child in node.value if isinstance(node, yaml.MappingNode) else ():
        own = ".".join(part for part in (key, *str(name.value).split(".")) if part not in ("", "init_args"))
        yield own, child
        yield from _entries(child, own)
