"""Finding and reading YAML configs, so that labels stay text."""

import itertools
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from imfl_pl.console import remark
from imfl_pl.errors import InputError, plainly, shown
from imfl_pl.tables.text_files import read_text
from imfl_pl.tasks.classification import MOST_LABELS
from imfl_pl.tasks.tags import MOST_TAGS

SHIPPED = Path(__file__).resolve().parents[1] / "configs"
MOST_BYTES = 1_000_000
MOST_NODES = 100_000  # counted after aliases are expanded, as the characters are
MOST_CHARACTERS = 2 * MOST_BYTES
MOST_ENTRIES = 5000  # of one list or block

_TEXT_KEYS = {"labels", "label_map", "renamed", "columns", "context_columns", "instruction", "guidelines"}
_TEXT_KEYS |= {"tags", "descriptions", "final_marker", "people"}
_NAME_KEYS = {"text_column", "label_column", "id_column", "options_column", "worksheet", "separator"}
_NAME_KEYS |= {"llm_columns", "llm_probability_of", "llm_again"}
_NUMBER_WITH_A_COMMA = re.compile(r"-?\d+(?:,\d+)+")
_STR = "tag:yaml.org,2002:str"
_NULL = "tag:yaml.org,2002:null"


class _Loader(yaml.SafeLoader):
    place = ""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        """Refuse a long list while it is read, since YAML takes seconds to get to the end of one."""
        if parent is not None and len(parent.value) >= MOST_ENTRIES:
            raise InputError(
                f"{self.place}, line {parent.start_mark.line + 1} starts a list or a block that is over the limit of "
                f"{MOST_ENTRIES:,} entries. Shorten it. A task has at most {MOST_LABELS:,} labels or {MOST_TAGS} tags."
            )
        return super().compose_node(parent, index)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), "-+0123456789")


def find_config(name: str) -> Path:
    """Find a config by its path, or by the name of a shipped config such as `method/paper`."""
    shipped = _shipped_folder()
    for path in (Path(name).expanduser(), shipped / name, shipped / f"{name}.yaml"):
        if path.is_file():
            return path
    folders = sorted({path.parent for path in shipped.glob("*/*.yaml")})
    names = [f"{one.name}/{{{','.join(sorted(path.stem for path in one.glob('*.yaml')))}}}" for one in folders]
    raise InputError(f"--config {shown(name, 200)} is neither a file nor a shipped config: demo, {', '.join(names)}.")


def is_shipped(path: Path) -> bool:
    return path.resolve().is_relative_to(_shipped_folder().resolve())


def _shipped_folder() -> Path:
    return SHIPPED if SHIPPED.is_dir() else SHIPPED.parents[1] / "configs"


def read_config(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES:,} bytes, the limit for a config. Is it a data file?")
    text, notes = read_text(path)
    config = load_yaml(text, str(path))
    for note in notes:
        remark(plainly(note))
    if not isinstance(config, dict | None):
        raise InputError(f"{path} does not hold `key: value` settings. `imfl init` writes a config to start from.")
    return config or {}


def load_yaml(text: str, place: str, key: str = "") -> Any:
    """Parse YAML that stands under `key`. Under `labels` and the like, yes, no, null and 007 are read as text."""
    loader = _Loader(text if text.isprintable() else re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", text))
    loader.place = place
    try:
        root = loader.get_single_node()
        if root is None:
            return None
        _keep_text(root, key, place)
        return loader.construct_document(root)
    except InputError:
        raise
    except (yaml.YAMLError, RecursionError, ValueError) as error:  # the last for a date such as 2026-13-45
        mark = getattr(error, "problem_mark", None)
        where = f"{place}, line {mark.line + 1}" if mark else place
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else getattr(error, "problem", error)
        raise InputError(f"{where} is not valid YAML: {problem}. {_advice(text, mark.line if mark else 0)}") from None


def is_text_key(key: str) -> bool:
    return key in _TEXT_KEYS | _NAME_KEYS


def _advice(text: str, line: int) -> str:
    near = "\n".join(text.splitlines()[max(0, line - 1) : line + 1])
    if "\t" in near:
        return "It has a tab. YAML takes only spaces, for indenting and after a colon."
    if re.search(r"(?m)^ *[^\S \n]|:[^\S \n]", near):
        return "It has a space that does not break, as text pasted from a page does. Type the spaces again."
    if re.search(r'"[^"\n]*\\', near):
        return "Within double quotes a backslash is an escape. Put single quotes around a Windows path."
    return "Put quotes around text with : or # in it, and indent the keys of a block alike."


def _keep_text(root: yaml.Node, key: str, place: str) -> None:
    """Tag the values of text keys as strings, and refuse a document that its aliases make too large."""
    waiting = [(root, is_text_key(key), False)]
    nodes = 0
    characters = 0
    while waiting:
        node, is_text, is_inside = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
            if is_text and (is_inside or node.tag != _NULL):
                node.tag = _STR
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(child, is_text, is_text) for child in node.value]
        else:
            _check_block(node, place, is_text)
            for name, value in node.value:
                waiting += [(name, is_text, is_text), (value, is_text or is_text_key(str(name.value)), is_text)]
        nodes = nodes + 1
        if nodes + len(waiting) > MOST_NODES or characters > MOST_CHARACTERS:
            raise InputError(
                f"{place} holds over {MOST_NODES:,} values or {MOST_CHARACTERS:,} characters, the limit for a config. "
                "Remove its aliases."
            )


def _check_block(block: yaml.Node, place: str, is_text: bool) -> None:
    pairs = [(name, value) for name, value in block.value if isinstance(name, yaml.ScalarNode)]
    if len(pairs) < len(block.value):
        raise InputError(
            f"{place}, line {block.start_mark.line + 1} has a list or a block as a key. Put quotes around it."
        )
    twice = [name for name, count in Counter(name.value for name, _ in pairs).items() if count > 1]
    if twice:
        raise InputError(f"{place} sets {shown(twice[0])} twice in one block. Join the two.")
    for (name, value), following in itertools.zip_longest(pairs, pairs[1:]):
        if is_text or is_text_key(name.value) or not isinstance(value, yaml.ScalarNode) or value.style:
            continue
        # Within braces, the comma has ended the value and made a key of the rest.
        written = f"{value.value},{following[0].value}" if following and not following[1].value else value.value
        if _NUMBER_WITH_A_COMMA.fullmatch(written) and name.value != "devices":
            raise InputError(
                f"{place}, line {name.start_mark.line + 1}: `{name.value}` is {shown(written)}. "
                "Write a number with a point for its decimals, and with no comma."
            )
