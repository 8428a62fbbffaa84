"""Studies: methods side by side over seeds, and LLM annotators side by side on a few labelled items."""

from imfl_pl.experiments.comparison import compare
from imfl_pl.experiments.pilot_study import pilot
from imfl_pl.experiments.setup import Setup

__all__ = ["Setup", "compare", "pilot"]
