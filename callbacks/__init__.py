"""The callbacks that buy labels at the end of each fit. They talk through the ledger, never to each other."""

from imfl_pl.callbacks.acquisition import Acquisition
from imfl_pl.callbacks.annotation import Annotation
from imfl_pl.callbacks.budget_decay import BudgetDecay

__all__ = ["Acquisition", "Annotation", "BudgetDecay"]
