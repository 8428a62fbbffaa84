"""The tasks' metrics. torchmetrics is imported late, because commands that only read files use tasks too."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np


def of_classes(given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
    """Measure answers that are each one class."""
    from torchmetrics.functional.classification import multiclass_accuracy, multiclass_f1_score

    numbered = _numbered(given, truth)
    return {
        "accuracy": multiclass_accuracy(*numbered, average="micro").item(),
        "f1_weighted": multiclass_f1_score(*numbered, average="weighted").item(),
        "f1_macro": multiclass_f1_score(*numbered, average="macro").item(),
    }


def of_tags(given: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Measure boolean arrays of shape (texts, tags), which say whether each tag applies.

    `accuracy`, `f1_weighted` and `f1_macro` are scikit-learn's for several labels: a text is right if every tag is,
    a tag's F1 is that of finding it, and a tag that nobody has or gives has an F1 of 0. `f1_paper` is the measure of
    IMFL (https://arxiv.org/abs/2310.20153): the F1s of a tag's yes and of its no are weighted by how often each is
    true, and the tags are averaged. Like `tag_accuracy`, it is high for never tagging where tags are rare.
    """
    is_right = given == truth
    accuracy = float(is_right.all(1).mean())
    of_yes = _f1_by_tag(given, truth)
    of_no = _f1_by_tag(~given, ~truth)
    shares = truth.mean(0)
    return {
        "accuracy": accuracy,
        "f1_weighted": float(np.average(of_yes, weights=shares)) if shares.any() else 0.0,
        "f1_macro": float(of_yes.mean()),
        "f1_paper": float((shares * of_yes + (1 - shares) * of_no).mean()),
        "tag_accuracy": float(is_right.mean()),
        "exact_match": accuracy,
    }


def kappa(given: Sequence[str], truth: Sequence[str]) -> float:
    """Give Cohen's kappa, which is NaN where both sides give one and the same label throughout."""
    from torchmetrics.functional.classification import multiclass_cohen_kappa

    return multiclass_cohen_kappa(*_numbered(given, truth)).item()


def of_overlap(given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
    """Measure written answers as SQuAD does, without case, punctuation and English articles."""
    from torchmetrics.functional.text import squad

    predictions = [{"id": str(index), "prediction_text": text} for index, text in enumerate(given)]
    targets: list[Any] = [{"id": str(index), "answers": {"text": [text]}} for index, text in enumerate(truth)]
    scores = squad(predictions, targets)
    return {"exact_match": scores["exact_match"].item() / 100, "token_f1": scores["f1"].item() / 100}


def of_rouge(given: Sequence[str], truth: Sequence[str]) -> dict[str, float]:
    """Measure written answers by the F1 of ROUGE-1, ROUGE-2 and ROUGE-L."""
    from torchmetrics.functional.text import rouge_score

    keys = ("rouge1", "rouge2", "rougeL")
    words = re.compile(r"\w+").findall  # the default drops every letter outside a to z
    scores = rouge_score(given, [[text] for text in truth], normalizer=str.casefold, tokenizer=words, rouge_keys=keys)
    return {key: scores[f"{key}_fmeasure"].item() for key in keys}


def _f1_by_tag(given: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return 2 * (given & truth).sum(0) / np.maximum(1, given.sum(0) + truth.sum(0))


def _numbered(given: Sequence[str], truth: Sequence[str]) -> tuple[Any, Any, int]:
    import torch

    numbers = {label: number for number, label in enumerate(sorted({*given, *truth}))}
    ours, true = (torch.tensor([numbers[label] for label in labels]) for labels in (given, truth))
    return ours, true, max(2, len(numbers))
