"""The judge's time as the classes grow: 3,000 made-up texts, 200 answers of a person's and 1,000 of an LLM's."""

import time

import numpy as np

from imfl_pl.fusion.evidence import UNANSWERED, Evidence
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.neighbours import smoothed

ITEMS, WIDTH = 3000, 768

if __name__ == "__main__":
    for classes in (125, 250, 500, 1000):
        rng, order = np.random.default_rng(0), np.arange(ITEMS)
        truth = rng.integers(classes, size=ITEMS)
        points = smoothed(rng.normal(size=(classes, WIDTH))[truth] + 2 * rng.normal(size=(ITEMS, WIDTH)))
        said = np.where(rng.random(ITEMS) < 0.8, truth, rng.integers(classes, size=ITEMS))
        human, llm = (
            np.where(order < 200, truth, UNANSWERED),
            np.where((order >= 100) & (order < 1100), said, UNANSWERED),
        )
        start, judge = time.perf_counter(), Judge(Evidence(points, human[:, None], llm[:, None], classes))
        _ = getattr(judge, "verdicts", judge.beliefs), judge.llm_gain()  # the first release has no verdicts
        print(f"{classes} classes: {time.perf_counter() - start:.1f} s")
