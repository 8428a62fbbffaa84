"""The one place that runs a language model: scoring answers, the training loss, and generation."""

from imfl_pl.lm.model import LanguageModel
from imfl_pl.lm.prompts import PromptEncoder

__all__ = ["LanguageModel", "PromptEncoder"]
