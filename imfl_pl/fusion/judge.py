"""A model of what the person would answer, given the text and what the LLM and the student say of it."""

import functools
import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from imfl_pl.fusion.evidence import Evidence
from imfl_pl.fusion.hints import llm_hints, student_hint

SLIP = 0.05  # how often a person is taken to answer by chance
_TEXT_SCALE = 4.0  # the prior's s.d. for a weight on the embedding; for every other weight it is 1
# The prior on the trust in each hint: the LLM's trend, its answer, and the student. Each row of the spread is driven by
# a standard normal. The first moves both of the LLM's hints, so its trend speaks for answers that nobody has checked.
_TRUST = np.array([2.0, 1.5, 0.7])
_TRUST_SPREAD = np.array([[3.0, 1.5, 0.0], [0.0, 1.5, 0.0], [0.0, 0.0, 0.4]])
_FOLDS = 5
_MOST_ITERATIONS = 60


class Judge:
    """A logistic regression on the person's answers alone, in which the LLM's are features and never targets.

    It conditions on everything that items are picked by, so it needs no correction for their not being a random sample.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._hints = np.stack([*llm_hints(evidence), student_hint(evidence)])
        # The weights lie in the span of the person's items, which is narrower than an embedding.
        span = np.linalg.qr(evidence.points[evidence.by_person].T)[0]
        self._texts = np.column_stack([_TEXT_SCALE * evidence.points @ span, np.ones(len(evidence.points))])

    @functools.cached_property
    def beliefs(self) -> np.ndarray:
        """Probabilities of shape (items, decisions, alternatives)."""
        return self._predict(self._hints, self.evidence.by_person, np.arange(len(self._texts)))

    @functools.cached_property
    def beliefs_without_student(self) -> np.ndarray:
        if self.evidence.opinions is None:
            return self.beliefs
        return self._predict(self._only(llm=True), self.evidence.by_person, np.arange(len(self._texts)))

    @functools.cached_property
    def unseen_beliefs(self) -> np.ndarray:
        """For each of the person's items, what a judge believes that was not shown its answer or the student's."""
        return self._out_of_fold(self._only(llm=True))

    def llm_gain(self) -> float:
        """How much better the person's answers are foretold with the LLM's than without, in nats."""
        answers = self.evidence.human[self.evidence.by_person, :, None]
        with_llm, without = (
            np.log(_with_slips(np.take_along_axis(beliefs, answers, -1), self.evidence.alternatives)).sum()
            for beliefs in (self.unseen_beliefs, self._out_of_fold(self._only(llm=False)))
        )
        return float(with_llm - without)

    def _only(self, llm: bool) -> np.ndarray:
        return self._hints * np.array([llm, llm, False])[:, None, None, None]

    def _out_of_fold(self, hints: np.ndarray) -> np.ndarray:
        labelled = self.evidence.by_person
        beliefs, folds = np.zeros(hints[0, labelled].shape), np.arange(len(labelled)) % _FOLDS
        for fold in np.unique(folds):
            beliefs[folds == fold] = self._predict(hints, labelled[folds != fold], labelled[folds == fold])
        return beliefs

    def _predict(self, hints: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        beliefs = []
        for decision in range(hints.shape[2]):
            own = hints[:, :, decision]
            # As plain features, the LLM's hints give a weight to every pair of labels: its confusions.
            features = np.column_stack([self._texts, *(hint for hint in own[:2] if hint.any())])
            trust, weights = _fit(features[known], own[:, known], self.evidence.human[known, decision])
            beliefs.append(softmax(features[wanted] @ weights + np.tensordot(trust, own[:, wanted], 1), -1))
        return np.stack(beliefs, 1)


def given_answers(beliefs: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """The beliefs once the person has given these `answers`, of shape (items, decisions)."""
    count = beliefs.shape[-1]
    joint = beliefs * _with_slips(answers[..., None] == np.arange(count), count)
    return joint / joint.sum(-1, keepdims=True)


def _with_slips(probabilities: np.ndarray, alternatives: int) -> np.ndarray:
    return (1 - SLIP) * probabilities + SLIP / alternatives


def _fit(features: np.ndarray, hints: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest trust in each hint, and weights. What is optimised has a standard normal prior."""
    count = hints.shape[-1]
    chosen = answers[:, None] == np.arange(count)
    expected = _TRUST * [math.log(count, 3), math.log(count, 3), 1]  # among more labels, an answer says more

    def unpacked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return expected + values[: len(hints)] @ _TRUST_SPREAD, values[len(hints) :].reshape(-1, count)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        trust, weights = unpacked(values)
        beliefs = softmax(features @ weights + np.tensordot(trust, hints, 1), -1)
        likelihoods = _with_slips(beliefs[chosen], count)
        errors = (beliefs - chosen) * ((1 - SLIP) * beliefs[chosen] / likelihoods)[:, None]
        slopes = [_TRUST_SPREAD @ np.tensordot(hints, errors, 2), (features.T @ errors).ravel()]
        return values @ values / 2 - np.log(likelihoods).sum(), values + np.concatenate(slopes)

    start = np.zeros(len(hints) + features.shape[1] * count)
    options = {"maxiter": _MOST_ITERATIONS, "maxcor": 5, "ftol": 1e-5}
    return unpacked(minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x)
