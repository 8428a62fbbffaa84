"""How a task's answers are marked against the true ones."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from statistics import fmean, mode


class Marking(ABC):
    """How right an answer is, and the metrics of many."""

    main_metric = "f1_weighted"
    credit_name = "accuracy"  # the metric that is the mean of `credit`

    @abstractmethod
    def metrics(self, given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
        """Measure the answers, each metric from 0 to 1. They include `accuracy` and `main_metric`."""

    def decisions(self, label: str) -> list[str]:
        """List the parts of a label that are each right or wrong."""
        return [label]

    def credit(self, given: str, truth: str) -> float:
        """Say how right one answer is, from 0 to 1."""
        return fmean(ours == true for ours, true in zip(self.decisions(given), self.decisions(truth), strict=True))

    def miss(self, truth: str) -> str:
        """Give what stands for no answer when it is marked, which is wrong in every decision."""
        return ""

    def commonest(self, labels: Sequence[str]) -> str:
        """Give the majority's answer. The earliest label decides a tie."""
        return mode(labels)
