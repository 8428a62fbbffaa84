"""How does the model's accuracy follow the labels that it is shown? It reads development texts alone."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.in_context.sets import PICKS, POOL, SETS, SHOTS
from imfl_pl import selection
from imfl_pl.annotators import LocalAnnotator
from imfl_pl.annotators.examples import choose_examples
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.experiments.reporting import markdown_table
from imfl_pl.pool.text_limits import DEFAULT_ENCODER
from imfl_pl.prompting.local import LocalPrompter

METHODS, DRAWS, TESTED = ("Random", "FastVoteK"), 20, 50
MANY = 3  # examples with the right label, from which on the texts are counted together


def outcomes(llm: LocalAnnotator, name: str, data: Path, embedder: Embedder, method: str) -> Iterator[tuple[int, bool]]:
    """For each text of each draw: how many of its examples have its label, and whether the model gave that label."""
    labelled = SETS[name].development_items(data)
    task, points = SETS[name].task(data), embedder.embed([item.text for item, _ in labelled])
    for draw in range(DRAWS):
        pool, test, _ = np.split(np.random.default_rng(draw).permutation(len(labelled)), [POOL, POOL + TESTED])
        picks = [labelled[row] for row in pool[getattr(selection, method)().choose(points[pool], PICKS, seed=draw)]]
        tested = [labelled[row] for row in test]
        similar = choose_examples([item for item, _ in tested], picks, SHOTS, "similar", embedder, draw)
        guesses = LocalPrompter(llm).guess(task, [(item, similar[item.id][::-1]) for item, _ in tested])
        for (item, true), guess in zip(tested, guesses, strict=True):
            yield sum(label == true for _, label in similar[item.id]), guess.label == true


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--data-dir", type=Path, required=True, help="docs/benchmarks/setup.md lists its files")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--prompt-format", default="plain")
    options, embedder = parser.parse_args(), Embedder(DEFAULT_ENCODER)
    embedder.follow(None)
    llm, rows = LocalAnnotator(options.model, options.prompt_format), []
    for method in METHODS:
        shown, right = np.array(list(outcomes(llm, options.set, options.data_dir, embedder, method))).T
        groups = [np.minimum(shown, MANY) == count for count in range(MANY + 1)]
        rows.append([f"{method}: share of the texts", *(f"{100 * group.mean():.0f}" for group in groups), "100"])
        rows.append([f"{method}: accuracy", *(f"{100 * right[group].mean():.0f}" for group in [*groups, shown >= 0])])
    print(markdown_table(["Examples with the right label", *map(str, range(MANY)), f"{MANY} or more", "All"], rows))


if __name__ == "__main__":
    main()
