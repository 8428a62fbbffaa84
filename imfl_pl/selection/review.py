"""The default: each source is asked where all that is known leaves the most doubt."""

import numpy as np

from imfl_pl.selection.base import Candidates, Picks, Selector, closest_calls
from imfl_pl.selection.representatives import representatives

# Texts looked at for each that is picked, so that the picks are not all the same close call.
_PERSON_SHORTLIST, _LLM_SHORTLIST = 3, 2
_MOST_PAIRED = 0.6  # of the LLM's first quota


class Review(Selector):
    """The person gets varied close calls, whether or not the LLM has answered them. The LLM gets the next closest.

    With no label of a person's to go by, the person gets typical texts and the LLM answers those too, which shows
    how far it can be trusted.

    Args:
        second_opinion: Count the doubts of a student that reads the texts itself. It then scores, each round, the
            LLM's texts and three for each new question.
    """

    needs_distributions = True
    reviews = True

    def __init__(self, second_opinion: bool = True) -> None:
        self.second_opinion = second_opinion

    def pick(self, candidates: Candidates, human: int, llm: int, rng: np.random.Generator) -> Picks:
        assert candidates.distributions
        order, paired = rng.permutation(candidates.available), []

        def varied(among: np.ndarray, count: int) -> list[int]:
            if not 0 < count < len(among):
                return among[:count].tolist()
            return among[representatives(candidates.embeddings(among), count, rng)].tolist()

        if candidates.by_person:
            order = order[np.argsort(closest_calls(candidates.distributions(order)).round(6), kind="stable")]
            chosen = varied(order[: _PERSON_SHORTLIST * human], human)
        else:
            chosen = varied(order, human)
            paired = [index for index in chosen if index not in candidates.asked_llm][: int(_MOST_PAIRED * llm)]
        others, count = order[~np.isin(order, [*chosen, *candidates.asked_llm])], llm - len(paired)
        if candidates.by_person:
            return Picks(chosen, varied(others[: _LLM_SHORTLIST * count], count))
        return Picks(chosen, paired + (others[:count].tolist() if human else varied(others, count)))
