"""Prompting a frozen language model with labelled examples."""

from imfl_pl.prompting.base import Guess, Prompter
from imfl_pl.prompting.few_shot import FewShot, Prompting
from imfl_pl.prompting.models import frozen_model, prompter_for, prompter_of_selector

__all__ = ["FewShot", "Guess", "Prompter", "Prompting", "frozen_model", "prompter_for", "prompter_of_selector"]
