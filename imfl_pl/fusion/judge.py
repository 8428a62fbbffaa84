"""A model of what the person would answer, given the text and what the LLMs and the student say of it."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import logit, softmax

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
    UNANSWERED,
    Evidence,
    answer_counts,
)
from imfl_pl.fusion.hints import LLMHints, confidence_hint, student_hint
from imfl_pl.fusion.names import NameHint
from imfl_pl.fusion.regression import likeliest_weights
from imfl_pl.fusion.reliability import Reliability, likeliest_reliability

SLIP = 0.05  # how often a lone person is taken to answer by chance, while the weights are fitted
_TEXT_SCALE = 4.0  # the prior's s.d. for a weight on the embedding; for other weights it is 1
_RATE_SCALE, _FEW_LABELS = 2.0, 4  # but for a base rate among few labels, which can be far from even
_WEAK_TEXT_SCALE, _WEAK_TEXT_LEAD = 1.6, 2.0  # the text's s.d. where that foretells answers better by so many nats
_UNSEEN = 0.05  # the most that a label which nobody has given can have of the likeliest one's probability
_FEW_PEERS = 4  # examples of a label, below which the judge hardly knows it
_ENOUGH_ASKED = 20  # answers, to fit the chances to without the initial labels
_FOLDS = 5


Hints = list[np.ndarray]  # each LLM's trend and answer, and then these three
_NAMES = -3
_CONFIDENCE = -2
_STUDENT = -1
Model = Callable[
    [Hints, np.ndarray, np.ndarray | slice], np.ndarray
]  # from the hints, the points and some of their rows


@dataclass(frozen=True)
class _Folds:
    """Parts of the person's items, each with a model that was fitted without it."""

    scale: float
    points: np.ndarray
    models: list[tuple[np.ndarray, Model]]

    def beliefs(self, hints: Hints) -> np.ndarray:
        """For all the items. Those that the person has not answered get zeros."""
        beliefs = np.zeros(hints[0].shape)
        for rows, model in self.models:
            beliefs[rows] = model(hints, self.points, rows)
        return beliefs


@dataclass(frozen=True)
class _Weighing:
    """The verdicts, and what they were calibrated on. Each array has the shape (items, decisions, alternatives)."""

    verdicts: np.ndarray
    said: np.ndarray  # each alternative's share of the people's answers
    foretold: np.ndarray  # for the person's items, by a judge that was not shown their answers
    slip: float  # the mean over the people's answers
    experts_slip: float


class Judge:
    """A logistic regression on the person's answers alone, in which the LLMs' are features and never targets.

    It conditions on everything that the run picks items by, so those need no correction for not being random. Items
    that the person chose because of their answers say nothing about other items, and are left out of the fit.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._llm_hints = LLMHints(evidence)
        self._name_hint = NameHint(evidence)
        self._hints = self._hints_of(evidence)

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """The person's items that the judge learns from.

        A reviewed file is among them if the person changed about as many labels as the other answers lead one to
        expect. One that is nearly all changes, or all agreement, was probably cut down to those rows.
        """
        evidence = self.evidence
        rows = evidence.by_person
        origins = evidence.origin[evidence.by_person]
        known = rows[np.isin(origins, [ASKED, INITIAL])]
        reviewed = rows[origins >= REVIEWED]
        if not len(reviewed):
            return known
        assert evidence.shown is not None
        shown = evidence.shown[reviewed]
        files = evidence.origin[reviewed]
        hints = self._without(_STUDENT)
        beliefs = self._fitted(hints, known, _TEXT_SCALE, self._assumed_likelihoods)(hints, evidence.points, reviewed)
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
        evidence = self.evidence
        rows = self.sample.tolist()
        counts = answer_counts(evidence.human[self.sample], evidence.alternatives)
        decisions = range(evidence.human.shape[1])
        for row in np.setdiff1d(evidence.by_person, self.sample):
            if counts[decisions, evidence.human[row]].min() < _FEW_PEERS:
                counts[decisions, evidence.human[row]] += 1
                rows.append(row)
        return np.array(sorted(rows), int)

    @functools.cached_property
    def beliefs(self) -> np.ndarray:
        """Probabilities of shape (items, decisions, alternatives)."""
        return self._model(self._hints, self.evidence.points, slice(None))

    def beliefs_of(self, other: Evidence) -> np.ndarray:
        """About other items, with the same LLMs. It learns nothing from them."""
        return self._model(self._hints_of(other), other.points, slice(None))

    @functools.cached_property
    def _model(self) -> Model:
        return self._fitted(self._hints, self._taught, self._folds.scale)

    @functools.cached_property
    def beliefs_without_student(self) -> np.ndarray:
        if self.evidence.opinions is None:
            return self.beliefs
        hints = self._without(_STUDENT)
        return self._fitted(hints, self._taught, self._folds.scale)(hints, self.evidence.points, slice(None))

    @functools.cached_property
    def unseen_beliefs(self) -> np.ndarray:
        """For each of the person's items, what a judge believes that was not shown its answer or the student's."""
        return self._folds.beliefs(self._without(_STUDENT))[self.evidence.by_person]

    @property
    def verdicts(self) -> np.ndarray:
        """The probabilities given every answer, which students learn. A person's own counts once, for its own item."""
        return self._weighing.verdicts

    @functools.cached_property
    def chances(self) -> np.ndarray:
        """The chance that the expert would give each label, which is what a stated confidence rests on.

        The verdicts take some of the judge's misses for slips, and leave those out. To whoever checks a label against
        the expert they are misses all the same, so they count here. An item that a person answered keeps its verdict.
        """
        weighing = self._weighing
        rows, slip, experts_slip = self._yardstick
        paired = rows[self._has_llm[rows]]
        temperature = label_temperature(weighing.foretold[paired], weighing.said[paired], slip)
        beliefs = np.where(self._has_llm[:, None, None], tempered(self.beliefs, temperature), self._by_text_alone())
        beliefs = _normalised(self._evened(beliefs))
        chances = with_slips(beliefs, self.evidence.alternatives, experts_slip)
        answered = self.evidence.by_person
        chances[answered] = weighing.verdicts[answered]
        return chances

    @functools.cached_property
    def _yardstick(self) -> tuple[np.ndarray, float, float]:
        """The items that the chances are fitted to, with the rate of slips there: everyone's, and the expert's.

        Initial labels are left out where there are enough others, since their mistakes are not the expert's.
        """
        weighing = self._weighing
        rows = self.sample[self.evidence.origin[self.sample] != INITIAL]
        if len(rows) < _ENOUGH_ASKED or len(rows) == len(self.sample):
            return self.sample, weighing.slip, weighing.experts_slip
        slip = likeliest_slip(weighing.foretold[rows], self.evidence.human[rows], self._has_llm[rows].astype(int))
        return rows, slip, min(slip, weighing.experts_slip) if self.evidence.votes else slip

    def chance_of(self, row: int, choices: np.ndarray) -> float:
        """The chance that the expert would make all these `choices`, one for each decision, about an item."""
        return float(np.take_along_axis(self.chances[row], choices[:, None], -1).prod())

    def _by_text_alone(self) -> np.ndarray:
        """The calibrated beliefs of a judge that is not told what any LLM said of the item itself.

        It is fitted anew, since one that can lean on the LLM's answer learns little of the text or of the LLM's trend.
        """
        weighing = self._weighing
        hints = self._without_llm_answers()
        if self._has_llm.any():
            foretold = self._cross_validated(hints, self._folds.scale).beliefs(hints)
            model = self._fitted(hints, self._taught, self._folds.scale)
        else:
            foretold = weighing.foretold
            model = self._model
        rows, slip, _ = self._yardstick
        said = weighing.said[rows]
        has_several_tags = said.shape[1] > 1
        if has_several_tags:
            temperature = label_temperature(foretold[rows], said, slip, WIDE_SPREAD)
        else:
            temperature = foretelling_temperature(foretold[rows], said, slip)
        return tempered(model(hints, self.evidence.points, slice(None)), temperature)

    @functools.cached_property
    def _weighing(self) -> _Weighing:
        evidence = self.evidence
        rows = self.evidence.by_person
        count = self.evidence.alternatives
        # The student's opinions are from before the person's answers, so they may be heard here.
        folds = self._folds if evidence.opinions is None else self._cross_validated(self._hints, self._folds.scale)
        beliefs = self.beliefs.copy()
        sample = self.sample
        beliefs[rows] = folds.beliefs(self._hints)[rows]
        chosen = evidence.human[..., None] == np.arange(count)
        has_llm = self._has_llm
        # Of each answer's label, how many examples there are. With few, the judge's disbelief is only ignorance.
        peers = np.take_along_axis(answer_counts(evidence.human, count).T, evidence.human.clip(0), 0).clip(1)
        telling = sample[peers[sample].min(1) >= _FEW_PEERS]
        paired = sample[has_llm[sample]]
        if evidence.votes:
            people, own = likeliest_reliability(evidence.votes.about(telling), beliefs[telling], has_llm[telling])
            slip = float(people.slips[evidence.votes.people].mean())
            experts_slip = float(people.slips[0])
            said = evidence.votes.shares(*chosen.shape)
            likelihoods = people.likelihoods(evidence.votes, len(chosen))
        else:
            slip = experts_slip = likeliest_slip(
                beliefs[telling], evidence.human[telling], has_llm[telling].astype(int)
            )
            said = chosen
            likelihoods = with_slips(chosen, count, slip)
        # An LLM's answer changes how far the judge's certainty can be believed, so each case has its temperature.
        unaided = folds.beliefs(self._without_llm_answers())
        with_llm = best_temperature(beliefs[paired], said[paired], slip)
        without = best_temperature(unaided[sample], said[sample], slip)
        verdicts = tempered(beliefs, np.where(has_llm, with_llm, without)[:, None, None])
        if evidence.votes:
            verdicts[telling] = own  # as they were when the people's reliability was fitted
        verdicts = self._among_given(self._evened(verdicts))
        wary = with_slips(verdicts[rows], count, 1 / peers[rows, :, None] ** 2)
        verdicts[rows] = _normalised(wary * likelihoods[rows])
        if evidence.firm is not None:
            verdicts[evidence.firm] = with_slips(chosen[evidence.firm], count, experts_slip**2)
        return _Weighing(verdicts, said, beliefs, slip, experts_slip)

    @functools.cached_property
    def _has_llm(self) -> np.ndarray:
        return np.any([llm[:, 0] != UNANSWERED for llm in self.evidence.llms], 0)

    @functools.cached_property
    def _assumed_likelihoods(self) -> np.ndarray:
        """For each item and label, the chance of the people's answers, before anything is known of the people."""
        votes = self.evidence.votes
        count = self.evidence.alternatives
        if votes:
            return Reliability.assumed(votes, count).likelihoods(votes, len(self.evidence.human))
        return with_slips(self.evidence.human[..., None] == np.arange(count), count, SLIP)

    @functools.cached_property
    def _likelihoods(self) -> np.ndarray:
        """Among several people, a first fit shows how reliable each is, so that a careless one teaches less."""
        votes = self.evidence.votes
        if not votes:
            return self._assumed_likelihoods
        hints = self._without(_STUDENT)
        rows = self.sample
        beliefs = self._cross_validated(hints, _TEXT_SCALE, self._assumed_likelihoods).beliefs(hints)
        people, _ = likeliest_reliability(votes.about(rows), beliefs[rows], self._has_llm[rows])
        return people.likelihoods(votes, len(beliefs))

    @functools.cached_property
    def given(self) -> np.ndarray:
        """Whether anybody has given each label, of shape (decisions, alternatives)."""
        evidence = self.evidence
        by_people = evidence.votes.choices if evidence.votes else evidence.human
        return np.any([answer_counts(answers, evidence.alternatives) for answers in (by_people, *evidence.llms)], 0)

    @functools.cached_property
    def _known(self) -> np.ndarray:
        """Whether each label has been given, or is known by its name."""
        return self.given | self._name_hint.telling(self.sample)

    @functools.cached_property
    def rare(self) -> list[tuple[int, int]]:
        """The (decision, alternative) of each label that few items are believed to have, or that is seldom given."""
        evidence = self.evidence
        count = self.evidence.alternatives
        if count > MOST_LABELS_FOR_RARITY:
            return []
        by_person, by_llm = (answer_counts(answers, count) for answers in (evidence.human, evidence.llm))
        shares = (by_person + by_llm) / max(1, len(evidence.by_person) + len(evidence.by_llm))
        shares = np.maximum(shares, (by_person - 1) / max(1, len(evidence.by_person)))
        is_rare = np.minimum(shares, self.beliefs_without_student.mean(0)) < RARE_SHARE / count
        return [(int(decision), int(alternative)) for decision, alternative in np.argwhere(is_rare)]

    def llm_gain(self) -> float:
        """How much better the person's answers are foretold with the present LLM's than without, in nats."""
        return self._llm_gain

    @functools.cached_property
    def _llm_gain(self) -> float:
        """It takes five fits, and the plan of a fit and its report both ask for it."""
        hints = self._without(0, 1, _CONFIDENCE, _STUDENT)
        without = self._cross_validated(hints, self._folds.scale).beliefs(hints)
        return self._log_likelihood(self._folds.beliefs(self._without(_STUDENT))) - self._log_likelihood(without)

    @functools.cached_property
    def _folds(self) -> _Folds:
        """Where classes overlap and an LLM knows more, a text with the usual freedom would only learn noise."""
        hints = self._without(_STUDENT)
        usual = self._cross_validated(hints, _TEXT_SCALE)
        if not any(hint.any() for hint in hints[:_NAMES]):
            return usual
        weak = self._cross_validated(hints, _WEAK_TEXT_SCALE)
        lead = self._log_likelihood(weak.beliefs(hints)) - self._log_likelihood(usual.beliefs(hints))
        return weak if lead > _WEAK_TEXT_LEAD else usual

    def _hints_of(self, evidence: Evidence) -> Hints:
        others = [self._name_hint.of(evidence), confidence_hint(evidence), student_hint(evidence)]
        return [*self._llm_hints.of(evidence), *others]

    def _cross_validated(self, hints: Hints, scale: float, likelihoods: np.ndarray | None = None) -> _Folds:
        labelled = self.evidence.by_person
        folds = np.cumsum(np.isin(labelled, self.sample)) % _FOLDS  # an item outside the sample moves no other
        parts = [labelled[folds == fold] for fold in np.unique(folds)]
        models = [(rows, self._fitted(hints, np.setdiff1d(self._taught, rows), scale, likelihoods)) for rows in parts]
        return _Folds(scale, self.evidence.points, models)

    def _log_likelihood(self, beliefs: np.ndarray) -> float:
        return float(np.log((beliefs[self.sample] * self._likelihoods[self.sample]).sum(-1)).sum())

    def _without(self, *places: int) -> Hints:
        hints = list(self._hints)
        for place in places:
            hints[place] = np.zeros(hints[place].shape)
        return hints

    def _without_llm_answers(self) -> Hints:
        """The LLMs' trends stay."""
        return self._without(*range(1, len(self._hints[:_NAMES]), 2), _CONFIDENCE)

    def _fitted(self, hints: Hints, known: np.ndarray, scale: float, likelihoods: np.ndarray | None = None) -> Model:
        likelihoods = self._likelihoods if likelihoods is None else likelihoods
        evidence = self.evidence
        origins = self.evidence.origin[known]
        fits = []
        # A correction shows what such texts are, but not how often the model that was corrected is right.
        is_fair = np.isin(origins, [ASKED, INITIAL])
        is_fair = is_fair if is_fair.all() else np.isin(known, self.sample)
        is_chosen = ~is_fair | (origins == INITIAL)  # by the person, perhaps for its label
        for decision in range(evidence.human.shape[1]):
            used = [bool(hint[:, decision].any()) for hint in hints]
            used[_NAMES] = used[_STUDENT] = False  # which get one weight each, and none for confusions
            seen = [hint[known, decision] * is_fair[:, None] for hint in hints]
            features = self._features(evidence.points[known], scale, is_chosen, itertools.compress(seen, used))
            # The weights lie in the span of the known items. With many labels that is far narrower than the features.
            span = linalg.qr(features.T, mode="economic")[0] if len(known) < features.shape[1] else None
            narrow = features if span is None else features @ span
            trust, weights = likeliest_weights(narrow, np.stack(seen), likelihoods[known, decision])
            fits.append((used, trust, weights if span is None else span @ weights))  # a span for each tag is large

        def predict(hints: Hints, points: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
            logits = []
            for decision, (used, trust, weights) in enumerate(fits):
                own = [hint[rows, decision] for hint in hints]
                features = self._features(points[rows], scale, np.zeros(len(own[0])), itertools.compress(own, used))
                trusted = sum(weight * hint for weight, hint in zip(trust, own, strict=True))
                logits.append(features @ weights + trusted)
            return softmax(np.stack(logits, 1), -1)

        return predict

    def _features(
        self, points: np.ndarray, scale: float, is_chosen: np.ndarray, hints: Iterable[np.ndarray]
    ) -> np.ndarray:
        """Items that the person chose have base rates of their own. An LLM's hints give a weight to each confusion."""
        rate = _RATE_SCALE if self.evidence.alternatives <= _FEW_LABELS else 1.0
        return np.column_stack([scale * points, np.full(len(is_chosen), rate), is_chosen, *hints])

    def _evened(self, beliefs: np.ndarray) -> np.ndarray:
        """Not normalised."""
        given = self._known[0]
        if given.sum() > MOST_LABELS_FOR_RARITY:
            beliefs[:, 0, given] *= evening_factors(beliefs[:, 0, given], len(self.sample))
        return beliefs

    def _among_given(self, beliefs: np.ndarray) -> np.ndarray:
        """A label that is not known is never the likeliest, however far a text lies from the others."""
        given = self._known
        best_given = (beliefs * given).max(-1, keepdims=True)
        return _normalised(np.where(given | ~given.any(), beliefs, np.minimum(beliefs, _UNSEEN * best_given)))


def given_answers(beliefs: np.ndarray, answers: np.ndarray, slip: float = SLIP) -> np.ndarray:
    """The beliefs once the person has given these `answers`, of shape (items, decisions)."""
    count = beliefs.shape[-1]
    return _normalised(beliefs * with_slips(answers[..., None] == np.arange(count), count, slip))


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(-1, keepdims=True)
