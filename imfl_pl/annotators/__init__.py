"""Sources of labels: people, LLMs and recordings."""

from imfl_pl.annotators.base import Annotator, Job
from imfl_pl.annotators.llms.local import LocalAnnotator
from imfl_pl.annotators.llms.openai.annotator import OpenAIAnnotator
from imfl_pl.annotators.llms.replay import ReplayAnnotator
from imfl_pl.annotators.people.gold import GoldLabels
from imfl_pl.annotators.people.label_studio import LabelStudio
from imfl_pl.annotators.people.sheet import Sheet
from imfl_pl.annotators.people.terminal import Terminal

__all__ = [
    "Annotator",
    "GoldLabels",
    "Job",
    "LabelStudio",
    "LocalAnnotator",
    "OpenAIAnnotator",
    "ReplayAnnotator",
    "Sheet",
    "Terminal",
]
