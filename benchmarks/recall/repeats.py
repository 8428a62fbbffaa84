"""How often the guarantee fails, by the product's own ranking and proof, replayed on arrays."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.recall.reviews import CONFIDENCE, ENCODER, RECALL
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.fusion.search import Clues, LabelSearch
from imfl_pl.fusion.words import Terms
from imfl_pl.stats.recall import Clocks, RecallProof

FIRST = 30  # random texts, which stand for the rounds


def replay(clues: Clues, truth: np.ndarray, seed: int, is_live: bool = False) -> RecallProof:
    """Read until the recall is proved."""
    rng = np.random.default_rng(seed)
    count = len(truth)
    is_read = np.isin(np.arange(count), rng.choice(count, FIRST, replace=False))
    clocks = Clocks(*np.zeros((2, count)))
    while True:
        proof = RecallProof(np.ones(count, int), is_read.copy(), is_read & truth, clocks, RECALL, 1 - CONFIDENCE)
        if proof.is_reached:
            return proof
        read = np.flatnonzero(is_read)
        chances = LabelSearch(clues, clues[read], truth[read]).chances(clues)
        reading = proof.next_reading(chances, is_live, np.inf, rng)
        is_read[reading.texts] = True
        clocks = reading.clocks or clocks


def cases(frame: pd.DataFrame) -> Iterator[tuple[str, Clues, np.ndarray]]:
    """Yield a review with an LLM that answers at random, and with relevant texts hidden where nothing can find them.

    The worst case has just enough hidden ones to spoil the recall if all are missed.
    """
    embedder = Embedder(ENCODER)
    embedder.follow(None)
    texts = frame["text"].tolist()
    truth = frame["label"].to_numpy(bool)
    clues = Clues(Terms(texts).of(texts), embedder.embed(texts), np.zeros((len(texts), 0)))
    yield "no LLM", clues, truth
    yield "useless LLM", replace(clues, said=np.random.default_rng(0).random((len(texts), 1))), truth
    least_likely = np.argsort(LabelSearch(clues, clues, truth).chances(clues) + truth)
    just_enough = int(truth.sum() * (1 - RECALL) / RECALL + 1e-9) + 1
    for name, count in {"just enough hidden": just_enough, "twice as many hidden": 2 * just_enough}.items():
        hidden = least_likely[: 5 * count : 5]
        yield name, clues, truth | np.isin(np.arange(len(truth)), hidden)
