"""A model of what the person would answer, given the text and what the LLMs and the student say of it."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from imfl_pl.fusion.arrays import at_choices, normalised
from imfl_pl.fusion.balance import evening_factors
from imfl_pl.fusion.calibration import (
    WIDE_SPREAD,
    best_temperature,
    foretelling_temperature,
    label_temperature,
    likeliest_slip,
    tempered,
    with_slips,
)
from imfl_pl.fusion.evidence import (
    ASKED,
    INITIAL,
    MOST_LABELS_FOR_RARITY,
    RARE_SHARE,
    REVIEWED,
    Evidence,
    answer_counts,
)
from imfl_pl.fusion.hints import CONFIDENCE, NAMES, STUDENT, Hints, LLMHints, confidence_hint, student_hint
from imfl_pl.fusion.names import NameHint
from imfl_pl.fusion.regression import Model, fit_model
from imfl_pl.fusion.reliability import Reliability, likeliest_reliability

_SLIP = 0.05  # how often a lone person is taken to answer by chance, while the weights are fitted
_TEXT_SCALE = 4.0  # the prior's s.d. for a weight on the embedding
_WEAK_TEXT_SCALE = 1.6  # the same, where it foretells the answers better
_WEAK_TEXT_LEAD = 2.0  # nats, by which it must do so
_UNSEEN = 0.05  # the most that a label which nobody has given can have of the likeliest one's probability
_FEW_PEERS = 4  # examples of a label, below which the judge hardly knows it
_ENOUGH_ASKED = 20  # answers, to fit the chances to without the initial labels
_FOLDS = 5


@dataclass(frozen=True)
class _Folds:
    """The person's items in parts, each with a model that was fitted without it, to these `hints` at this `scale`."""

    hints: Hints
    scale: float
    models: list[tuple[np.ndarray, Model]]

    @functools.cached_property
    def beliefs(self) -> np.ndarray:
        return self.beliefs_given(self.hints)

    def beliefs_given(self, hints: Hints) -> np.ndarray:
        """Give beliefs about all the items. Those that the person has not answered get zeros."""
        beliefs = np.zeros(hints[0].shape)
        for rows, model in self.models:
            beliefs[rows] = model(rows, hints)
        return beliefs


@dataclass(frozen=True)
class _Weighing:
    """The verdicts, and what they were calibrated on."""

    verdicts: np.ndarray
    foretold: np.ndarray  # for the person's items, by a judge that was not shown their answers
    slip: float  # the mean over the people's answers
    experts_slip: float


class Judge:
    """A logistic regression on the person's answers alone, in which the LLMs' are features and never targets.

    It conditions on everything that the run picks items by, so those need no correction for not being random. Items
    that the person chose because of their answers say nothing about other items, and are left out of the fit.

    Its `beliefs` are what the regression says. The `verdicts` add each item's own answers, and the `chances` are
    calibrated against the expert. All have the shape (items, decisions, alternatives).
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._llm_hints = LLMHints(evidence)
        self._name_hint = NameHint(evidence)
        self._hints = self._hints_of(evidence)
        self._without_student = self._without(STUDENT)
        self._has_llm = evidence.has_llm
        self._answered = evidence.by_person

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """The judge learns from these of the person's items.

        A reviewed file is among them if the person changed about as many labels as the other answers lead one to
        expect. One that is nearly all changes, or all agreement, was probably cut down to those rows.
        """
        evidence = self.evidence
        origins = evidence.origin[self._answered]
        known = self._answered[np.isin(origins, [ASKED, INITIAL])]
        reviewed = self._answered[origins >= REVIEWED]
        if not len(reviewed):
            return known
        assert evidence.shown is not None
        shown = evidence.shown[reviewed]
        files = evidence.origin[reviewed]
        model = fit_model(evidence, self._without_student, known, known, _TEXT_SCALE, self._assumed_likelihoods)
        expected = at_choices(model(reviewed), shown).prod(1)
        agrees = (evidence.human[reviewed] == shown).all(1)
        leeway = 0.5 + 4 / math.sqrt(1 + np.isin(known, evidence.by_llm).sum())  # in log-odds
        for file in np.unique(files):
            own = files == file
            if agrees[own].any() and abs(_log_odds(agrees[own]) - _log_odds(expected[own])) < leeway:
                known = np.union1d(known, reviewed[own])
        return known

    @functools.cached_property
    def beliefs(self) -> np.ndarray:
        """These are the regression's own probabilities, before any calibration."""
        return self.evidence.narrowed(self._model())

    def beliefs_of(self, other: Evidence) -> np.ndarray:
        """Give its beliefs about other items, which have the same LLMs. It learns nothing from them."""
        return self._model(hints=self._hints_of(other), points=other.points)

    @functools.cached_property
    def beliefs_without_student(self) -> np.ndarray:
        if self.evidence.opinions is None:
            return self.beliefs
        return self.evidence.narrowed(self._fitted_to_all(self._without_student)())

    @property
    def unseen_beliefs(self) -> np.ndarray:
        """Each of the person's items gets the belief of a judge that was not shown its answer or the student's."""
        return self._folds.beliefs[self._answered]

    @property
    def verdicts(self) -> np.ndarray:
        """Students learn these probabilities, given every answer. A person's own counts once, for its own item."""
        return self._weighing.verdicts

    @functools.cached_property
    def chances(self) -> np.ndarray:
        """A stated confidence rests on these chances that the expert would give each label.

        The verdicts take some of the judge's misses for slips, and leave those out. To whoever checks a label against
        the expert they are misses all the same, so they count here. An item that a person answered keeps its verdict.
        """
        evidence = self.evidence
        weighing = self._weighing
        rows = self.sample[evidence.origin[self.sample] != INITIAL]
        if _ENOUGH_ASKED <= len(rows) < len(self.sample):  # the mistakes in initial labels are not the expert's
            slip = self._likeliest_slip(weighing.foretold, rows)
            experts_slip = min(slip, weighing.experts_slip) if evidence.votes else slip
        else:
            rows = self.sample
            slip = weighing.slip
            experts_slip = weighing.experts_slip
        paired = rows[self._has_llm[rows]]
        temperature = label_temperature(weighing.foretold[paired], evidence.said[paired], slip)
        with_llm = tempered(self.beliefs, temperature)
        beliefs = np.where(self._has_llm[:, None, None], with_llm, self._by_text_alone(rows, slip))
        chances = with_slips(normalised(self.evened(beliefs)), experts_slip)
        chances = evidence.wary_of_parts(chances)
        chances[self._answered] = weighing.verdicts[self._answered]
        return chances

    def chance_of(self, row: int, choices: np.ndarray) -> float:
        """Give the chance that the expert would make all these `choices`, one for each decision, about an item."""
        return float(at_choices(self.chances[row], choices).prod())

    @functools.cached_property
    def given(self) -> np.ndarray:
        """Say whether anybody has given each label, in an array of shape (decisions, alternatives)."""
        evidence = self.evidence
        by_people = evidence.votes.choices if evidence.votes else evidence.human
        return answer_counts(np.vstack([by_people, *evidence.llms]), evidence.alternatives) > 0

    @functools.cached_property
    def rare(self) -> list[tuple[int, int]]:
        """List the (decision, alternative) of each label that is seldom given, or that few items seem to have."""
        evidence = self.evidence
        count = evidence.alternatives
        if count > MOST_LABELS_FOR_RARITY:
            return []
        by_person = answer_counts(evidence.human, count) + evidence.shares_of_parts
        answered = len(self._answered) + len(evidence.by_parts)
        shares = (by_person + answer_counts(evidence.llm, count)) / max(1, answered + len(evidence.by_llm))
        shares = np.maximum(shares, (by_person - 1) / max(1, answered))
        is_rare = np.minimum(shares, self.beliefs_without_student.mean(0)) < RARE_SHARE / count
        return [(decision, alternative) for decision, alternative in np.argwhere(is_rare).tolist()]

    def llm_gain(self) -> float:
        """Say how much better the person's answers are foretold with the present LLM's than without, in nats."""
        return self._llm_gain

    @functools.cached_property
    def _llm_gain(self) -> float:
        """It is kept since it takes five fits, and the plan of a fit and its report both ask for it."""
        without = self._cross_validated(self._without(0, 1, CONFIDENCE, STUDENT), self._folds.scale)
        return self._log_likelihood(self._folds) - self._log_likelihood(without)

    def _by_text_alone(self, rows: np.ndarray, slip: float) -> np.ndarray:
        """Give the beliefs of a judge that is not told what any LLM said of the item itself, calibrated on the `rows`.

        It is fitted anew, since one that can lean on the LLM's answer learns little of the text or of the LLM's trend.
        """
        if self._has_llm.any():
            hints = self._without_llm_answers()
            foretold = self._cross_validated(hints, self._folds.scale).beliefs
            beliefs = self.evidence.narrowed(self._fitted_to_all(hints)())
        else:
            foretold = self._weighing.foretold
            beliefs = self.beliefs
        said = self.evidence.said[rows]
        if self.evidence.decisions > 1:  # several tags
            return tempered(beliefs, label_temperature(foretold[rows], said, slip, WIDE_SPREAD))
        return tempered(beliefs, foretelling_temperature(foretold[rows], said, slip))

    @functools.cached_property
    def _weighing(self) -> _Weighing:
        evidence = self.evidence
        votes = evidence.votes
        rows = self._answered
        sample = self.sample
        has_llm = self._has_llm
        folds = self._folds
        if evidence.opinions is not None:  # which are from before the person's answers, so they may be heard here
            folds = self._cross_validated(self._hints, folds.scale)
        beliefs = self.beliefs.copy()
        beliefs[rows] = folds.beliefs[rows]
        # Of each answer's label, how many examples there are. With few, the judge's disbelief is only ignorance.
        peers = at_choices(answer_counts(evidence.human, evidence.alternatives)[None], evidence.human)
        telling = sample[peers[sample].min(1) >= _FEW_PEERS]
        if votes:
            people, calibrated = likeliest_reliability(votes.about(telling), beliefs[telling], has_llm[telling])
            slip = people.slips[votes.people].mean()
            experts_slip = people.slips[0]
            likelihoods = people.likelihoods(votes, len(beliefs))
        else:
            slip = experts_slip = self._likeliest_slip(beliefs, telling)
            likelihoods = with_slips(evidence.chosen, slip)

        # An LLM's answer changes how far the judge's certainty can be believed, so each case has its temperature.
        paired = sample[has_llm[sample]]
        unaided = folds.beliefs_given(self._without_llm_answers())
        with_llm = best_temperature(beliefs[paired], evidence.said[paired], slip)
        without = best_temperature(unaided[sample], evidence.said[sample], slip)
        verdicts = tempered(beliefs, np.where(has_llm, with_llm, without)[:, None, None])
        if votes:
            verdicts[telling] = calibrated  # as they were when the people's reliability was fitted
        verdicts = self._among_known(self.evened(verdicts))

        wary = with_slips(verdicts[rows], 1 / peers[rows, :, None] ** 2)
        verdicts[rows] = normalised(wary * likelihoods[rows])
        if evidence.firm is not None:
            verdicts[evidence.firm] = with_slips(evidence.chosen[evidence.firm], experts_slip**2)
        return _Weighing(verdicts, beliefs, slip, experts_slip)

    def _likeliest_slip(self, foretold: np.ndarray, rows: np.ndarray) -> float:
        return likeliest_slip(foretold[rows], self.evidence.human[rows], self._has_llm[rows].astype(int))

    @functools.cached_property
    def _assumed_likelihoods(self) -> np.ndarray:
        """Give the chance of the people's answers for each item and label, before anything is known of the people."""
        votes = self.evidence.votes
        chosen = self.evidence.chosen
        if votes:
            return Reliability.assumed(votes, chosen.shape[-1]).likelihoods(votes, len(chosen))
        return with_slips(chosen, _SLIP)

    @functools.cached_property
    def _likelihoods(self) -> np.ndarray:
        """Among several people, a first fit shows how reliable each is, so that a careless one teaches less."""
        votes = self.evidence.votes
        if not votes:
            return self._assumed_likelihoods
        rows = self.sample
        beliefs = self._cross_validated(self._without_student, _TEXT_SCALE, self._assumed_likelihoods).beliefs
        people, _ = likeliest_reliability(votes.about(rows), beliefs[rows], self._has_llm[rows])
        return people.likelihoods(votes, len(beliefs))

    @functools.cached_property
    def _taught(self) -> np.ndarray:
        """Add to the sample a few volunteered examples of each label that it hardly has, such as one added later."""
        human = self.evidence.human
        rows = self.sample
        counts = answer_counts(human[rows], self.evidence.alternatives)
        for row in np.setdiff1d(self._answered, rows):
            if at_choices(counts, human[row]).min() < _FEW_PEERS:
                counts += self.evidence.chosen[row]
                rows = np.union1d(rows, row)
        return rows

    @functools.cached_property
    def _model(self) -> Model:
        return self._fitted_to_all(self._hints)

    @functools.cached_property
    def _folds(self) -> _Folds:
        """Cross-validate without the student, at the better of two scales for the text.

        Where classes overlap and an LLM knows more, a text with the usual freedom would only learn noise.
        """
        usual = self._cross_validated(self._without_student, _TEXT_SCALE)
        if not any(map(np.any, self._hints[:NAMES])):
            return usual
        weak = self._cross_validated(self._without_student, _WEAK_TEXT_SCALE)
        return weak if self._log_likelihood(weak) - self._log_likelihood(usual) > _WEAK_TEXT_LEAD else usual

    def _cross_validated(self, hints: Hints, scale: float, likelihoods: np.ndarray | None = None) -> _Folds:
        if likelihoods is None:
            likelihoods = self._likelihoods
        folds = np.isin(self._answered, self.sample).cumsum() % _FOLDS  # an item outside the sample moves no other
        models = []
        for fold in np.unique(folds):
            rows = self._answered[folds == fold]
            others = np.setdiff1d(self._taught, rows)
            models.append((rows, fit_model(self.evidence, hints, others, self.sample, scale, likelihoods)))
        return _Folds(hints, scale, models)

    def _fitted_to_all(self, hints: Hints) -> Model:
        return fit_model(self.evidence, hints, self._taught, self.sample, self._folds.scale, self._likelihoods)

    def _log_likelihood(self, folds: _Folds) -> float:
        return float(np.log((folds.beliefs * self._likelihoods)[self.sample].sum(-1)).sum())

    def _hints_of(self, evidence: Evidence) -> Hints:
        llms = self._llm_hints.of(evidence)
        return [*llms, self._name_hint.of(evidence), confidence_hint(evidence), student_hint(evidence)]

    def _without(self, *places: int) -> Hints:
        hints = self._hints.copy()
        for place in places:
            hints[place] = np.zeros(self.evidence.shape)
        return hints

    def _without_llm_answers(self) -> Hints:
        """Leave out what each LLM said of the item itself, and keep its trend."""
        return self._without(*range(1, len(self._hints[:NAMES]), 2), CONFIDENCE)

    @functools.cached_property
    def _known(self) -> np.ndarray:
        """Say whether each label has been given, also as a part of a split one, or is known by its name."""
        return self.given | (self.evidence.shares_of_parts > 0) | self._name_hint.telling(self.sample)

    def evened(self, beliefs: np.ndarray) -> np.ndarray:
        """Move the shares of many labels towards even ones, in place. The result is not normalised."""
        known = self._known[0]
        if known.sum() > MOST_LABELS_FOR_RARITY:
            beliefs[:, 0, known] *= evening_factors(beliefs[:, 0, known], len(self.sample))
        return beliefs

    def _among_known(self, beliefs: np.ndarray) -> np.ndarray:
        """See that a label which is not known is never the likeliest, however far a text lies from the others."""
        known = self._known
        most = _UNSEEN * (beliefs * known).max(-1, keepdims=True)
        return normalised(np.where(known | ~known.any(), beliefs, beliefs.clip(max=most)))


def _log_odds(hits: np.ndarray) -> float:
    """Give the log-odds of a hit, with half a hit and half a miss added."""
    return logit((hits.sum() + 0.5) / (len(hits) + 1))
