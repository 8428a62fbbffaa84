"""ASReview's default model, with buscarpy's stopping rule."""

import numpy as np
import pandas as pd

from benchmarks.recall.reviews import CONFIDENCE, RECALL


def asreview_with_buscar(frame: pd.DataFrame, seed: int) -> list[int]:
    """Give the rows that are read. They are random until both labels have come up, and then each answer is learnt."""
    from asreview import ActiveLearningCycle
    from asreview.models.models import get_ai_config
    from buscarpy import calculate_h0

    cycle = ActiveLearningCycle.from_meta(get_ai_config()["value"])
    features = cycle.transform(frame[["title", "abstract"]])
    truth = frame["label"].to_numpy()
    unread = np.random.default_rng(seed).permutation(len(frame)).tolist()
    read = [unread.pop(0)]
    while unread and not calculate_h0(truth[read], len(frame), RECALL) < 1 - CONFIDENCE:
        place = 0
        if len(set(truth[read])) == 2:
            cycle.fit(features[read], truth[read])
            place = cycle.rank(features[unread])[0]
        read.append(unread.pop(place))
    return read
