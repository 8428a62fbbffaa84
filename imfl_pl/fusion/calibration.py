"""Temperature scaling (Guo and others, https://arxiv.org/abs/1706.04599), and how often the person slips.

Arrays have the shape (items, decisions, alternatives). Priors hold each figure near its default while answers are few.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, logit, softmax

from imfl_pl.fusion.arrays import at_choices

TEMPERATURE_SPREAD = 0.4  # the prior's s.d. for a temperature's logarithm
WIDE_SPREAD = 0.7  # the same for a model that can be far too bold, as on texts that hardly foretell their labels
_WIDEST = 3.0  # that logarithm's bound
_LEAST_TO_SHARPEN = 20  # answers; a few that were all foretold are no reason to be surer
_EXPECTED_SLIP = 0.03  # the prior's s.d. for its log-odds is 1


def tempered(probabilities: np.ndarray, temperature: float | np.ndarray) -> np.ndarray:
    """Flatten the probabilities by a temperature above 1, or sharpen them by one below."""
    return softmax(np.log(np.maximum(probabilities, 1e-300)) / temperature, -1)


def with_slips(probabilities: np.ndarray, slip: float | np.ndarray) -> np.ndarray:
    """Give what a person says who answers by chance with the probability `slip`."""
    return (1 - slip) * probabilities + slip / probabilities.shape[-1]


def best_temperature(probabilities: np.ndarray, truth: np.ndarray, slip: float = 0.01) -> float:
    """Find the temperature at which each decision's likeliest alternative is right as often as it says."""
    apart = (-1, 1, truth.shape[-1])  # each decision as an item
    log_likelihood = _top_log_likelihood(probabilities.reshape(apart), truth.reshape(apart), slip)
    return _likeliest_temperature(log_likelihood, len(truth), TEMPERATURE_SPREAD)


def label_temperature(
    probabilities: np.ndarray, truth: np.ndarray, slip: float = 0.01, spread: float = TEMPERATURE_SPREAD
) -> float:
    """Find the temperature at which whole labels are right as often as they say. `truth` may be soft.

    Mistakes in tags come together on the same texts, so the product of the tags' own true chances would be too low.
    """
    return _likeliest_temperature(_top_log_likelihood(probabilities, truth, slip), len(truth), spread)


def foretelling_temperature(probabilities: np.ndarray, truth: np.ndarray, slip: float) -> float:
    """Find the temperature at which the answers in `truth` are likeliest.

    It also learns from how near a miss was, so on few answers it varies less than `label_temperature` does.
    """

    def log_likelihood(temperature: float) -> float:
        return (truth * np.log(with_slips(tempered(probabilities, temperature), slip))).sum()

    return _likeliest_temperature(log_likelihood, len(truth), WIDE_SPREAD)


def _top_log_likelihood(probabilities: np.ndarray, truth: np.ndarray, slip: float) -> Callable[[float], float]:
    """Give, by temperature, the log-likelihood of which items have all their likeliest alternatives right."""
    top = probabilities.argmax(-1)
    right = at_choices(truth, top).prod(1)

    def log_likelihood(temperature: float) -> float:
        said = with_slips(tempered(probabilities, temperature), slip)
        sure = at_choices(said, top).prod(1).clip(1e-300)
        return (right * np.log(sure) + (1 - right) * np.log(1 - sure)).sum()

    return log_likelihood


def _likeliest_temperature(log_likelihood: Callable[[float], float], answers: int, spread: float) -> float:
    def cost(log: float) -> float:
        return (log / spread) ** 2 / 2 - float(log_likelihood(math.exp(log)))

    lowest = -_WIDEST if answers >= _LEAST_TO_SHARPEN else 0
    found = minimize_scalar(cost, bounds=(lowest, _WIDEST), options={"xatol": 1e-4})
    return round(math.exp(found.x), 3)


def likeliest_slip(beliefs: np.ndarray, answers: np.ndarray, groups: np.ndarray) -> float:
    """Estimate how often the person answers by chance, from `answers` that the `beliefs` never saw.

    Each group of items has a temperature, so that boldness is no sign of slips.
    """

    def slip(values: np.ndarray) -> float:
        return float(expit(logit(_EXPECTED_SLIP) + values[-1]))

    def log_likelihood(values: np.ndarray) -> float:
        scaled = tempered(beliefs, np.exp(TEMPERATURE_SPREAD * values[groups, None, None]))
        return np.log(at_choices(with_slips(scaled, slip(values)), answers)).sum()

    return round(slip(likeliest_values(log_likelihood, groups.max(initial=0) + 2)), 4)


def likeliest_values(log_likelihood: Callable[[np.ndarray], float], size: int) -> np.ndarray:
    """Find the likeliest `size` values under a standard normal prior."""
    return minimize(lambda values: values @ values / 2 - log_likelihood(values), np.zeros(size), method="L-BFGS-B").x
