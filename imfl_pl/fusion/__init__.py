"""Weighing all the answers against each other: arrays in, arrays out. `docs/method.md` explains it."""

from imfl_pl.fusion.evidence import UNANSWERED, Evidence
from imfl_pl.fusion.judge import Judge, given_answers
from imfl_pl.fusion.neighbours import smoothed

__all__ = ["UNANSWERED", "Evidence", "Judge", "given_answers", "smoothed"]
