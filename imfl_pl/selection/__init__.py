"""Ways to choose items: arrays in, indices out."""

from imfl_pl.selection.base import Candidates, Picks, Selector
from imfl_pl.selection.eeq import EEQ
from imfl_pl.selection.random import Random

__all__ = ["EEQ", "Candidates", "Picks", "Random", "Selector"]
