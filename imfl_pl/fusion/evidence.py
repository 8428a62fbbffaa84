"""What is known about some items."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

UNANSWERED = -1
# How a person's answer came to be. Each reviewed file has a number of its own, from REVIEWED up.
ASKED, INITIAL, VOLUNTEERED, REVIEWED = range(4)
RARE_SHARE = 0.2  # of an even share: a tenth of the texts where there are two labels
MOST_LABELS_FOR_RARITY = 20  # among more, every label has few texts


@dataclass(frozen=True)
class Votes:
    """Each person's answer to each item that they have answered. Person 0 is the expert."""

    rows: np.ndarray  # (votes,): the items
    people: np.ndarray  # (votes,)
    choices: np.ndarray  # (votes, decisions)
    headcount: int

    def about(self, rows: np.ndarray) -> "Votes":
        """Those of some items, in ascending order, which are numbered anew."""
        kept = np.isin(self.rows, rows)
        return Votes(rows.searchsorted(self.rows[kept]), self.people[kept], self.choices[kept], self.headcount)

    def shares(self, items: int, decisions: int, alternatives: int) -> np.ndarray:
        """Of each item's votes, for each alternative."""
        counts = np.zeros((items, decisions, alternatives))
        np.add.at(counts, (self.rows[:, None], np.arange(decisions), self.choices), 1)
        return counts / counts.sum(-1, keepdims=True).clip(1)


@dataclass(frozen=True)
class Evidence:
    """A class is one decision among many alternatives, and each tag is a decision between two.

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
    """Of shape (decisions, alternatives)."""
    return np.array([np.bincount(column[column != UNANSWERED], minlength=alternatives) for column in answers.T])
