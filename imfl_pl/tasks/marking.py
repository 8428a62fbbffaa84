"""How a task's answers are marked against the true ones."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence


class Marking(ABC):
    main_metric = "f1_weighted"
    credit_name = "accuracy"  # the metric that is the mean of `credit`

    @abstractmethod
    def metrics(self, given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
        """Each from 0 to 1. They include `accuracy` and `main_metric`."""

    def decisions(self, label: str) -> list[str]:
        """The parts of a label that are each right or wrong."""
        return [label]

    def credit(self, given: str, truth: str) -> float:
        """How right one answer is, from 0 to 1."""
        pairs = list(zip(self.decisions(given), self.decisions(truth), strict=True))
        return sum(ours == true for ours, true in pairs) / len(pairs)

    def miss(self, truth: str) -> str:
        """What stands for no answer when it is marked: wrong in every decision."""
        return ""

    def commonest(self, labels: Sequence[str]) -> str:
        """The majority's answer. The earliest label decides a tie."""
        return Counter(labels).most_common(1)[0][0]
