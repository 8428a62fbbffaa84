"""Running a student over items."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from imfl_pl.console import progress
from imfl_pl.errors import InputError
from imfl_pl.fusion.calibration import tempered
from imfl_pl.items import Item
from imfl_pl.sequences import chunked
from imfl_pl.tasks import Task

HOW_TO_SCORE = """Add this method to it:

    def score_items(self, items):
        return ...  # logits of shape (len(items), len(labels)), from [item.text for item in items]"""
_ITEMS_AT_ONCE = 32


@dataclass(frozen=True)
class Scores:
    """What `score_items` may give in place of bare logits, to have selectors rank by a `confidence` of its own."""

    logits: torch.Tensor  # (items, labels)
    confidence: torch.Tensor  # (items,), as a log-probability


@dataclass(frozen=True)
class Prediction:
    """What a student makes of one text."""

    label: str
    probability: float  # of the label; of a written answer, the geometric mean of its tokens'
    confidence: float  # the log-probability that selectors rank by
    distributions: np.ndarray | None = None  # (decisions, alternatives); a written answer has none

    def at_temperature(self, temperature: float) -> "Prediction":
        """Give this with calibrated probabilities. The label stays."""
        if self.distributions is None or temperature == 1:
            return self
        distributions = tempered(self.distributions, temperature)
        return replace(self, probability=float(distributions.max(-1).prod()), distributions=distributions)


Predict = Callable[[Sequence[Item]], list[Prediction]]


@dataclass(frozen=True)
class Curriculum:
    """What a student learns best from, where the judge gives the targets."""

    few: float = 0  # with fewer labels than this, unlabelled texts are taught too
    with_pool: int = 0  # up to so many texts in all
    characters: float = math.inf  # and only as far as they then have no more text than this
    # With so many of the person's examples for each label, and no LLM of any use, it learns only the person's texts.
    enough_of_each: float = math.inf
    in_stages: bool = True  # whether the order matters to it, so that the person's texts come last
    by_words: bool = False  # whether that judge also reads the texts' words, which embeddings blur


class Traits:
    """What a student declares of itself. A LightningModule that does not inherit this has these defaults."""

    batches_itself = False  # whether `score_items` takes any number of items
    shares_batches = False  # whether its `batch_size` is that of all the processes, of which each takes other examples
    reads_embeddings = False  # as the judge does, so that it has no second opinion to give
    # Whether each fit starts anew from a probe. It then needs all the labels.
    grows_from_a_probe = False
    lessons = Curriculum()
    searches = False  # whether it has `score_likeliest`, which is faster than `score_items` among many labels

    def expect(self, is_last: bool) -> None:
        """Get ready for a fit, before it is planned. `is_last` says that no round is left."""

    def padded_lengths(self, texts: Sequence[str]) -> list[int] | None:
        """Give the lengths of these texts if it pads a batch, and so wants texts of one length together."""
        return None

    def read_as(self, identity: Mapping[str, Any]) -> None:
        """Get ready to predict with saved weights, given the `identity` that they were trained under."""

    def take_shape_of(self, state: Mapping[str, Any]) -> None:
        """Get ready to load these saved weights, if the student has not always the same ones."""


def traits_of(module: object) -> Traits:
    """Give what a module declares of itself, or else the defaults."""
    return module if isinstance(module, Traits) else Traits()


def predict(student: Any, items: Sequence[Item], task: Task, likeliest_at: float | None = None) -> list[Prediction]:
    """Call `student.score_items` in evaluation mode, in small batches unless it says that it batches by itself.

    `likeliest_at` is a temperature. It says that only each label matters, and its probability at that temperature.
    """
    traits = traits_of(student)
    searches = likeliest_at is not None and traits.searches
    size = max(1, len(items)) if traits.batches_itself else _ITEMS_AT_ONCE
    read = _chosen if task.labels else _written
    predictions = []
    modes = [(module, module.training) for module in student.modules()]
    student.eval()
    try:
        with torch.no_grad(), progress("Scoring", len(items)) as bar:
            for batch in chunked(list(items), size):
                scores = student.score_likeliest(batch, likeliest_at) if searches else student.score_items(batch)
                predictions += read(scores, batch, task, type(student).__name__)
                if size < len(items):
                    bar.update(len(batch))
    finally:
        for module, mode in modes:
            module.training = mode
    return predictions


def _chosen(result: Any, items: Sequence[Item], task: Task, student: str) -> list[Prediction]:
    confidence = None
    if isinstance(result, Scores):
        confidence = result.confidence
        result = result.logits
    logits = torch.as_tensor(result).cpu().double()
    if logits.shape != (len(items), len(task.labels)):
        raise InputError(
            f"{student}.score_items gave shape {tuple(logits.shape)}, for {len(items)} items and "
            f"{len(task.labels)} labels. Return one logit for each item and label."
        )
    log_probs = torch.from_numpy(task.decision_logits(logits.numpy(), [item.text for item in items])).log_softmax(-1)
    best, alternatives = log_probs.max(-1)
    of_label = best.sum(-1)
    if confidence is None:
        confidence = of_label
    # Among classes, -inf rules one out. A tag's is an overflow. Any other infinity has become NaN in the softmax.
    has_overflowed = task.has_tags and logits.isinf().any()
    if has_overflowed or any(scores.isnan().any() for scores in (logits, log_probs, confidence)):
        raise _not_finite(student)
    columns = (map(task.label_of, alternatives.tolist()), of_label.exp().tolist(), confidence.tolist())
    return [Prediction(*row) for row in zip(*columns, log_probs.exp().numpy(), strict=True)]


def _written(result: Any, items: Sequence[Item], task: Task, student: str) -> list[Prediction]:
    if len(result) != len(items) or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in result):
        raise InputError(
            f"For {type(task).__name__}, {student}.score_items must return a pair for each item: "
            "the answer, and the mean log-probability of its tokens."
        )
    for answer, mean in result:
        is_empty = not answer and mean == -math.inf
        if not (math.isfinite(mean) or is_empty):
            raise _not_finite(student)
    return [Prediction(answer, float(np.exp(float(mean))), float(mean)) for answer, mean in result]


def _not_finite(student: str) -> InputError:
    return InputError(
        f"{student}.score_items gave NaN or an infinite score, and so no label. "
        "Lower the learning rate, or if it runs in fp16, set its precision to fp32 or bf16."
    )
