"""torchmetrics on labels as strings. It is imported late, because commands that only read files use tasks too."""

import re
from collections.abc import Sequence
from typing import Any


def of_classes(given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
    from torchmetrics.functional.classification import multiclass_accuracy, multiclass_f1_score

    numbered = _numbered(given, truth)
    return {
        "accuracy": multiclass_accuracy(*numbered, average="micro").item(),
        "f1_weighted": multiclass_f1_score(*numbered, average="weighted").item(),
        "f1_macro": multiclass_f1_score(*numbered, average="macro").item(),
    }


def kappa(given: Sequence[str], truth: Sequence[str]) -> float:
    """Cohen's. NaN where both sides give one and the same label throughout."""
    from torchmetrics.functional.classification import multiclass_cohen_kappa

    return multiclass_cohen_kappa(*_numbered(given, truth)).item()


def of_overlap(given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
    """As SQuAD measures them: case, punctuation and English articles are left out."""
    from torchmetrics.functional.text import squad

    predictions = [{"id": str(index), "prediction_text": text} for index, text in enumerate(given)]
    targets: list[Any] = [{"id": str(index), "answers": {"text": [text]}} for index, text in enumerate(truth)]
    scores = squad(predictions, targets)
    return {"exact_match": scores["exact_match"].item() / 100, "token_f1": scores["f1"].item() / 100}


def of_rouge(given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
    from torchmetrics.functional.text import rouge_score

    keys = ("rouge1", "rouge2", "rougeL")
    words = re.compile(r"\w+").findall  # the default drops every letter outside a to z
    scores = rouge_score(given, [[text] for text in truth], normalizer=str.casefold, tokenizer=words, rouge_keys=keys)
    return {key: scores[f"{key}_fmeasure"].item() for key in keys}


def _numbered(given: Sequence[str], truth: Sequence[str]) -> tuple[Any, Any, int]:
    import torch

    numbers = {label: number for number, label in enumerate(sorted({*given, *truth}))}
    ours, true = (torch.tensor([numbers[label] for label in labels]) for labels in (given, truth))
    return ours, true, max(2, len(numbers))
