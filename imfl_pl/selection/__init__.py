"""Ways to choose items: arrays in, indices out."""

from imfl_pl.selection.active_prompt import ActivePrompt
from imfl_pl.selection.ada_icl import AdaICL, AdaICLBase, AdaICLPlus
from imfl_pl.selection.base import Candidates, Picks, Selector
from imfl_pl.selection.core_set import CoreSet
from imfl_pl.selection.coverage import Diversity, FacilityLocation
from imfl_pl.selection.eeq import EEQ
from imfl_pl.selection.kmeans import KMeans
from imfl_pl.selection.perplexity import Perplexity
from imfl_pl.selection.random import Random
from imfl_pl.selection.review import Review
from imfl_pl.selection.uncertainty import Entropy, LeastConfidence, Margin
from imfl_pl.selection.vote_k import FastVoteK, VoteK

__all__ = [
    "EEQ",
    "ActivePrompt",
    "AdaICL",
    "AdaICLBase",
    "AdaICLPlus",
    "Candidates",
    "CoreSet",
    "Diversity",
    "Entropy",
    "FacilityLocation",
    "FastVoteK",
    "KMeans",
    "LeastConfidence",
    "Margin",
    "Perplexity",
    "Picks",
    "Random",
    "Review",
    "Selector",
    "VoteK",
]
