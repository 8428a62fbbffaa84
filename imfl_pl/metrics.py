"""Running a student over items, and marking its answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torchmetrics.functional import classification as measures

from imfl_pl.console import progress
from imfl_pl.errors import InputError
from imfl_pl.items import Item

HOW_TO_SCORE = """Add this method to it:

    def score_items(self, items):
        return ...  # logits of shape (len(items), len(labels)), from [item.text for item in items]"""
_ITEMS_AT_ONCE = 32


@dataclass(frozen=True)
class Scores:
    """`logits` is (items, labels). `confidence` is (items,): the log-probability that selectors rank by."""

    logits: torch.Tensor
    confidence: torch.Tensor

    @classmethod
    def from_logits(cls, logits: torch.Tensor) -> "Scores":
        return cls(logits, logits.log_softmax(-1).amax(-1))

    @property
    def probabilities(self) -> torch.Tensor:
        return self.logits.softmax(-1)


def score(student: Any, items: Sequence[Item], labels: int) -> Scores:
    """Call `student.score_items` in evaluation mode, in small batches unless it says that it batches by itself."""
    size = max(1, len(items)) if getattr(student, "batches_itself", False) else _ITEMS_AT_ONCE
    logits, confidence = [torch.empty(0, labels)], [torch.empty(0)]
    modes = [(module, module.training) for module in student.modules()]
    student.eval()
    try:
        with torch.no_grad(), progress("Scoring", len(items)) as bar:
            for start in range(0, len(items), size):
                batch = list(items[start : start + size])
                result = student.score_items(batch)
                scores = result if isinstance(result, Scores) else Scores.from_logits(torch.as_tensor(result).float())
                if scores.logits.shape != (len(batch), labels) or scores.logits.isnan().any():
                    raise InputError(
                        f"{type(student).__name__}.score_items gave shape {tuple(scores.logits.shape)} with "
                        f"{int(scores.logits.isnan().sum())} NaN, for {len(batch)} items and {labels} labels. "
                        "Return one logit for each item and label. NaN often means too high a learning rate."
                    )
                logits.append(scores.logits.cpu())
                confidence.append(scores.confidence.cpu())
                if size < len(items):
                    bar.update(len(batch))
    finally:
        for module, mode in modes:
            module.training = mode
    return Scores(torch.cat(logits), torch.cat(confidence))


def mark(scores: Scores, truth: Sequence[int]) -> dict[str, float]:
    predicted, target, labels = scores.logits.argmax(-1), torch.tensor(truth), scores.logits.shape[1]
    return {
        "accuracy": measures.multiclass_accuracy(predicted, target, labels, average="micro").item(),
        "f1_weighted": measures.multiclass_f1_score(predicted, target, labels, average="weighted").item(),
        "f1_macro": measures.multiclass_f1_score(predicted, target, labels, average="macro").item(),
    }


def confusion(scores: Scores, truth: Sequence[int]) -> torch.Tensor:
    """Counts by (true label, predicted label)."""
    return measures.multiclass_confusion_matrix(scores.logits.argmax(-1), torch.tensor(truth), scores.logits.shape[1])
