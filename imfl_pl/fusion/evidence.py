"""What is known about some items."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from imfl_pl.fusion.arrays import normalised, one_hot
from imfl_pl.fusion.calibration import with_slips

UNANSWERED = -1
# How a person's answer came to be. Each reviewed file has a number of its own, from REVIEWED up.
ASKED, INITIAL, VOLUNTEERED, REVIEWED = range(4)
RARE_SHARE = 0.2  # of an even share: a tenth of the texts where there are two labels
MOST_LABELS_FOR_RARITY = 20  # among more, every label has few texts
SLIP_OF_PARTS = 0.03  # how often a person is taken to have given a split label by chance


@dataclass(frozen=True)
class Votes:
    """Each person's answer to each item that they have answered. Person 0 is the expert."""

    rows: np.ndarray  # (votes,): the items
    people: np.ndarray  # (votes,)
    choices: np.ndarray  # (votes, decisions)
    headcount: int

    def about(self, rows: np.ndarray) -> "Votes":
        """Keep the votes on some items, which are given in ascending order and are numbered anew."""
        kept = np.isin(self.rows, rows)
        return Votes(rows.searchsorted(self.rows[kept]), self.people[kept], self.choices[kept], self.headcount)

    def places(self, first: np.ndarray) -> tuple[np.ndarray, ...]:
        """Index each vote's choices in an array of shape (items or people, decisions, alternatives)."""
        return first[:, None], np.arange(self.choices.shape[1]), self.choices


@dataclass(frozen=True)
class Evidence:
    """All that the judge is told of some items.

    A class is one decision among many alternatives, and each tag is a decision between two.

    An ASKED item was chosen before its answer was known. An INITIAL one may have been chosen for its label, and a
    REVIEWED one for agreeing, or not, with what was `shown`. A VOLUNTEERED answer, such as a correction, is there only
    because of what it says.
    """

    points: np.ndarray  # (items, width), from `smoothed`
    human: np.ndarray  # (items, decisions): the alternative that the person chose, or UNANSWERED
    llm: np.ndarray  # the same of the present LLM
    alternatives: int
    opinions: np.ndarray | None = None  # (items, decisions, alternatives): the student's probabilities, or all equal
    earlier_llms: Sequence[np.ndarray] = ()  # as `llm`, for each that it has replaced
    origins: np.ndarray | None = None  # (items,): of the person's answers. None means that all were ASKED
    shown: np.ndarray | None = None  # as `human`: the answer that the person reviewed
    firm: np.ndarray | None = None  # (items,): whether the person corrected the label, or gave it twice
    confidences: np.ndarray | None = None  # as `llm`: the probability that it gave its own answer, or NaN
    names: np.ndarray | None = None  # (classes or tags, width): the embedding of each one's name and description
    votes: Votes | None = None  # where several people answer. `human` then has the expert's, or else another's
    # An answer to a label that has since been split is UNANSWERED above, and is true here for each of the parts.
    parts: np.ndarray | None = None  # (items, decisions, alternatives): of a person's, where there is no other
    llm_parts: Sequence[np.ndarray] = ()  # the same for each of the `llms`

    @property
    def decisions(self) -> int:
        return self.human.shape[1]

    @property
    def shape(self) -> tuple[int, ...]:
        """Hints and beliefs have this shape: (items, decisions, alternatives)."""
        return *self.human.shape, self.alternatives

    @functools.cached_property
    def chosen(self) -> np.ndarray:
        """These are the person's answers, one-hot."""
        return one_hot(self.human, self.alternatives)

    @functools.cached_property
    def said(self) -> np.ndarray:
        """Each alternative has this share of the people's answers to each item."""
        if not self.votes:
            return self.chosen
        counts = np.zeros(self.shape)
        np.add.at(counts, self.votes.places(self.votes.rows), 1)
        return counts / counts.sum(-1, keepdims=True).clip(1)

    @property
    def has_llm(self) -> np.ndarray:
        """Say of each item whether any LLM has answered it."""
        with_parts = [parts.any((1, 2)) for parts in self.llm_parts]
        return np.any([llm[:, 0] != UNANSWERED for llm in self.llms] + with_parts, 0)

    @functools.cached_property
    def by_parts(self) -> np.ndarray:
        """These items have a person's answer that narrows their label to some `parts`."""
        return np.zeros(0, int) if self.parts is None else np.flatnonzero(self.parts.any((1, 2)))

    @functools.cached_property
    def shares_of_parts(self) -> np.ndarray:
        """Count those answers for each alternative, each shared evenly among its parts."""
        return np.zeros(self.shape[1:]) if self.parts is None else normalised(self.parts[self.by_parts]).sum(0)

    def with_parts(self, likelihoods: np.ndarray) -> np.ndarray:
        """Add the answers that have `parts` to the chances of the people's answers, for each item and label."""
        if self.parts is None:
            return likelihoods
        likelihoods = likelihoods.copy()
        likelihoods[self.by_parts] = with_slips(self.parts[self.by_parts], SLIP_OF_PARTS)
        return likelihoods

    def narrowed(self, beliefs: np.ndarray) -> np.ndarray:
        """Give the beliefs about all the items after the answers that have `parts`."""
        if self.parts is None:
            return beliefs
        return normalised(beliefs * self.with_parts(np.ones(self.shape)))

    def wary_of_parts(self, chances: np.ndarray) -> np.ndarray:
        """Even out the chances among an item's `parts`, as if each part had one more example that told nothing.

        While a split label's parts have few examples, the judge is far surer between them than it is right.
        """
        if self.parts is None:
            return chances
        parts = self.parts[self.by_parts]
        examples = (answer_counts(self.human, self.alternatives) * parts).sum(-1, keepdims=True)
        chances = chances.copy()
        chances[self.by_parts] = normalised(examples * chances[self.by_parts] + parts)
        return chances

    @property
    def by_person(self) -> np.ndarray:
        return np.flatnonzero(self.human[:, 0] != UNANSWERED)

    @property
    def by_llm(self) -> np.ndarray:
        return np.flatnonzero(self.llm[:, 0] != UNANSWERED)

    @property
    def origin(self) -> np.ndarray:
        return np.full(len(self.human), ASKED) if self.origins is None else self.origins

    @property
    def llms(self) -> list[np.ndarray]:
        return [self.llm, *self.earlier_llms]


def answer_counts(answers: np.ndarray, alternatives: int) -> np.ndarray:
    """Count how often each alternative was chosen, in an array of shape (decisions, alternatives)."""
    return one_hot(answers, alternatives).sum(0)
