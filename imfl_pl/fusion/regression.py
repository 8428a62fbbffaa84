"""The judge's logistic regression, fitted to answers that may be slips."""

import math

import numpy as np
from scipy import linalg
from scipy.optimize import minimize
from scipy.special import softmax

# The prior on the trust in an LLM's trend and in its answer. Each row of the spread is driven by a standard normal.
# The first moves both, so an LLM's trend speaks for answers that nobody has checked.
_LLM_TRUST = np.array([2.0, 1.5])
_LLM_SPREAD = np.array([[3.0, 1.5], [0.0, 1.5]])
_NAME_TRUST, _NAME_SPREAD = 0.5, 1.0  # enough to choose the first texts by; a few answers overrule it
_CONFIDENCE_TRUST = 0.5
_CONFIDENCE_SPREAD = 1.0
_STUDENT_TRUST = 0.7
_STUDENT_SPREAD = 0.4
_MOST_ITERATIONS = 60


def likeliest_weights(
    features: np.ndarray, hints: np.ndarray, likelihoods: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest trust in each hint, and weights. What is optimised has a standard normal prior.

    The `hints` are two of each LLM, and then those of the names, the LLM's confidence and the student. `likelihoods`
    holds, for each item and label, the chance of the people's answers if that is its label.
    """
    count = hints.shape[-1]
    llms = (len(hints) - 3) // 2
    in_llms = np.tile(_LLM_TRUST, llms) * math.log(count, 3)  # more labels, more said
    expected = np.append(in_llms, [_NAME_TRUST, _CONFIDENCE_TRUST, _STUDENT_TRUST])
    spread = linalg.block_diag(*[_LLM_SPREAD] * llms, _NAME_SPREAD, _CONFIDENCE_SPREAD, _STUDENT_SPREAD)

    def unpacked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return expected + values[: len(hints)] @ spread, values[len(hints) :].reshape(-1, count)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        trust, weights = unpacked(values)
        beliefs = softmax(features @ weights + np.tensordot(trust, hints, 1), -1)
        chances = (beliefs * likelihoods).sum(-1, keepdims=True)
        errors = beliefs * (1 - likelihoods / chances)
        slopes = [spread @ np.tensordot(hints, errors, 2), (features.T @ errors).ravel()]
        return values @ values / 2 - np.log(chances).sum(), values + np.concatenate(slopes)

    start = np.zeros(len(hints) + features.shape[1] * count)
    options = {"maxiter": _MOST_ITERATIONS, "maxcor": 5, "ftol": 1e-5}
    return unpacked(minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x)
