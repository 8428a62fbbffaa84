"""Active-Prompt (Diao and others, https://arxiv.org/abs/2302.12246)."""

import re
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import scipy.stats

from imfl_pl.errors import InputError, require_at_least
from imfl_pl.selection.base import Candidates, OrderingSelector, given, lowest_first

Answers = Sequence[str | None]  # None is a reply that gave no answer
_NUMBER = re.compile(r"-?\d{1,30}(?:,\d{3}){0,10}(?:\.\d{1,30})?")


def disagreement(answers: Answers) -> float:
    """Give the number of distinct answers, as a share of all."""
    return len(set(answers)) / len(answers)


def entropy(answers: Answers) -> float:
    """Give the entropy of the answers' frequencies, in nats."""
    return float(scipy.stats.entropy(list(Counter(answers).values())))


def variance(answers: Answers, question: str = "") -> float:
    """Give the variance of the answers that are numbers, each divided by the size of the question's own numbers."""
    scale = sum(abs(_value(number)) for number in _NUMBER.findall(question)) or 1
    numbers = [_value(answer) / scale for answer in answers if answer and _NUMBER.fullmatch(answer)]
    return statistics.variance(numbers) if len(numbers) > 1 else 0.0


def _value(number: str) -> float:
    return float(number.replace(",", ""))


class ActivePrompt(OrderingSelector):
    """The questions on which a model's sampled answers differ most. The person answers them with reasoning.

    They are ranked by the `measure` of their answers, highest first, with ties at random
    (https://arxiv.org/abs/2302.12246).

    Args:
        sample_size: A larger pool is sampled down to this.
        measure: Of the uncertainty. `variance` is for numbers; with `self_confidence` the model grades its answer.
        samples: Answers drawn for each question.
        temperature: At which they are drawn.
        reasoning: Have the model reason before it names a class or an option. Worked solutions always do.
        model: A frozen language model to prompt, in place of the run's own.
    """

    needs = "answers"
    default_count = 8
    prompting: Mapping[str, Any] = {"retrieval": "fixed", "reasoning": True}

    def __init__(
        self,
        sample_size: int = 1000,
        measure: Literal["entropy", "disagreement", "variance", "self_confidence"] = "entropy",
        samples: int = 5,
        temperature: float = 0.7,
        reasoning: bool = False,
        model: str | None = None,
    ) -> None:
        super().__init__(sample_size)
        require_at_least("samples", samples, 2)
        if not temperature > 0:
            raise InputError(f"`temperature` is {temperature}, at which all samples are the same. Set it above 0.")
        self.measure = measure
        self.samples = samples
        self.temperature = temperature
        self.reasoning = reasoning
        self.own_model = model

    def order(self, candidates: Candidates, sample: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        shuffled = rng.permutation(len(sample))  # few samples give many ties
        uncertainty = np.array(self._uncertainty(candidates, sample))
        return shuffled[lowest_first(-uncertainty[shuffled])[:count]]

    def _uncertainty(self, candidates: Candidates, sample: np.ndarray) -> Sequence[float]:
        if self.measure == "self_confidence":
            return given(candidates.grades, "grades")(sample)
        answers = given(candidates.answers, "answers")(sample, self.samples, self.temperature)
        if self.measure == "variance":
            return list(map(variance, answers, given(candidates.texts, "texts")(sample)))
        return list(map(entropy if self.measure == "entropy" else disagreement, answers))
