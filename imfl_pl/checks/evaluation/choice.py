"""The student, the LLM and both together on the same texts, and which of them to use."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy  # whose `stats` takes a second, and so loads at its first use

from imfl_pl.checks.evaluation.figures import Choice, Way
from imfl_pl.stats.estimate import Estimate

_NAMES: dict[Way, str] = {"student": "the student", "llm": "the LLM", "both": "both together"}


@dataclass(frozen=True)
class Marks:
    """Which texts each way got right. `both` is missing where the LLM's answers are not weighed in."""

    right: Mapping[Way, np.ndarray]
    rows: np.ndarray  # that each text stands for
    level: float

    def share(self, way: Way) -> Estimate:
        return Estimate.of_rows(self.right[way], self.rows, self.level)

    def beats(self, one: Way, other: Way) -> bool:
        """Say whether the first is clearly right more often, by an exact sign test on the texts where they differ."""
        if not (one in self.right and other in self.right) or self.share(one).value <= self.share(other).value:
            return False
        wins = int((self.right[one] & ~self.right[other]).sum())
        losses = int((self.right[other] & ~self.right[one]).sum())
        return wins > losses and scipy.stats.binomtest(wins, wins + losses).pvalue < 1 - self.level


def choose(marks: Marks, llm_name: str, about_both: str) -> Choice:
    """Choose the student unless another way is clearly better, since it is free.

    `about_both` says how to use both together, or else why they are not weighed.
    """
    use: Way = "student"
    if marks.beats("both", "student") and not marks.beats("llm", "both"):
        use = "both"
    elif marks.beats("llm", "student"):
        use = "llm"
    others = [way for way in marks.right if way != use]
    beaten = [_NAMES[way] for way in others if marks.beats(use, way)]
    level = [_NAMES[way] for way in others if not marks.beats(use, way)]

    sentences = [f"Use both: {about_both}." if use == "both" else f"Use {_NAMES[use]} alone."]
    if beaten:
        sentences.append(f"That is clearly better than {' and than '.join(beaten)}.")
    if level:
        sentences.append(f"This sample cannot tell it apart from {' or from '.join(level)}.")
    if level and use == "student":
        sentences.append("The student needs no LLM, and more texts may yet show a difference.")
    if "both" not in marks.right:
        sentences.append(about_both)
    return Choice(
        llm_name=llm_name,
        items=int(marks.rows.sum()),
        student=marks.share("student"),
        llm=marks.share("llm"),
        both=marks.share("both") if "both" in marks.right else None,
        use=use,
        is_clear=not level,
        verdict=" ".join(sentences),
    )
