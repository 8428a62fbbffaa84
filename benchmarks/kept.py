"""The tables in `results/`, which a long benchmark fills part by part."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from imfl_pl.tables.write import write_table


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def update(path: Path, rows: Sequence[Mapping[str, Any]], key: Sequence[str]) -> None:
    """New rows replace those with the same key, and the others stay."""
    every = [*(read(path) if path.is_file() else []), *rows]
    by_key = {tuple(str(row[column]) for column in key): dict(row) for row in every}
    columns = list(dict.fromkeys(column for row in every for column in row))
    if rows:
        write_table(path, columns, [[by_key[one].get(column) for column in columns] for one in sorted(by_key)])
