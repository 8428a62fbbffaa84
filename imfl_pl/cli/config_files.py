"""Finding and reading YAML configs, so that labels stay text."""

import re
from pathlib import Path
from typing import Any

import yaml

from imfl_pl.errors import InputError, shown
from imfl_pl.tables.delimited import read_text

SHIPPED = Path(__file__).resolve().parents[1] / "configs"
MOST_BYTES = 1_000_000
MOST_NODES = 100_000  # counted after aliases are expanded

_TEXT_KEYS = {"labels", "label_map", "renamed", "columns", "context_columns", "instruction", "guidelines"}
_TEXT_KEYS |= {"tags", "descriptions", "final_marker"}
_NAME_KEYS = {"text_column", "label_column", "id_column", "options_column", "worksheet", "separator"}
_STR, _NULL = "tag:yaml.org,2002:str", "tag:yaml.org,2002:null"


class _Loader(yaml.SafeLoader):
    pass


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), "-+0123456789")


def find_config(name: str) -> Path:
    """A path, or the name of a shipped config such as `method/paper`."""
    shipped = SHIPPED if SHIPPED.is_dir() else SHIPPED.parents[1] / "configs"
    for path in (Path(name).expanduser(), shipped / name, shipped / f"{name}.yaml"):
        if path.is_file():
            return path
    folders = sorted({path.parent for path in shipped.glob("*/*.yaml")})
    names = [f"{one.name}/{{{','.join(sorted(path.stem for path in one.glob('*.yaml')))}}}" for one in folders]
    raise InputError(f"--config {shown(name, 200)} is neither a file nor a shipped config: demo, {', '.join(names)}.")


def read_config(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES:,} bytes, the limit for a config. Is it a data file?")
    config = load_yaml(read_text(path, None), str(path))
    if not isinstance(config, dict | None):
        raise InputError(f"{path} does not hold `key: value` settings. `imfl init` writes a config to start from.")
    return config or {}


def load_yaml(text: str, place: str, key: str = "") -> Any:
    """Under `labels` and the like, yes, no, null and 007 are read as they are written. `key` is where `text` stands."""
    loader = _Loader(text if text.isprintable() else re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", text))
    try:
        root = loader.get_single_node()
        if root is None:
            return None
        _keep_text(root, key, place)
        return loader.construct_document(root)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{place}, line {mark.line + 1}" if mark else place
        problem = getattr(error, "problem", "it is nested too deeply")
        raise InputError(f"{where} is not valid YAML: {problem}. Put quotes around text with : or # in it.") from None


def is_text_key(key: str) -> bool:
    return key in _TEXT_KEYS | _NAME_KEYS


def _keep_text(root: yaml.Node, key: str, place: str) -> None:
    waiting = [(root, is_text_key(key), False)]
    for _ in range(MOST_NODES):
        if not waiting:
            return
        node, is_text, is_inside = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            if is_text and (is_inside or node.tag != _NULL):
                node.tag = _STR
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(child, is_text, is_text) for child in node.value]
        else:
            names = [name.value for name, _ in node.value if isinstance(name, yaml.ScalarNode)]
            if len(set(names)) < len(names):
                twice = next(name for index, name in enumerate(names) if name in names[:index])
                raise InputError(f"{place} sets {shown(twice)} twice in one block. Join the two.")
            for name, value in node.value:
                waiting += [(name, is_text, is_text), (value, is_text or is_text_key(str(name.value)), is_text)]
    raise InputError(f"{place} holds over {MOST_NODES:,} values, the limit for a config. Remove its aliases.")
