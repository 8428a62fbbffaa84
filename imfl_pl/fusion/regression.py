"""The judge's logistic regression, fitted to answers that may be slips."""

import math
from collections.abc import Callable, Iterable
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.optimize import OptimizeResult, minimize
from scipy.special import softmax

from imfl_pl.fusion.evidence import INITIAL, Evidence
from imfl_pl.fusion.hints import NAMES, STUDENT, Hints

# The prior on the trust in an LLM's trend and in its answer. Each row of the spread is driven by a standard normal.
# The first moves both, so an LLM's trend speaks for answers that nobody has checked.
_LLM_TRUST = np.array([2.0, 1.5])
_LLM_SPREAD = np.array([[3.0, 1.5], [0.0, 1.5]])
# The same for the names, the LLM's confidence and the student. The names get enough to choose the first texts by, and
# a few answers overrule that.
_OTHER_TRUSTS = (0.5, 0.5, 0.7)
_OTHER_SPREADS = (1.0, 1.0, 0.4)
_RATE_SCALE = 2.0  # the prior's s.d. for a base rate among few labels, which can be far from even
_FEW_LABELS = 4
_MOST_ITERATIONS = 60

Model = Callable[..., np.ndarray]  # gives beliefs, by default from the hints and points that it was fitted with


def fit_model(
    evidence: Evidence, hints: Hints, known: np.ndarray, sample: np.ndarray, scale: float, likelihoods: np.ndarray
) -> Model:
    """Fit one regression for each decision to the `known` items.

    Only those of the fair `sample` teach it how far to trust the hints: a correction shows what such texts are, but
    not how often the model that was corrected is right. `scale` is the prior's s.d. for a weight on the embedding.
    `likelihoods` holds, for each item and label, the chance of the people's answers if that is its label.
    """
    # An answer to a label that has been split teaches as any other does, through the likelihood of all its parts.
    if evidence.parts is not None:
        narrowed = evidence.by_parts
        known = np.union1d(known, narrowed)
        sample = np.union1d(sample, narrowed[evidence.origin[narrowed] <= INITIAL])
        likelihoods = evidence.with_parts(likelihoods)
    rate = _RATE_SCALE if evidence.alternatives <= _FEW_LABELS else 1.0

    def features_of(points: np.ndarray, is_chosen: np.ndarray, hints: Iterable[np.ndarray]) -> np.ndarray:
        """Items that the person chose have base rates of their own. An LLM's hints give a weight to each confusion."""
        return np.column_stack([scale * points, np.full(len(points), rate), is_chosen, *hints])

    is_fair = np.isin(known, sample)
    is_chosen = ~is_fair | (evidence.origin[known] == INITIAL)  # by the person, perhaps for its label
    fits = []
    for decision in range(evidence.decisions):
        used = [bool(hint[:, decision].any()) for hint in hints]
        used[NAMES] = used[STUDENT] = False  # which get one weight each, and none for confusions
        seen = np.stack([hint[known, decision] * is_fair[:, None] for hint in hints])
        features = features_of(evidence.points[known], is_chosen, compress(seen, used))
        fits.append((used, *_likeliest_weights(features, seen, likelihoods[known, decision])))

    def predict(
        rows: np.ndarray | slice = slice(None), hints: Hints = hints, points: np.ndarray = evidence.points
    ) -> np.ndarray:
        points = points[rows]
        logits = []
        for decision, (used, trust, weights) in enumerate(fits):
            own = [hint[rows, decision] for hint in hints]
            features = features_of(points, np.zeros(len(points)), compress(own, used))
            trusted = sum(weight * hint for weight, hint in zip(trust, own, strict=True))
            logits.append(features @ weights + trusted)
        return softmax(np.stack(logits, 1), -1)

    return predict


def _likeliest_weights(
    features: np.ndarray, hints: np.ndarray, likelihoods: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the likeliest trust in each hint, and the likeliest weights of the features."""
    items, width = features.shape
    if items < width:
        # The weights lie in the span of the known items. With many labels that is far narrower than the features.
        span = linalg.qr(features.T, mode="economic")[0]
        trust, weights = _likeliest_weights(features @ span, hints, likelihoods)
        return trust, span @ weights  # the span is not kept, since one for each tag is large
    trusts, _, alternatives = hints.shape
    llms = (trusts - len(_OTHER_TRUSTS)) // 2
    in_llms = np.tile(_LLM_TRUST, llms) * math.log(alternatives, 3)  # more labels, more said
    expected = np.append(in_llms, _OTHER_TRUSTS)
    spread = linalg.block_diag(*[_LLM_SPREAD] * llms, *_OTHER_SPREADS)

    def unpacked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return expected + values[:trusts] @ spread, values[trusts:].reshape(-1, alternatives)

    def logits(values: np.ndarray) -> np.ndarray:
        trust, weights = unpacked(values)
        return features @ weights + np.tensordot(trust, hints, 1)

    def slopes(values: np.ndarray, errors: np.ndarray) -> list[ArrayLike]:
        return [spread @ np.tensordot(hints, errors, 2), (features.T @ errors).ravel()]

    size = trusts + width * alternatives
    return unpacked(fit_softmax(logits, slopes, likelihoods, size, maxiter=_MOST_ITERATIONS, ftol=1e-5).x)


def fit_softmax(
    logits: Callable[[np.ndarray], np.ndarray],
    slopes: Callable[[np.ndarray, np.ndarray], list[ArrayLike]],
    likelihoods: np.ndarray,
    size: int,
    **options: Any,
) -> OptimizeResult:
    """Find the likeliest `size` values, under a standard normal prior, for a model that makes `logits` of them.

    `slopes` takes the values and the cost's gradient by the logits, and gives the parts of its gradient by the values.
    """

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        beliefs = softmax(logits(values), -1)
        chances = (beliefs * likelihoods).sum(-1, keepdims=True)
        errors = beliefs * (1 - likelihoods / chances)
        return values @ values / 2 - np.log(chances).sum(), values + np.concatenate(slopes(values, errors))

    return minimize(cost, np.zeros(size), jac=True, method="L-BFGS-B", options={"maxcor": 5, **options})
