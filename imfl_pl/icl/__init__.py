"""In-context learning: choosing the examples of a frozen model's prompt, and prompting with them."""

from imfl_pl.icl.best_of_n import BestOfN
from imfl_pl.icl.latent_concept import LatentConcept
from imfl_pl.icl.learned_policy import LearnedPolicy
from imfl_pl.icl.prompted import PromptedModel, prompted_model
from imfl_pl.icl.selecting import select_examples
from imfl_pl.icl.selection import Selection
from imfl_pl.prompting.few_shot import Prompting

__all__ = [
    "BestOfN",
    "LatentConcept",
    "LearnedPolicy",
    "PromptedModel",
    "Prompting",
    "Selection",
    "prompted_model",
    "select_examples",
]
