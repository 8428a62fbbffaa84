"""The texts of a few random rows of the run's copy of the pool, however long that is."""

import numpy as np

from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.stamps import file_digest
from imfl_pl.pool.arrow_rows import read_arrow
from imfl_pl.pool.pool import draw
from imfl_pl.pool.saved_rows import load_rows

_IN_THE_POOL = ("", "duplicate")


def sample_texts(folder: RunFolder, digest: str | None, count: int) -> list[str]:
    """Draw texts from the copy, if it has the ledger's `digest`. If not, raise `ValueError` or `OSError`."""
    path = folder.pool_path
    if not path.is_file() or digest not in (None, file_digest(path)):
        raise ValueError(f"{path} is missing or damaged")
    if path.suffix == ".jsonl":
        return draw((row.text for row in load_rows(path) if row.left_out in _IN_THE_POOL), count, 0)
    import pyarrow
    from pyarrow import compute

    rows = read_arrow(path)
    usable = np.flatnonzero(compute.is_in(rows["left_out"], pyarrow.array(_IN_THE_POOL)).to_numpy())
    drawn = np.random.default_rng(0).choice(usable, min(count, len(usable)), replace=False)
    return [rows["text"][row].as_py() for row in drawn]
