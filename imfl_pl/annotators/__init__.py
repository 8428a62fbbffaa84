"""Sources of labels: people, LLMs and recordings."""

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.annotators.gold import GoldLabels
from imfl_pl.annotators.label_studio import LabelStudio
from imfl_pl.annotators.local import LocalAnnotator
from imfl_pl.annotators.openai import OpenAIAnnotator
from imfl_pl.annotators.replay import ReplayAnnotator
from imfl_pl.annotators.sheet import Sheet
from imfl_pl.annotators.terminal import Terminal

__all__ = [
    "Annotator", "GoldLabels", "Job", "LabelStudio", "LocalAnnotator", "OpenAIAnnotator", "ReplayAnnotator",
    "Sheet", "Terminal",
]  # fmt: skip
