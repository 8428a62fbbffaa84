"""Choosing the labelled examples that an LLM is shown with each question."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.items import Item
from imfl_pl.selection.kate import least_similar, most_similar
from imfl_pl.sequences import take

Retrieval = Literal["similar", "least_similar", "random", "fixed"]
Shot = tuple[Item, str]


def choose_examples(
    items: Sequence[Item], shots: Sequence[Shot], count: int, retrieval: Retrieval, embedder: Embedder, seed: int
) -> dict[str, list[Shot]]:
    """Choose up to `count` of the `shots` for each item id, best first. An item is never its own example."""
    if not (items and shots and count):
        return {}
    if retrieval == "fixed":
        orders = [np.arange(len(shots))] * len(items)
    elif retrieval != "random":
        ranked = most_similar if retrieval == "similar" else least_similar
        known = embedder.embed([shot.text for shot, _ in shots])
        orders = list(ranked(known, embedder.embed([item.text for item in items]), count + 1))
    else:  # seeded by the item, so that the draw does not depend on what is asked beside it
        orders = [np.random.default_rng([seed, *item.id.encode()]).permutation(len(shots)) for item in items]
    return {
        item.id: [shot for shot in take(shots, order[: count + 1]) if shot[0].text != item.text][:count]
        for item, order in zip(items, orders, strict=True)
    }
