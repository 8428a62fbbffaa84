"""Weighing LLMs' answers with a student's probabilities, and what an answer is expected to gain before it is bought.

The model is a logistic regression for the person's label y, given the student's probabilities p and an answer a:

    log P(y) = sharpness * log p(y) + trust * [a = y] + confusion(a, y) + a constant

It is fitted on texts that were picked with the LLM's answer in view. That biases the LLM's accuracy there, but not
the label given both, which is why nothing else is modelled.

Probabilities have the shape (items, decisions, alternatives), and are 0 only for an alternative that is not on offer.
Answers have the shape (items, LLMs, decisions, alternatives). They are 1 for what was said, or an LLM's probabilities,
and all 0 where it gave no answer.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from imfl_pl.fusion.arrays import at_choices, one_hot
from imfl_pl.fusion.calibration import label_temperature, tempered
from imfl_pl.fusion.regression import fit_softmax

# The priors, which were chosen on seeds from 100 up. The sharpness's is that of its logarithm.
_SHARPNESS = 0.7
_SHARPNESS_SPREAD = 0.4
_TRUST = 1.8
_TRUST_SPREAD = 0.4  # among three alternatives
_CONFUSION_SPREAD = 0.5
_LONE_TRUST_SPREAD = 1.0  # with no confusions, which take up most of what sets one LLM apart from another
_LEAST_PROBABILITY = 0.01  # shared by the alternatives, since no student is surer than that
_SLIP = 0.01  # so that one wrong label cannot outweigh many right ones
_CLEAR_AGREEMENT = 2.5  # standard errors
_CLEAR_GAIN = 3.0  # nats
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Pair:
    """A fitted weighing. `evidence` has the shape (LLMs, decisions, what was said, the label), in log-odds."""

    sharpness: float
    evidence: np.ndarray
    temperature: float = 1.0

    def weigh(self, student: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Give the probabilities in view of the answers. An item that has none keeps the student's."""
        weighed = softmax(self.logits(_logarithms(student), answers) / self.temperature, -1)
        return np.where(has_any(answers)[:, None, None], weighed, student)

    def logits(self, logarithms: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Add the LLMs' evidence for each label to the student's log-probabilities."""
        return self.sharpness * logarithms + np.einsum("nmds,mdsl->ndl", answers, self.evidence, optimize=True)

    def gains(self, student: np.ndarray) -> np.ndarray:
        """For each item, give the mistakes that the first LLM's answer is expected to save.

        That is the value of information: over the answers that it may give, how much likelier the best
        label then is than the student's. It is 0 where no answer could change the label.
        """
        parts = np.array_split(student, 1 + len(student) * self.evidence[0].size // _CELLS_AT_ONCE)
        return np.concatenate([self._gains(part) for part in parts])

    def _gains(self, student: np.ndarray) -> np.ndarray:
        evidence = self.evidence[0]
        is_offered = student[..., None] > 0
        answer_given_label = softmax(np.where(is_offered, evidence, -np.inf), -2)  # (items, decisions, said, label)
        answer = np.einsum("ndsl,ndl->nds", answer_given_label, student)
        label_given_answer = softmax(self.sharpness * _logarithms(student)[:, :, None] + evidence, -1)
        kept = at_choices(label_given_answer, student.argmax(-1, keepdims=True))
        return (answer * (label_given_answer.max(-1) - kept)).sum((1, 2))


def fitted_pair(
    student: np.ndarray, answers: np.ndarray, labels: np.ndarray, has_confusions: bool = True, heard: int = 0
) -> Pair:
    """Fit it to the person's `labels`, of the shape (items, decisions), which the `student` must not have learnt.

    Where the alternatives mean something else for every item, as options do, there are no confusions to learn. `heard`
    counts the other LLMs whose answers are in the student's probabilities already.
    """
    pair, _ = _likeliest(student, answers, labels, has_confusions, heard)
    if labels.shape[1] == 1:
        return pair
    return replace(pair, temperature=_temperature(pair.weigh(student, answers), labels))


def is_informative(student: np.ndarray, said: np.ndarray, labels: np.ndarray, has_confusions: bool = True) -> bool:
    """Say whether what one LLM `said`, in the shape of the `student`, is clearly more than noise.

    Either it agrees with the person more than chance allows, or it foretells the labels better than it would by giving
    its average answer to every item. The second still holds where the picks have favoured its mistakes.
    """
    is_answered = has_any(said)
    student = student[is_answered]
    said = said[is_answered]
    labels = labels[is_answered]
    if len(labels) < 2:
        return False
    if _agreement(said, labels) > _CLEAR_AGREEMENT:
        return True
    average = np.broadcast_to(said.mean(0), said.shape)
    _, cost = _likeliest(student, said[:, None], labels, has_confusions)
    _, cost_of_average = _likeliest(student, average[:, None], labels, has_confusions)
    return cost_of_average - cost > _CLEAR_GAIN


def has_any(answers: np.ndarray) -> np.ndarray:
    """Say which items have an answer."""
    return answers.sum(tuple(range(1, answers.ndim))) > 0


def calibrated(opinions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give a stand-in's `opinions` the temperature at which they mean what a calibrated student's do."""
    return tempered(opinions, _temperature(opinions, labels))


def _temperature(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return label_temperature(probabilities, one_hot(labels, probabilities.shape[-1]))


def _agreement(said: np.ndarray, labels: np.ndarray) -> float:
    """Give the standard errors by which the two agree more than they would if the items were shuffled."""
    truth = one_hot(labels, said.shape[-1])
    ours = (said - said.mean(0)).reshape(len(said), -1)
    theirs = (truth - truth.mean(0)).reshape(len(said), -1)
    variance = np.square(ours @ theirs.T).sum() / (len(said) - 1)
    if variance < 1e-9:
        return 0.0
    return float((ours * theirs).sum() / math.sqrt(variance))


def _likeliest(
    student: np.ndarray, answers: np.ndarray, labels: np.ndarray, has_confusions: bool, heard: int = 0
) -> tuple[Pair, float]:
    """Give the likeliest weighing, and its cost in nats. What is optimised has a standard normal prior."""
    _, llms, decisions, alternatives = answers.shape
    is_offered = student > 0
    logarithms = _logarithms(student)
    features = np.where(is_offered, logarithms, 0)
    offered = is_offered.sum(-1, keepdims=True)
    likelihoods = (1 - _SLIP) * one_hot(labels, alternatives) + _SLIP / offered
    # An answer can say more among more alternatives, and several LLMs mostly say the same.
    scale = math.log(max(3, offered.mean()), 3)
    expected_trust = _TRUST / (llms + heard)
    if has_confusions:
        trust_spread = _TRUST_SPREAD * scale
        confusion_spread = _CONFUSION_SPREAD / math.sqrt(llms)
    else:
        trust_spread = _LONE_TRUST_SPREAD * scale
        confusion_spread = 0.0
    shape = (llms, decisions, alternatives, alternatives)

    def unpacked(values: np.ndarray) -> Pair:
        trust = expected_trust + trust_spread * values[1 : 1 + llms]
        confusions = confusion_spread * values[1 + llms :].reshape(shape)
        evidence = trust[:, None, None, None] * np.eye(alternatives) + confusions
        return Pair(_SHARPNESS * math.exp(_SHARPNESS_SPREAD * values[0]), evidence)

    def slopes(values: np.ndarray, errors: np.ndarray) -> list[ArrayLike]:
        by_evidence = np.einsum("nmds,ndl->mdsl", answers, errors, optimize=True)
        return [
            [_SHARPNESS_SPREAD * unpacked(values).sharpness * (errors * features).sum()],
            trust_spread * np.einsum("mdll->m", by_evidence),
            confusion_spread * by_evidence.ravel(),
        ]

    size = 1 + llms + math.prod(shape)
    found = fit_softmax(lambda values: unpacked(values).logits(logarithms, answers), slopes, likelihoods, size)
    return unpacked(found.x), float(found.fun)


def _logarithms(student: np.ndarray) -> np.ndarray:
    is_offered = student > 0
    least = _LEAST_PROBABILITY / is_offered.sum(-1, keepdims=True)
    return np.where(is_offered, np.log(student + least), -np.inf)
