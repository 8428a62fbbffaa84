"""The run's copy of the pool in older formats. Formats 1 and 2 wrote it as JSON Lines, and format 1 kept no digest."""

import functools
import json
import operator
from collections.abc import Iterable, Iterator
from pathlib import Path

from imfl_pl.console import say
from imfl_pl.items import id_key, item_ids
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.results import Scope
from imfl_pl.pool.pool import PoolRow


def load_json_lines(path: Path) -> Iterator[PoolRow]:
    """Read the rows of a `pool.jsonl`."""
    with path.open(encoding="utf-8") as file:
        for line in file:
            yield PoolRow(**json.loads(line))


def seems_whole(path: Path, rows: Iterable[PoolRow], ledger: Ledger) -> bool:
    """Say whether a copy with no digest can be read. A cut between two lines shows only in the rows that it took."""
    asked = item_ids(ledger.asked())
    has_rows = False
    try:
        for row in rows:
            asked.discard(row.item)
            has_rows = True
    except (OSError, ValueError, TypeError):
        return False
    if asked and has_rows:
        say(
            f"{len(asked):,} texts that the run asked about are not in {path}. If you did not take "
            "them out of the pool, it is cut short: `imfl fit` writes it again."
        )
    return has_rows


def scope_of(rows: Iterable[PoolRow], ledger: Ledger) -> Scope:
    """Work out the scope, which format 1 did not record, from the rows that the run last read."""
    keys = [id_key(row.id) for row in rows if not row.left_out]
    return {"texts": len(keys), "ids": functools.reduce(operator.xor, keys, 0), "labels": ledger.fixed_labels()}
