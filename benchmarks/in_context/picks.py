"""How good are the picks themselves? With no language model, each test text gets the label of its nearest pick.

It reads the run folders of `python -m benchmarks.in_context`.
"""

import argparse
from pathlib import Path
from statistics import fmean

from benchmarks import kept
from benchmarks.in_context.tables import KEY, PICKS
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.text_limits import DEFAULT_ENCODER
from imfl_pl.tables.read import read_table


def measure(run: Path, embedder: Embedder) -> dict[str, object] | None:
    with RunFolder(run).reading() as ledger:
        picks = list(ledger.picks().values()) if ledger.state.selection and ledger.state.finished else []
    if not picks:
        return None
    *_, model, name, seed, method = run.parents[2].parts
    test = read_table(run.parents[3] / "test.jsonl", {}).rows
    known, new = embedder.embed([one.item.text for one in picks]), embedder.embed([row["text"] for row in test])
    nearest = zip((new @ known.T).argmax(1), test, strict=True)
    return {
        **{"model": model, "set": name, "method": method, "seed": seed.removeprefix("seed-")},
        "accuracy": fmean(picks[place].label == row["label"] for place, row in nearest),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run-dir", type=Path, required=True)
    embedder = Embedder(DEFAULT_ENCODER)
    embedder.follow(None)
    runs = sorted(path.parent for path in parser.parse_args().run_dir.glob("*/*/seed-*/*/runs/*/*/ledger.sqlite"))
    kept.update(PICKS, [row for run in runs if (row := measure(run, embedder))], KEY)


if __name__ == "__main__":
    main()
