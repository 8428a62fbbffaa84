"""The one place that runs a language model: scoring answers, the training loss, and generation."""

from imfl_pl.lm.generation import Written
from imfl_pl.lm.hardware import Precision
from imfl_pl.lm.model import AnswerScores, LanguageModel
from imfl_pl.lm.prompts import PromptEncoder, PromptFormat
from imfl_pl.lm.seq2seq import Seq2SeqScorer

__all__ = ["AnswerScores", "LanguageModel", "Precision", "PromptEncoder", "PromptFormat", "Seq2SeqScorer", "Written"]
