"""The callbacks that get new labels at the end of each fit. They talk through the ledger, never to each other."""

from imfl_pl.callbacks.steps import Acquisition, Annotation, BudgetDecay

__all__ = ["Acquisition", "Annotation", "BudgetDecay"]
