"""The student, the LLM and both together on the same texts, and which of them to use."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import binomtest

from imfl_pl.checks.evaluation.figures import Choice, Way
from imfl_pl.errors import STUDENT, filled, joined
from imfl_pl.stats.estimate import Estimate

_NAMES: dict[Way, str] = {"student": filled("the {}", STUDENT), "llm": "the LLM", "both": "both together"}


def choose(right: Mapping[Way, np.ndarray], rows: np.ndarray, level: float, llm_name: str, about_both: str) -> Choice:
    """Choose the student unless another way is clearly better, since it is free.

    `right` says which texts each way got right, and each text stands for its `rows`. `about_both` says how to use both
    together, or else why `right` lacks that way.
    """
    shares = {way: Estimate.of_rows(right[way], rows, level) for way in right}

    def beats(one: Way, other: Way) -> bool:
        """Say whether the first is clearly right more often, by an exact sign test on the texts where they differ."""
        wins = (right[one] > right[other]).sum()
        losses = (right[one] < right[other]).sum()
        is_ahead = wins > losses and shares[one].value > shares[other].value
        return is_ahead and binomtest(wins, wins + losses).pvalue < 1 - level

    use: Way = "student"
    if "both" in right and beats("both", "student") and not beats("llm", "both"):
        use = "both"
    elif beats("llm", "student"):
        use = "llm"
    beaten = [_NAMES[way] for way in right if beats(use, way)]
    tied = [_NAMES[way] for way in right if way != use and not beats(use, way)]

    verdict: list[str] = [
        filled("Use both: {}.", about_both) if use == "both" else filled("Use {} alone.", _NAMES[use])
    ]
    if beaten:
        verdict.append(filled("That is clearly better than {}.", joined(beaten, " and than ")))
    if tied:
        verdict.append(filled("This sample cannot tell it apart from {}.", joined(tied, " or from ")))
        if use == "student":
            verdict.append(filled("The {} needs no LLM, and more texts may yet show a difference.", STUDENT))
    if "both" not in right:
        verdict.append(about_both)
    return Choice(
        llm_name=llm_name,
        items=int(rows.sum()),
        student=shares["student"],
        llm=shares["llm"],
        both=shares.get("both"),
        use=use,
        is_clear=not tied,
        verdict=joined(verdict),
    )
