"""Ways to choose items: arrays in, indices out."""

from imfl_pl.selection.base import Candidates, Picks, Selector
from imfl_pl.selection.core_set import CoreSet
from imfl_pl.selection.eeq import EEQ
from imfl_pl.selection.kmeans import KMeans
from imfl_pl.selection.random import Random
from imfl_pl.selection.review import Review
from imfl_pl.selection.uncertainty import Entropy, LeastConfidence, Margin

__all__ = [
    "EEQ",
    "Candidates",
    "CoreSet",
    "Entropy",
    "KMeans",
    "LeastConfidence",
    "Margin",
    "Picks",
    "Random",
    "Review",
    "Selector",
]
