"""A model of what the person would answer, given the text and what the LLMs and the student say of it."""

import functools
import itertools
import math
from collections.abc import Iterable

import numpy as np
from scipy import linalg
from scipy.optimize import minimize
from scipy.special import logit, softmax

from imfl_pl.fusion.calibration import best_temperature, likeliest_slip, tempered, with_slips
from imfl_pl.fusion.evidence import ASKED, INITIAL, REVIEWED, UNANSWERED, Evidence
from imfl_pl.fusion.hints import llm_hints, student_hint
from imfl_pl.per_label import MOST_LABELS_FOR_RARITY, RARE_SHARE

SLIP = 0.05  # how often a person is taken to answer by chance, while the weights are fitted
_TEXT_SCALE = 4.0  # the prior's s.d. for a weight on the embedding; for other weights it is 1
_RATE_SCALE, _FEW_LABELS = 2.0, 4  # but for a base rate among few labels, which can be far from even
# The prior on the trust in an LLM's trend and in its answer. Each row of the spread is driven by a standard normal.
# The first moves both, so an LLM's trend speaks for answers that nobody has checked.
_LLM_TRUST, _LLM_SPREAD = np.array([2.0, 1.5]), np.array([[3.0, 1.5], [0.0, 1.5]])
_STUDENT_TRUST, _STUDENT_SPREAD = 0.7, 0.4
_WEAK_TEXT_SCALE, _WEAK_TEXT_LEAD = 1.6, 2.0  # the text's s.d. where that foretells answers better by so many nats
_UNSEEN = 0.05  # the most that a label which nobody has given can have of the likeliest one's probability
_FEW_PEERS = 4  # examples of a label, below which the judge hardly knows it
_FOLDS = 5
_MOST_ITERATIONS = 60


class Judge:
    """A logistic regression on the person's answers alone, in which the LLMs' are features and never targets.

    It conditions on everything that the run picks items by, so those need no correction for not being random. Items
    that the person chose because of their answers say nothing about other items, and are left out of the fit.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._hints = [*llm_hints(evidence), student_hint(evidence)]

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """The person's items that the judge learns from.

        A reviewed file is among them if the person changed about as many labels as the other answers lead one to
        expect. One that is nearly all changes, or all agreement, was probably cut down to those rows.
        """
        evidence = self.evidence
        rows, origins = evidence.by_person, evidence.origin[evidence.by_person]
        known = rows[np.isin(origins, [ASKED, INITIAL])]
        if not len(reviewed := rows[origins >= REVIEWED]):
            return known
        assert evidence.shown is not None
        shown, files = evidence.shown[reviewed], evidence.origin[reviewed]
        beliefs = self._predict(self._without(-1), known, reviewed, _TEXT_SCALE)
        expected = np.take_along_axis(beliefs, shown[..., None], -1).prod((1, 2))
        agrees = (evidence.human[reviewed] == shown).all(1)
        leeway = 0.5 + 4 / math.sqrt(1 + np.isin(known, evidence.by_llm).sum())  # in log-odds
        for file in np.unique(files):
            own = files == file
            found, foretold = (logit((part[own].sum() + 0.5) / (own.sum() + 1)) for part in (agrees, expected))
            if agrees[own].any() and abs(found - foretold) < leeway:
                known = np.union1d(known, reviewed[own])
        return known

    @functools.cached_property
    def _taught(self) -> np.ndarray:
        """The sample, and a few volunteered examples of each label that it hardly has, such as one added later."""
        evidence, rows = self.evidence, self.sample.tolist()
        counts, decisions = _counts(evidence.human[self.sample], evidence.alternatives), range(evidence.human.shape[1])
        for row in np.setdiff1d(evidence.by_person, self.sample):
            if counts[decisions, evidence.human[row]].min() < _FEW_PEERS:
                counts[decisions, evidence.human[row]] += 1
                rows.append(row)
        return np.array(sorted(rows), int)

    @functools.cached_property
    def beliefs(self) -> np.ndarray:
        """Probabilities of shape (items, decisions, alternatives)."""
        return self._predict(self._hints, self._taught, np.arange(len(self.evidence.points)), self._cross_validated[0])

    @functools.cached_property
    def beliefs_without_student(self) -> np.ndarray:
        if self.evidence.opinions is None:
            return self.beliefs
        return self._predict(
            self._without(-1), self._taught, np.arange(len(self.evidence.points)), self._cross_validated[0]
        )

    @property
    def unseen_beliefs(self) -> np.ndarray:
        """For each of the person's items, what a judge believes that was not shown its answer or the student's."""
        return self._cross_validated[1]

    @functools.cached_property
    def verdicts(self) -> np.ndarray:
        """The calibrated probabilities given every answer. A person's own counts once: as evidence of its item."""
        evidence, rows, count = self.evidence, self.evidence.by_person, self.evidence.alternatives
        beliefs = self.beliefs.copy()
        beliefs[rows] = self.unseen_beliefs
        if evidence.opinions is not None:  # which are from before the answers
            beliefs[rows] = self._out_of_fold(self._hints, self._cross_validated[0])
        # With many labels the judge is too sure of texts that an LLM has answered, and too unsure of the others.
        groups = np.any([llm[:, 0] != UNANSWERED for llm in evidence.llms], 0).astype(int)
        # Of each answer's label, how many examples the judge had. With few, its disbelief is only ignorance.
        peers = np.take_along_axis(_counts(evidence.human, count).T, evidence.human.clip(0), 0).clip(1)
        telling = self.sample[peers[self.sample].min(1) >= _FEW_PEERS]
        slip = likeliest_slip(beliefs[telling], evidence.human[telling], groups[telling])
        chosen = evidence.human[..., None] == np.arange(count)
        parts = (self.sample[groups[self.sample] == group] for group in (0, 1))
        temperatures = np.array([best_temperature(beliefs[part], chosen[part], slip) for part in parts])
        verdicts = self._among_given(tempered(beliefs, temperatures[groups, None, None]))
        verdicts[rows] = given_answers(
            with_slips(verdicts[rows], count, 1 / peers[rows, :, None] ** 2), evidence.human[rows], slip
        )
        if evidence.firm is not None:
            verdicts[evidence.firm] = with_slips(chosen[evidence.firm], count, slip**2)
        return verdicts

    @functools.cached_property
    def rare(self) -> list[tuple[int, int]]:
        """The (decision, alternative) of each label that few items are believed to have, or that is seldom given."""
        evidence, count = self.evidence, self.evidence.alternatives
        if count > MOST_LABELS_FOR_RARITY:
            return []
        by_person, by_llm = (_counts(answers, count) for answers in (evidence.human, evidence.llm))
        shares = (by_person + by_llm) / max(1, len(evidence.by_person) + len(evidence.by_llm))
        shares = np.maximum(shares, (by_person - 1) / max(1, len(evidence.by_person)))
        is_rare = np.minimum(shares, self.beliefs_without_student.mean(0)) < RARE_SHARE / count
        return [(int(decision), int(alternative)) for decision, alternative in np.argwhere(is_rare)]

    def llm_gain(self) -> float:
        """How much better the person's answers are foretold with the present LLM's than without, in nats."""
        without = self._out_of_fold(self._without(0, 1, -1), self._cross_validated[0])
        return self._log_likelihood(self.unseen_beliefs) - self._log_likelihood(without)

    @functools.cached_property
    def _cross_validated(self) -> tuple[float, np.ndarray]:
        """The text's scale, and the unseen beliefs at it. Where classes overlap, a free text would learn only noise."""
        usual = self._out_of_fold(self._without(-1), _TEXT_SCALE)
        if any(hint.any() for hint in self._hints[:-1]):
            weak = self._out_of_fold(self._without(-1), _WEAK_TEXT_SCALE)
            if self._log_likelihood(weak) > self._log_likelihood(usual) + _WEAK_TEXT_LEAD:
                return _WEAK_TEXT_SCALE, weak
        return _TEXT_SCALE, usual

    def _log_likelihood(self, beliefs: np.ndarray) -> float:
        evidence = self.evidence
        said = np.take_along_axis(
            beliefs[np.isin(evidence.by_person, self.sample)], evidence.human[self.sample, :, None], -1
        )
        return float(np.log(with_slips(said, evidence.alternatives, SLIP)).sum())

    def _without(self, *places: int) -> list[np.ndarray]:
        hints = list(self._hints)
        for place in places:
            hints[place] = np.zeros(hints[place].shape)
        return hints

    def _out_of_fold(self, hints: list[np.ndarray], scale: float) -> np.ndarray:
        labelled = self.evidence.by_person
        folds = np.cumsum(np.isin(labelled, self.sample)) % _FOLDS  # an item outside the sample moves no other
        beliefs = np.zeros(hints[0][labelled].shape)
        for fold in np.unique(folds):
            wanted = labelled[folds == fold]
            beliefs[folds == fold] = self._predict(hints, np.setdiff1d(self._taught, wanted), wanted, scale)
        return beliefs

    def _predict(self, hints: list[np.ndarray], known: np.ndarray, wanted: np.ndarray, scale: float) -> np.ndarray:
        evidence, beliefs = self.evidence, []
        is_chosen = evidence.origin[known] != ASKED  # by the person, perhaps for its label
        # A correction shows what such texts are, but not how often the model that was corrected is right.
        is_telling = np.isin(evidence.origin[known], [ASKED, INITIAL])
        if not is_telling.all():
            is_telling = np.isin(known, self.sample)
            is_chosen &= ~is_telling | (evidence.origin[known] == INITIAL)
        for decision in range(evidence.human.shape[1]):
            own = [hint[:, decision] for hint in hints]
            used = [hint.any() for hint in own[:-1]]
            seen, asked = [hint[known] * is_telling[:, None] for hint in own], [hint[wanted] for hint in own]
            features = self._features(known, scale, is_chosen, itertools.compress(seen, used))
            new = self._features(wanted, scale, np.zeros(len(wanted)), itertools.compress(asked, used))
            if len(known) < features.shape[1]:  # the weights lie in the span of the known items, which is narrower
                span = linalg.qr(features.T, mode="economic")[0]
                features, new = features @ span, new @ span
            trust, weights = _fit(features, np.stack(seen), evidence.human[known, decision])
            logits = new @ weights + sum(weight * hint for weight, hint in zip(trust, asked, strict=True))
            beliefs.append(softmax(logits, -1))
        return np.stack(beliefs, 1)

    def _features(
        self, rows: np.ndarray, scale: float, is_chosen: np.ndarray, hints: Iterable[np.ndarray]
    ) -> np.ndarray:
        """Items that the person chose have base rates of their own. An LLM's hints give a weight to each confusion."""
        rate = _RATE_SCALE if self.evidence.alternatives <= _FEW_LABELS else 1.0
        return np.column_stack([scale * self.evidence.points[rows], np.full(len(rows), rate), is_chosen, *hints])

    def _among_given(self, beliefs: np.ndarray) -> np.ndarray:
        """A label that nobody has ever given is never the likeliest, however far a text lies from the others."""
        evidence = self.evidence
        given = np.any([_counts(answers, evidence.alternatives) for answers in (evidence.human, *evidence.llms)], 0)
        best_given = (beliefs * given).max(-1, keepdims=True)
        beliefs = np.where(given | ~given.any(), beliefs, np.minimum(beliefs, _UNSEEN * best_given))
        return beliefs / beliefs.sum(-1, keepdims=True)


def given_answers(beliefs: np.ndarray, answers: np.ndarray, slip: float = SLIP) -> np.ndarray:
    """The beliefs once the person has given these `answers`, of shape (items, decisions)."""
    count = beliefs.shape[-1]
    joint = beliefs * with_slips(answers[..., None] == np.arange(count), count, slip)
    return joint / joint.sum(-1, keepdims=True)


def _counts(answers: np.ndarray, alternatives: int) -> np.ndarray:
    """Of shape (decisions, alternatives)."""
    return np.array([np.bincount(column[column != UNANSWERED], minlength=alternatives) for column in answers.T])


def _fit(features: np.ndarray, hints: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest trust in each hint, and weights. What is optimised has a standard normal prior."""
    count, llms = hints.shape[-1], len(hints) // 2
    chosen = answers[:, None] == np.arange(count)
    expected = np.append(np.tile(_LLM_TRUST, llms) * math.log(count, 3), _STUDENT_TRUST)  # more labels, more said
    spread = linalg.block_diag(*[_LLM_SPREAD] * llms, _STUDENT_SPREAD)

    def unpacked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return expected + values[: len(hints)] @ spread, values[len(hints) :].reshape(-1, count)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        trust, weights = unpacked(values)
        beliefs = softmax(features @ weights + np.tensordot(trust, hints, 1), -1)
        likelihoods = with_slips(beliefs[chosen], count, SLIP)
        errors = (beliefs - chosen) * ((1 - SLIP) * beliefs[chosen] / likelihoods)[:, None]
        slopes = [spread @ np.tensordot(hints, errors, 2), (features.T @ errors).ravel()]
        return values @ values / 2 - np.log(likelihoods).sum(), values + np.concatenate(slopes)

    start = np.zeros(len(hints) + features.shape[1] * count)
    options = {"maxiter": _MOST_ITERATIONS, "maxcor": 5, "ftol": 1e-5}
    return unpacked(minimize(cost, start, jac=True, method="L-BFGS-B", options=options).x)
