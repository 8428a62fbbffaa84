"""Fitting the judge to a run's answers."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.fusion.evidence import ASKED, INITIAL, REVIEWED, UNANSWERED, VOLUNTEERED, Evidence, Votes
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.names import is_a_code
from imfl_pl.fusion.neighbours import smoothed
from imfl_pl.fusion.words import Words
from imfl_pl.items import SOURCES, Answer, Item
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.provenance import provenance
from imfl_pl.pool import Pool
from imfl_pl.students.prediction import Predict
from imfl_pl.tasks import Task
from imfl_pl.tasks.decisions import choices_of

SPARE_TEXTS = 1780  # that the judge sees beyond the budget's. With the default, a round then embeds at most 3,000
_LEAST_BUDGET = 1000
_TOPPED_UP_BY = 1000
_FIRST_CHARACTERS, _LOOKED_AT_FOR_EACH = 100_000, 3  # before any answer: so much text, or so many for each question
_MOST_LLMS = 5  # that are told apart; the oldest or the worst count as one
HEARD_COLUMNS = 1  # the best ones. Another is heard only where those are empty
_ORIGINS = {"asked": ASKED, "initial": INITIAL, "volunteered": VOLUNTEERED, "reviewed": REVIEWED}


def can_judge(task: Task) -> bool:
    """The judge reads embeddings, so the labels must mean the same for every text."""
    return task.suits_a_probe and bool(task.labels)


def _heard_columns(ledger: Ledger) -> list[str]:
    """Give the authors of the columns that the judge hears on every text."""
    return ledger.column_authors()[:HEARD_COLUMNS]


class Posterior:
    """The judge's view at one moment. `items` are in the order of its arrays."""

    def __init__(self, items: Sequence[Item], judge: Judge, newest_llm: np.ndarray) -> None:
        """`newest_llm` holds each item's answer from the best LLM that has given one."""
        self.items = items
        self.judge = judge
        self.newest_llm = newest_llm
        self.rows = {item.id: row for row, item in enumerate(items)}

    def verdicts(self) -> dict[str, np.ndarray]:
        """By item id, the probabilities (decisions, alternatives) given every answer, the person's own included."""
        return dict(zip(self.rows, self.judge.verdicts, strict=True))

    @functools.cached_property
    def with_words(self) -> "Posterior":
        """That of a judge which also reads the texts' words."""
        texts = [item.text for item in self.items]
        evidence = self.judge.evidence
        points = np.hstack([evidence.points, Words(texts).points(texts)])
        return Posterior(self.items, Judge(replace(evidence, points=points)), self.newest_llm)

    def rare_labels(self, task: Task) -> list[str]:
        if task.has_tags:
            return [task.labels[tag] for tag, applies in self.judge.rare if applies]
        return [task.label_of([alternative]) for _, alternative in self.judge.rare]


class RunEvidence:
    """The judge gets the answered items and a fixed sample of the pool, so that a large pool costs no more."""

    def __init__(self, pool: Pool, task: Task, embedder: Embedder, ledger: Ledger, seed: int) -> None:
        self.pool = pool
        self.task = task
        self.embedder = embedder
        self.ledger = ledger
        self.seed = seed
        self._sample: list[Item] = []
        self._points: tuple[list[str], np.ndarray] | None = None
        self._last: tuple[object, Posterior] | None = None

    def posterior(self, withheld: Collection[str] = ()) -> Posterior:
        """Given every answer but those about the held-out items and the `withheld` ones."""
        with self.ledger.snapshot():
            state = self.ledger.state
            hidden = self.ledger.held_out_ids() | set(withheld)
            llms = (state.llm, state.llm_ranking)
            inputs = (self.ledger.last_answer(), state.budget, llms, state.student, state.people, hidden)
            if self._last is None or self._last[0] != inputs:
                self._last = (inputs, self._fit(hidden))
        return self._last[1]

    def sample(self) -> list[Item]:
        """The texts that the judge reads beside the answered ones."""
        return self._sampled(self.ledger.answers())

    def record_opinions(self, items: Sequence[Item], predict: Predict) -> None:
        """Record the newest student's opinions of the `items`.

        Of the person's items, the opinion from before the person answered stays. That shows how good the student is.
        """
        fits = len(self.ledger.fits())
        saved = self.ledger.outputs.opinions
        labels = self.ledger.labels()
        opinions = self.opinions()
        if saved["fit"] != fits:
            opinions = {k: v for k, v in opinions.items() if k in labels and labels[k].is_human}
        new = [item for item in items if item.id not in opinions]
        if new:
            said = (np.round(np.asarray(one.distributions), 4).tolist() for one in predict(new))
            opinions |= zip((item.id for item in new), said, strict=True)
            self.ledger.outputs.opinions = {"fit": fits, "labels": self.task.labels, "by_item": opinions}
            self._last = None

    def opinions(self) -> dict[str, list[list[float]]]:
        """By item id, those of the present student. A replaced one's say nothing about it."""
        saved = self.ledger.outputs.opinions
        if saved["labels"] != self.task.labels or not saved["fit"]:
            return {}
        giver = self.ledger.fits()[saved["fit"] - 1].student.identity
        return saved["by_item"] if giver == (self.ledger.state.student or giver) else {}

    def choices_of(self, labels: Sequence[str], items: Sequence[Item]) -> np.ndarray:
        """The alternative that each label takes in each decision."""
        return choices_of(self.task, labels, [item.text for item in items])

    def llm_places(self, answers: Sequence[Answer]) -> dict[str | None, int]:
        """By author, where each LLM stands in the evidence. The one that the report describes is first."""
        asked = [one.author for one in reversed(answers) if one.is_llm and not one.is_from_a_column]
        ledger = self.ledger
        names = dict.fromkeys([ledger.reported_llm(), *_heard_columns(ledger), *asked, *ledger.column_authors()])
        return {name: min(place, _MOST_LLMS - 1) for place, name in enumerate(names)}

    def about(
        self,
        items: Sequence[Item],
        points: np.ndarray,
        answers: Sequence[Answer],
        places: Mapping[str | None, int],
        opinions: Mapping[str, ArrayLike],
    ) -> Evidence:
        """The `answers` are labels of these items. The student's `opinions` are by item id."""
        rows = {item.id: row for row, item in enumerate(items)}
        (decisions, alternatives) = self._shape
        by_person, by_llms = ([a for a in answers if a.source == source] for source in SOURCES)
        by_llms = self._heard(by_llms)
        standing = self.ledger.labels() if by_person else {}
        by_person.sort(key=lambda answer: answer == standing.get(answer.item.id))  # the last about an item counts
        of_each = [[a for a in by_llms if places[a.author] == place] for place in sorted(set(places.values()))]
        llms = [self._said(given, rows) for given in of_each]
        even = np.full((decisions, alternatives), 1 / alternatives)
        held = np.array([opinions.get(item.id, even) for item in items]) if opinions else None
        evidence = Evidence(points, self._said(by_person, rows), llms[0], alternatives, held, llms[1:])
        evidence = replace(evidence, confidences=self._confidences(of_each[0], rows), names=self._names())
        if not by_person:
            return evidence
        return replace(self._with_origins(evidence, items), votes=self._votes(by_person, rows))

    def _heard(self, answers: Sequence[Answer]) -> list[Answer]:
        """Leave out the lesser columns wherever a better one has answered. Their weights would only learn noise."""
        places = {author: place for place, author in enumerate(self.ledger.column_authors())}
        of_columns = [answer for answer in answers if answer.is_from_a_column and answer.author in places]
        of_columns.sort(key=lambda answer: places[answer.author], reverse=True)
        best = {answer.item.id: answer.author for answer in of_columns}
        always = _heard_columns(self.ledger)
        heard = [answer for answer in of_columns if answer.author in always or answer.author == best[answer.item.id]]
        return [answer for answer in answers if not answer.is_from_a_column] + heard

    def _votes(self, answers: Sequence[Answer], rows: Mapping[str, int]) -> Votes | None:
        """None while all are the expert's."""
        people = self.ledger.state.people
        cast = [vote for given in people.votes(answers).values() for vote in given.items()]
        if all(name == people.expert for name, _ in cast):
            return None
        choices = self.choices_of([str(answer.label) for _, answer in cast], [answer.item for _, answer in cast])
        places = np.array([(rows[answer.item.id], people.known.index(name)) for name, answer in cast])
        return Votes(places[:, 0], places[:, 1], choices, len(people.known))

    def _fit(self, withheld: Collection[str]) -> Posterior:
        answers = self.ledger.answers()
        usable = [a for a in answers if a.label is not None and a.item.id not in withheld]
        known = {item.id: item for item in [*self._sampled(answers), *(a.item for a in usable)]}
        items = [known[item_id] for item_id in sorted(known)]
        judge = Judge(self.about(items, self._smoothed(items), usable, self.llm_places(usable), self.opinions()))
        rows = {item.id: row for row, item in enumerate(items)}
        best = [answer for key, answer in self.ledger.best_llm_answers().items() if key not in withheld]
        return Posterior(items, judge, self._said(best, rows))

    def _names(self) -> np.ndarray | None:
        task = self.task
        if not can_judge(task):
            return None
        named = ([label.replace("_", " "), task.meanings.get(label)] for label in task.labels)
        names = [": ".join(filter(None, words)) for words in named]
        return None if all(map(is_a_code, names)) else self.embedder.embed(names)

    @property
    def _shape(self) -> tuple[int, ...]:
        """Decisions, and the alternatives of each."""
        return self.task.decision_logits(np.zeros((1, len(self.task.labels))), [""]).shape[1:]

    def _said(self, answers: Sequence[Answer], rows: Mapping[str, int]) -> np.ndarray:
        said = np.full((len(rows), self._shape[0]), UNANSWERED)
        choices = self.choices_of([str(a.label) for a in answers], [a.item for a in answers]) if answers else ()
        for answer, choice in zip(answers, choices, strict=True):
            said[rows[answer.item.id]] = choice
        return said

    def _confidences(self, answers: Sequence[Answer], rows: Mapping[str, int]) -> np.ndarray:
        """For each decision, the probability that the LLM gave to what it chose. NaN where it gave none."""
        confidences = np.full((len(rows), self._shape[0]), np.nan)
        for answer in answers:
            stated = {self.task.match(name) or name: p for name, p in (answer.probabilities or {}).items()}
            row = rows[answer.item.id]
            label = str(answer.label)
            if self.task.has_tags:
                applying = np.array([stated.get(tag, np.nan) for tag in self.task.labels])
                confidences[row] = np.where(self.task.target(label), applying, 1 - applying)
            else:
                confidences[row] = stated.get(label, np.nan)
        return confidences

    def _with_origins(self, evidence: Evidence, items: Sequence[Item]) -> Evidence:
        histories = self.ledger.histories()
        people = self.ledger.state.people
        files = dict[str, int]()
        origins = np.full(len(items), ASKED)
        firm = np.zeros(len(items), bool)
        shown = np.full_like(evidence.human, UNANSWERED)
        for row in evidence.by_person:
            found = provenance(histories[items[row].id], people)
            origins[row] = _ORIGINS[found.kind]
            firm[row] = found.is_firm
            if found.shown:
                origins[row] += files.setdefault(found.file, len(files))
                shown[row] = self.choices_of([found.shown], [items[row]])[0]
        return replace(evidence, origins=origins, shown=shown, firm=firm)

    def _sampled(self, answers: Sequence[Answer]) -> list[Item]:
        budget = self.ledger.state.budget
        if not answers and self.ledger.state.quotas:
            return self._first_look()
        # Skipped texts, unusable replies and labels that cost no budget all use the sample up.
        bought = {a.item.id for a in answers if a.label is not None and a.question.ask}
        step = min(_TOPPED_UP_BY, max(1, SPARE_TEXTS))
        lost = len({answer.item.id for answer in answers if not answer.is_from_a_column} - bought) // step * step
        picked = budget.human + self._picked_for_llm(budget.llm)
        size = min(len(self.pool), SPARE_TEXTS + max(_LEAST_BUDGET, picked) + lost)
        if len(self._sample) != size:
            self._sample = self.pool.sample(size, self.seed)
        return self._sample

    def _first_look(self) -> list[Item]:
        """Enough to choose the first texts among, so that the first sheet does not wait for the whole sample."""
        quota = self.ledger.state.quotas[0]
        least = max(_LOOKED_AT_FOR_EACH * quota["human"], quota["human"] + self._picked_for_llm(quota["llm"]))
        sample = self.pool.sample(max(least, SPARE_TEXTS + _LEAST_BUDGET), self.seed)
        characters = np.cumsum([len(item.text) for item in sample])
        return sample[: max(least, int(np.searchsorted(characters, _FIRST_CHARACTERS)))]

    def _picked_for_llm(self, labels: int) -> int:
        """An LLM that answers all the texts needs no sample to pick them from."""
        return 0 if self.ledger.state.llm_answers_all else labels

    def _smoothed(self, items: Sequence[Item]) -> np.ndarray:
        ids = [item.id for item in items]
        if self._points is None or self._points[0] != ids:
            self._points = (ids, smoothed(self.embedder.embed([item.text for item in items])))
        return self._points[1]
