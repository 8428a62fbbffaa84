"""A run's `config.yaml`, whose first line says where the run was when it was saved."""

import json
from pathlib import Path

from imfl_pl.tables import write_whole

_HOME = "# Saved in "


def save(path: Path, text: str) -> None:
    with write_whole(path) as partial:
        partial.write_text(f"{_HOME}{json.dumps(str(path.parent.resolve()))}\n{text}", encoding="utf-8")


def home_of(path: Path) -> str | None:
    """None for one of format 1."""
    with path.open(encoding="utf-8", errors="replace") as file:
        line = file.readline()
    try:
        return json.loads(line.removeprefix(_HOME)) if line.startswith(_HOME) else None
    except ValueError:
        return None
