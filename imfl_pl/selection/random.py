"""The baseline."""

import numpy as np

from imfl_pl.selection.base import Candidates, Picks, Selector


class Random(Selector):
    """Uniform draws without replacement."""

    is_random = True

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        return Picks.divided(rng.choice(candidates.available, human + llm, replace=False), human)
