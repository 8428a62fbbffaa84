"""Setting a run's texts and its LLMs' answers out for the search for one label."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from imfl_pl.fusion.search import Clues, LabelSearch
from imfl_pl.fusion.words import Terms
from imfl_pl.items import Answer, Item, by_item
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.rounds.column_answers import column_answers
from imfl_pl.rounds.judging import Posterior
from imfl_pl.rounds.labels import texts_of
from imfl_pl.rounds.run import Run

_UNSTATED = 0.9  # the probability that an LLM is taken to give its answer, where it states none
_TEXTS_FOR_TERMS = 5000

Choice = tuple[int, int]  # a decision and one of its alternatives: a class, or that a tag applies or does not


def works_by_sheets(ledger: Ledger) -> bool:
    """Say whether the people last answered in a file or on a server, where each further ask means another command."""
    asked = (answer for answer in reversed(ledger.by_people()) if answer.question.ask)
    return next((answer.was_waited_for for answer in asked), False)


def makes_choice(run: Run, answers: Sequence[Answer], choice: Choice) -> np.ndarray:
    """Say of each answer, which must have a label, whether it makes this choice."""
    if not answers:
        return np.zeros(0, bool)
    decision, alternative = choice
    labels = [str(answer.label) for answer in answers]
    return run.evidence.choices_of(labels, [answer.item for answer in answers])[:, decision] == alternative


class ClueReader:
    """This gives the clues to any texts, in the terms of a random `sample`. The sample's own are slow, and are kept."""

    def __init__(self, run: Run, sample: Sequence[Item]) -> None:
        self._run = run
        self._sample = sample
        self._terms, self._words = _words_of(tuple(texts_of(sample)))
        self._points = run.embed(sample)
        self._rows = {item.id: row for row, item in enumerate(sample)}
        self._by_columns = functools.lru_cache(1)(lambda _: column_answers(run, sample, only_heard=True))

    def of_sample(self, choice: Choice) -> Clues:
        state = self._run.ledger.state
        by_columns = self._by_columns(repr((state.llm_columns, state.llm_ranking)))
        return Clues(self._words, self._points, self._said(self._sample, by_columns, choice))

    def of(self, items: Sequence[Item], choice: Choice) -> Clues:
        run = self._run
        said = self._said(items, column_answers(run, items, only_heard=True), choice)
        if all(item.id in self._rows for item in items):
            rows = np.array([self._rows[item.id] for item in items], int)
            return Clues(self._words[rows], self._points[rows], said)
        return Clues(self._terms.of(texts_of(items)), run.embed(items), said)

    def _said(self, items: Sequence[Item], by_columns: Sequence[Answer], choice: Choice) -> np.ndarray:
        """Give the probability of the choice by the best column, and by the LLM that was asked last."""
        run = self._run
        rows = {item.id: row for row, item in enumerate(items)}
        asked = by_item(answer for answer in run.ledger.by_asked_llms() if answer.label)
        by_columns = [answer for answer in by_columns if not answer.parts]  # a split label makes no one choice
        said = np.full((len(items), 2), np.nan)
        for column, answers in enumerate([by_columns, [asked[key] for key in asked if key in rows]]):
            for answer, makes_it in zip(answers, makes_choice(run, answers, choice), strict=True):
                said[rows[answer.item.id], column] = self._probability(answer, makes_it, choice)
        return said

    def _probability(self, answer: Answer, makes_it: bool, choice: Choice) -> float:
        task = self._run.task
        decision, alternative = choice
        stated = {task.match(name): chance for name, chance in (answer.probabilities or {}).items()}
        label = task.labels[decision if task.has_tags else alternative]
        if label in stated:
            return 1 - stated[label] if task.has_tags and not alternative else stated[label]
        if makes_it:
            return _UNSTATED
        return 1 - stated.get(answer.label, _UNSTATED)


def rare_chances(run: Run, posterior: Posterior) -> np.ndarray:
    """Give each of the judge's texts its chance of having the one rare label.

    The search learns from the people's answers, and from the judge's verdicts on the LLMs' texts. Until the label has
    an example, only its name says where to look, and the judge reads that. With no name it would point at oddities.
    """
    judge = posterior.judge
    evidence = judge.evidence
    choice = decision, alternative = judge.rare[0]
    by_llm = np.setdiff1d(np.flatnonzero(evidence.has_llm), evidence.by_person)
    read = np.concatenate([evidence.by_person, by_llm])
    choices = evidence.human[read, decision]
    if len(by_llm):
        choices[-len(by_llm) :] = judge.verdicts[by_llm, decision].argmax(-1)
    if alternative in choices:
        clues = ClueReader(run, posterior.items).of_sample(choice)
        return LabelSearch(clues, clues[read], choices == alternative).chances(clues)
    if evidence.names is None and not judge.given[choice]:
        return np.zeros(len(posterior.items))
    return judge.beliefs[:, decision, alternative]


@functools.lru_cache(1)
def _words_of(texts: tuple[str, ...]) -> tuple[Terms, sparse.csr_array]:
    """Weigh the words of a sample. The last result is kept, since the asks of a run share theirs."""
    terms = Terms(texts[:_TEXTS_FOR_TERMS])
    return terms, terms.of(texts)
