"""The methods that need no model, over many draws. Each test text gets the label of its nearest pick."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.in_context.sets import PICKS, POOL, SETS, TESTED
from benchmarks.leads import mean_lead
from imfl_pl import selection
from imfl_pl.cli.studies import METHODS
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.pool.text_limits import DEFAULT_ENCODER

TEXTS, DRAWS = 2000, 200
NO_MODEL = METHODS[:5]


def accuracies(name: str, data: Path, embedder: Embedder) -> np.ndarray:
    """In percent. Shape: (methods, draws)."""
    texts, labels = map(np.array, zip(*list(SETS[name].texts(data, development=False).items())[:TEXTS], strict=True))
    points, found = embedder.embed(texts.tolist()), np.empty((len(NO_MODEL), DRAWS))
    for draw in range(DRAWS):
        pool, test, _ = np.split(np.random.default_rng(draw).permutation(TEXTS), [POOL, POOL + TESTED])
        for row, method in enumerate(NO_MODEL):
            picks = pool[getattr(selection, method)().choose(points[pool], PICKS, seed=draw)]
            found[row, draw] = 100 * np.mean(labels[picks[(points[test] @ points[picks].T).argmax(1)]] == labels[test])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=SETS)
    parser.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks/setup.md lists its files")
    options, embedder = parser.parse_args(), Embedder(DEFAULT_ENCODER)
    embedder.follow(None)
    columns = []
    for name in options.sets:
        chance, *others = accuracies(name, options.data_dir, embedder)
        columns.append([f"{chance.mean():.1f}", *(mean_lead((one - chance).tolist()) for one in others)])
    rows = list(zip(NO_MODEL, *columns, strict=True))
    print(markdown_table(["Method", *(SETS[name].title for name in options.sets)], rows))


if __name__ == "__main__":
    main()
