"""Fitting the judge to a run's answers."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.fusion.evidence import ASKED, INITIAL, REVIEWED, UNANSWERED, VOLUNTEERED, Evidence, Votes
from imfl_pl.fusion.judge import Judge
from imfl_pl.fusion.names import is_a_code
from imfl_pl.fusion.neighbours import smoothed
from imfl_pl.fusion.words import Words
from imfl_pl.items import Answer, Item, by_item, item_ids
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.provenance import provenance
from imfl_pl.ledger.state import Quota
from imfl_pl.pool import Pool
from imfl_pl.rounds.labels import distributions_of, texts_of
from imfl_pl.sequences import take
from imfl_pl.status.agreement import undisputed_examples
from imfl_pl.students.prediction import Predict
from imfl_pl.tasks import Task
from imfl_pl.tasks.decisions import choices_of, on_offer

SPARE_TEXTS = 1780  # that the judge sees beyond the budget's. With the default, a round then embeds at most 3,000
_LEAST_BUDGET = 1000
_TOPPED_UP_BY = 1000
_FIRST_CHARACTERS = 100_000  # before any answer, the judge sees so much text
_LOOKED_AT_FOR_EACH = 3  # or else so many texts for each question
_MOST_LLMS = 5  # that are told apart; the oldest or the worst count as one
_ORIGINS = {"asked": ASKED, "initial": INITIAL, "volunteered": VOLUNTEERED, "reviewed": REVIEWED}

Rows = Mapping[str, int]  # by item id, the row in the judge's arrays


def can_judge(task: Task) -> bool:
    """Say whether the task has a judge. That reads embeddings, so the labels must mean the same for every text."""
    return task.shares_labels


@dataclass(eq=False)
class Posterior:
    """A posterior is the judge's view at one moment."""

    items: Sequence[Item]  # in the order of the judge's arrays
    rows: Rows
    judge: Judge
    newest_llm: np.ndarray  # each item's answer from the best LLM that has given one

    def verdicts(self) -> dict[str, np.ndarray]:
        """By item id, give the probabilities (decisions, alternatives) after every answer, the person's own too."""
        return dict(zip(self.rows, self.judge.verdicts, strict=True))

    @functools.cached_property
    def with_words(self) -> "Posterior":
        """Give the view of a judge that also reads the texts' words."""
        texts = texts_of(self.items)
        evidence = self.judge.evidence
        points = np.hstack([evidence.points, Words(texts).points(texts)])
        return replace(self, judge=Judge(replace(evidence, points=points)))

    def likeliest(self, item_id: str, task: Task) -> tuple[str, float]:
        """Give an item's likeliest label, and the chance that it is right."""
        row = self.rows[item_id]
        choices = self.judge.verdicts[row].argmax(-1)
        return task.label_of(choices.tolist()), round(self.judge.chance_of(row, choices), 4)

    def rare_labels(self, task: Task) -> list[str]:
        """Name the classes or tags that few texts have."""
        if task.has_tags:
            return [task.labels[tag] for tag, applies in self.judge.rare if applies]
        return [task.label_of([alternative]) for _, alternative in self.judge.rare]


@dataclass(eq=False)
class RunEvidence:
    """This turns a ledger's answers into the judge's evidence.

    The judge gets the answered items and a fixed sample of the pool, so that a large pool costs no more.
    """

    pool: Pool
    task: Task
    embedder: Embedder
    ledger: Ledger
    seed: int

    def __post_init__(self) -> None:
        # Each of these takes long to make, so the last one is kept.
        self._sample: list[Item] = []
        self._points: tuple[list[str], np.ndarray] | None = None
        self._last: tuple[object, Posterior] | None = None

    def posterior(self, withheld: Collection[str] = ()) -> Posterior:
        """Give the judge's view after every answer but those about the held-out items and the `withheld` ones."""
        with self.ledger.snapshot():
            state = self.ledger.state
            hidden = self.ledger.held_out_ids().union(withheld)
            settings = (state.budget, state.llm, state.llm_ranking, state.student, state.people)
            inputs = (self.ledger.last_answer(), self.ledger.tasks.now, settings, hidden)
            if not self._last or self._last[0] != inputs:
                self._last = (inputs, self._fit(hidden))
        return self._last[1]

    def informed_posterior(self, withheld: Collection[str] = ()) -> Posterior | None:
        """Give the `posterior`, unless the judge has no answer of a person's to learn from."""
        if all(item.id in withheld for item, _ in undisputed_examples(self.ledger)):
            return None
        posterior = self.posterior(withheld)
        return posterior if len(posterior.judge.sample) else None

    def record_opinions(self, items: Sequence[Item], predict: Predict) -> None:
        """Record the newest student's opinions of the `items`.

        Of the person's items, the opinion from before the person answered stays. That shows how good the student is.
        """
        fits = self.ledger.fit_count()
        opinions = self.opinions()
        if self.ledger.outputs.opinions["fit"] != fits:
            theirs = self.ledger.human_labels()
            opinions = {key: opinions[key] for key in opinions if key in theirs}
        new = [item for item in items if item.id not in opinions]
        if new:
            for item, opinion in zip(new, distributions_of(predict, new).round(4), strict=True):
                opinions[item.id] = opinion.tolist()
            self.ledger.outputs.opinions = {"fit": fits, "labels": self.task.labels, "by_item": opinions}
            self._last = None

    def opinions(self) -> dict[str, list[list[float]]]:
        """By item id, give the recorded opinions of the present student. A replaced one's say nothing about it."""
        saved = self.ledger.outputs.opinions
        if saved["labels"] != self.task.labels or not saved["fit"]:
            return {}
        present = self.ledger.state.student
        if present and present != self.ledger.fits()[saved["fit"] - 1].student.identity:
            return {}
        return saved["by_item"]

    def choices_of(self, labels: Sequence[str], items: Sequence[Item]) -> np.ndarray:
        """Give the alternative that each item's label takes in each decision."""
        return choices_of(self.task, labels, texts_of(items))

    def llm_places(self, answers: Sequence[Answer]) -> dict[str | None, int]:
        """By author, say where each LLM stands in the evidence. The one that the report describes is first."""
        asked = [answer.author for answer in reversed(_by_asked_llms(answers))]
        columns = self.ledger.column_authors()
        names = dict.fromkeys([self.ledger.reported_llm(), *columns[:1], *asked, *columns])
        return {name: min(place, _MOST_LLMS - 1) for place, name in enumerate(names)}

    def about(
        self,
        items: Sequence[Item],
        points: np.ndarray,
        answers: Sequence[Answer],
        places: Mapping[str | None, int],
        opinions: Mapping[str, ArrayLike],
    ) -> Evidence:
        """Put together the evidence about some items, from their labels and the student's `opinions` by item id."""
        rows = _rows_of(items)
        heard = self._heard(answers)
        split = [answer for answer in answers if answer.parts]
        answers = [answer for answer in answers if not answer.parts]
        by_person = [answer for answer in answers if answer.is_human]
        standing = self.ledger.labels() if by_person else {}
        by_person.sort(key=lambda answer: answer == standing.get(answer.item.id))  # the last about an item counts
        by_place: dict[int, list[Answer]] = {place: [] for place in sorted(places.values())}
        for answer in heard:
            by_place[places[answer.author]].append(answer)
        of_present_llm, *of_others = ([one for one in given if not one.parts] for given in by_place.values())

        _, alternatives = self._shape
        even = np.full(self._shape, 1 / alternatives)
        evidence = Evidence(
            points,
            human=self._said(by_person, rows),
            llm=self._said(of_present_llm, rows),
            alternatives=alternatives,
            opinions=np.array([opinions.get(item.id, even) for item in items]) if opinions else None,
            earlier_llms=[self._said(given, rows) for given in of_others],
            confidences=self._confidences(of_present_llm, rows),
            names=self._names(),
            votes=self._votes(by_person, rows),
        )
        if split:
            theirs = self._narrowing(split, item_ids(by_person))
            llm_parts = [self._parts(given, rows) for given in by_place.values()]
            evidence = replace(evidence, parts=self._parts(theirs, rows), llm_parts=llm_parts)
        return self._with_origins(evidence, items) if by_person else evidence

    def sample(self) -> list[Item]:
        """Give the texts that the judge reads beside the answered ones."""
        answers = self.ledger.with_split().answers()
        state = self.ledger.state
        if not answers and state.quotas:
            return self._first_look(state.quotas[0])
        # Skipped texts, unusable replies and labels that cost no budget all use the sample up.
        seen = item_ids(answer for answer in answers if not answer.is_from_a_column)
        paid_for = item_ids(answer for answer in answers if answer.label and answer.question.ask)
        step = min(_TOPPED_UP_BY, max(1, SPARE_TEXTS))
        lost = len(seen - paid_for) // step * step
        size = min(len(self.pool), SPARE_TEXTS + max(_LEAST_BUDGET, self._to_pick(state.budget.labels)) + lost)
        if len(self._sample) != size:
            self._sample = self.pool.sample(size, self.seed)
        return self._sample

    def _first_look(self, quota: Quota) -> list[Item]:
        """Give enough to choose the first texts among, so that the first sheet does not wait for the whole sample."""
        least = max(_LOOKED_AT_FOR_EACH * quota["human"], self._to_pick(quota))
        sample = self.pool.sample(max(least, SPARE_TEXTS + _LEAST_BUDGET), self.seed)
        characters = np.cumsum([len(item.text) for item in sample])
        return sample[: max(least, int(characters.searchsorted(_FIRST_CHARACTERS)))]

    def _to_pick(self, labels: Quota) -> int:
        """Count the texts that are picked for these labels. An LLM that answers all the texts needs none picked."""
        return labels["human"] if self.ledger.state.llm_answers_all else sum(labels.values())

    def _fit(self, withheld: Collection[str]) -> Posterior:
        usable = [*self.ledger.of_split_labels(), *self.ledger.usable()]
        usable = [answer for answer in usable if answer.item.id not in withheld]
        known = {item.id: item for item in self.sample()} | {answer.item.id: answer.item for answer in usable}
        ids = sorted(known)
        items = take(known, ids)
        if not self._points or self._points[0] != ids:
            self._points = (ids, smoothed(self.embedder.embed(texts_of(items))))
        judge = Judge(self.about(items, self._points[1], usable, self.llm_places(usable), self.opinions()))
        rows = _rows_of(items)
        best = [answer for key, answer in self.ledger.best_llm_answers().items() if key not in withheld]
        return Posterior(items, rows, judge, self._said(best, rows))

    def _heard(self, answers: Sequence[Answer]) -> list[Answer]:
        """Give the asked LLMs' answers, and for each item that of the best column that has one.

        The weights of the other columns would only learn noise.
        """
        of_columns = [answer for answer in answers if answer.is_from_a_column]
        best: dict[str, Answer] = {}
        for author in reversed(self.ledger.column_authors()):
            best |= by_item(answer for answer in of_columns if answer.author == author)
        return [*_by_asked_llms(answers), *best.values()]

    @property
    def _shape(self) -> tuple[int, ...]:
        """Give the number of decisions, and of the alternatives of each."""
        return on_offer(self.task, [""]).shape[1:]

    def _choices(self, answers: Sequence[Answer]) -> np.ndarray:
        return self.choices_of([str(answer.label) for answer in answers], [answer.item for answer in answers])

    def _said(self, answers: Sequence[Answer], rows: Rows) -> np.ndarray:
        """Give the alternative that each row's last answer takes in each decision."""
        said = np.full((len(rows), self._shape[0]), UNANSWERED)
        if answers:
            for answer, choice in zip(answers, self._choices(answers), strict=True):
                said[rows[answer.item.id]] = choice
        return said

    def _narrowing(self, split: Sequence[Answer], labelled: Collection[str]) -> list[Answer]:
        """Keep the people's answers about the items that no person has `labelled`. The one that counts comes last."""
        people = self.ledger.state.people
        theirs = (answer for answer in split if answer.is_human and answer.item.id not in labelled)
        return sorted(theirs, key=lambda answer: people.who(answer) == people.expert)

    def _parts(self, answers: Sequence[Answer], rows: Rows) -> np.ndarray:
        """Mark the parts of each row's last answer, if its label has been split."""
        places = {label: place for place, label in enumerate(self.task.labels)}
        parts = np.zeros((len(rows), *self._shape), bool)
        for key, answer in by_item(answers).items():
            parts[rows[key], 0, take(places, answer.parts)] = True
        return parts

    def _confidences(self, answers: Sequence[Answer], rows: Rows) -> np.ndarray:
        """For each decision, give the probability that the LLM gave to what it chose, or NaN where it gave none."""
        task = self.task
        confidences = np.full((len(rows), self._shape[0]), np.nan)
        for answer in answers:
            stated = {task.match(name) or name: chance for name, chance in (answer.probabilities or {}).items()}
            row = rows[answer.item.id]
            label = str(answer.label)
            if task.has_tags:
                applying = np.array([stated.get(tag, np.nan) for tag in task.labels])
                confidences[row] = np.where(task.target(label), applying, 1 - applying)
            else:
                confidences[row] = stated.get(label, np.nan)
        return confidences

    def _names(self) -> np.ndarray | None:
        """Embed each label's name with its description, unless they are mere codes."""
        task = self.task
        if not can_judge(task):
            return None
        named = ([label.replace("_", " "), task.meanings.get(label)] for label in task.labels)
        names = [": ".join(filter(None, words)) for words in named]
        return None if all(map(is_a_code, names)) else self.embedder.embed(names)

    def _votes(self, answers: Sequence[Answer], rows: Rows) -> Votes | None:
        """Give each person's answers, or None while all are the expert's."""
        people = self.ledger.state.people
        votes = [vote for by_name in people.votes(answers).values() for vote in by_name.items()]
        if all(name == people.expert for name, _ in votes):
            return None
        return Votes(
            rows=np.array([rows[answer.item.id] for _, answer in votes]),
            people=np.array([people.known.index(name) for name, _ in votes]),
            choices=self._choices([answer for _, answer in votes]),
            headcount=len(people.known),
        )

    def _with_origins(self, evidence: Evidence, items: Sequence[Item]) -> Evidence:
        """Add how each of the person's labels came to be."""
        histories = self.ledger.with_split().histories()
        people = self.ledger.state.people
        files: dict[str, int] = {}
        origins = np.full(len(items), ASKED)
        firm = np.zeros(len(items), bool)
        shown = np.full_like(evidence.human, UNANSWERED)
        for row in np.union1d(evidence.by_person, evidence.by_parts):
            found = provenance(histories[items[row].id], people)
            origins[row] = _ORIGINS[found.kind]
            firm[row] = found.is_firm
            if found.shown:
                origins[row] += files.setdefault(found.file, len(files))
                shown[row] = self.choices_of([found.shown], [items[row]])[0]
        firm[evidence.by_parts] = False
        return replace(evidence, origins=origins, shown=shown, firm=firm)


def _by_asked_llms(answers: Sequence[Answer]) -> list[Answer]:
    return [answer for answer in answers if answer.is_llm and not answer.is_from_a_column]


def _rows_of(items: Sequence[Item]) -> Rows:
    return {item.id: row for row, item in enumerate(items)}
