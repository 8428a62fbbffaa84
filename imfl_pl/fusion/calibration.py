"""Temperature scaling (Guo and others, https://arxiv.org/abs/1706.04599), and how often the person slips.

Arrays have the shape (items, decisions, alternatives). Priors hold each figure near its default while answers are few.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, logit, softmax

TEMPERATURE_SPREAD = 0.4  # the prior's s.d. for a temperature's logarithm
WIDE_SPREAD = 0.7  # the same for a model that can be far too bold, as on texts that hardly foretell their labels
_WIDEST = 3.0  # that logarithm's bound
_LEAST_TO_SHARPEN = 20  # answers; a few that were all foretold are no reason to be surer
_EXPECTED_SLIP, _SLIP_SPREAD = 0.03, 1.0  # the spread is of the log-odds


def tempered(probabilities: np.ndarray, temperature: float | np.ndarray) -> np.ndarray:
    return softmax(np.log(np.maximum(probabilities, 1e-300)) / temperature, -1)


def with_slips(probabilities: np.ndarray, alternatives: int, slip: float | np.ndarray) -> np.ndarray:
    """What a person says who answers by chance with the probability `slip`."""
    return (1 - slip) * probabilities + slip / alternatives


def best_temperature(probabilities: np.ndarray, truth: np.ndarray, slip: float = 0.01) -> float:
    """The temperature at which each decision's likeliest alternative is right as often as it says."""
    count = probabilities.shape[-1]
    apart = _top_log_likelihood(probabilities.reshape(-1, 1, count), truth.reshape(-1, 1, count), slip)
    return _likeliest(apart, len(truth), TEMPERATURE_SPREAD)


def label_temperature(
    probabilities: np.ndarray, truth: np.ndarray, slip: float = 0.01, spread: float = TEMPERATURE_SPREAD
) -> float:
    """The temperature at which whole labels are right as often as they say. `truth` may be soft.

    Mistakes in tags come together on the same texts, so the product of the tags' own true chances would be too low.
    """
    return _likeliest(_top_log_likelihood(probabilities, truth, slip), len(truth), spread)


def foretelling_temperature(probabilities: np.ndarray, truth: np.ndarray, slip: float) -> float:
    """The temperature at which the answers in `truth` are likeliest.

    It also learns from how near a miss was, so on few answers it varies less than `label_temperature` does.
    """

    def log_likelihood(temperature: float) -> float:
        said = with_slips(tempered(probabilities, temperature), probabilities.shape[-1], slip)
        return float((truth * np.log(said)).sum())

    return _likeliest(log_likelihood, len(truth), WIDE_SPREAD)


def _top_log_likelihood(probabilities: np.ndarray, truth: np.ndarray, slip: float) -> Callable[[float], float]:
    """By temperature, the log-likelihood of which items have all their likeliest alternatives right."""
    top = probabilities.argmax(-1)[..., None]
    right = np.take_along_axis(truth, top, -1).prod(1)

    def log_likelihood(temperature: float) -> float:
        sure = np.take_along_axis(tempered(probabilities, temperature), top, -1)
        sure = with_slips(sure, probabilities.shape[-1], slip).prod(1).clip(1e-300)
        return float((right * np.log(sure) + (1 - right) * np.log(1 - sure)).sum())

    return log_likelihood


def _likeliest(log_likelihood: Callable[[float], float], answers: int, spread: float) -> float:
    def cost(log: float) -> float:
        return (log / spread) ** 2 / 2 - log_likelihood(math.exp(log))

    lowest = -_WIDEST if answers >= _LEAST_TO_SHARPEN else 0
    found = minimize_scalar(cost, bounds=(lowest, _WIDEST), method="bounded", options={"xatol": 1e-4})
    return round(math.exp(found.x), 3)


def likeliest_slip(beliefs: np.ndarray, answers: np.ndarray, groups: np.ndarray) -> float:
    """From answers that the `beliefs` never saw. Each group has a temperature, so that boldness is no sign of slips."""

    def slip(values: np.ndarray) -> float:
        return float(expit(logit(_EXPECTED_SLIP) + _SLIP_SPREAD * values[-1]))

    def cost(values: np.ndarray) -> float:
        scaled = tempered(beliefs, np.exp(TEMPERATURE_SPREAD * values[groups, None, None]))
        said = np.take_along_axis(scaled, answers[..., None], -1)
        return values @ values / 2 - np.log(with_slips(said, beliefs.shape[-1], slip(values))).sum()

    return round(slip(minimize(cost, np.zeros(groups.max(initial=0) + 2), method="L-BFGS-B").x), 4)
