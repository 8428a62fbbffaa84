"""A run's answers, put before the judge."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from imfl_pl.embeddings import Embedder
from imfl_pl.fusion import UNANSWERED, Evidence, Judge, given_answers, smoothed
from imfl_pl.items import Answer, Item
from imfl_pl.ledger import Ledger
from imfl_pl.pool import Pool
from imfl_pl.tasks import Task

SPARE_TEXTS = 1780  # that the judge sees beyond the budget's. With the default, a round then embeds at most 3,000
_LEAST_BUDGET = 1000
_TOPPED_UP_BY = 1000


def can_judge(task: Task) -> bool:
    """The judge reads embeddings, so the labels must mean the same for every text."""
    return task.suits_a_probe and bool(task.labels)


class Hearing:
    """The judge's view at one moment. `items` are in the order of its arrays."""

    def __init__(self, items: Sequence[Item], judge: Judge) -> None:
        self.items, self.judge = items, judge
        self.rows = {item.id: row for row, item in enumerate(items)}

    def verdicts(self) -> dict[str, np.ndarray]:
        """By item id, the probabilities (decisions, alternatives) given every answer, the person's own included."""
        evidence, beliefs = self.judge.evidence, self.judge.beliefs.copy()
        beliefs[evidence.by_person] = given_answers(beliefs[evidence.by_person], evidence.human[evidence.by_person])
        return dict(zip(self.rows, beliefs, strict=True))


class Court:
    """Holds hearings on the answered items and a fixed sample of the pool, so that a large pool costs no more."""

    def __init__(self, pool: Pool, task: Task, embedder: Embedder, ledger: Ledger, seed: int) -> None:
        self.pool, self.task, self.embedder, self.ledger, self.seed = pool, task, embedder, ledger, seed
        self._sample: list[Item] = []
        self._points: tuple[list[str], np.ndarray] | None = None
        self._last: tuple[object, Hearing] | None = None

    def hear(self, withheld: Collection[str]) -> Hearing:
        """The answers about the `withheld` items are kept from the judge."""
        state = (self.ledger.last_answer(), self.ledger.get("budget"), frozenset(withheld))
        if self._last is None or self._last[0] != state:
            self._last = (state, self._hear(withheld))
        return self._last[1]

    def consult_student(self, items: Sequence[Item], score: Callable[[Sequence[Item]], Sequence[np.ndarray]]) -> None:
        """Record the newest student's opinions of the `items`.

        Of the person's items, the opinion from before the person answered stays. That shows how good the student is.
        """
        fits, saved = len(self.ledger.fits()), self.ledger.get("opinions", {})
        labels, opinions = self.ledger.labels(), self._opinions()
        if saved.get("fit") != fits:
            opinions = {k: v for k, v in opinions.items() if k in labels and labels[k].question.source == "human"}
        if new := [item for item in items if item.id not in opinions]:
            opinions |= {item.id: one.round(4).tolist() for item, one in zip(new, score(new), strict=True)}
            self.ledger.set("opinions", {"fit": fits, "labels": self.task.labels, "by_item": opinions})
            self._last = None

    def choices(self, answers: Sequence[Answer]) -> np.ndarray:
        """The alternative that each answer takes in each decision."""
        signs = np.array([self.task.target(str(answer.label)) for answer in answers]).reshape(-1, len(self.task.labels))
        return self.task.decision_logits(signs - 0.5, [answer.question.item.text for answer in answers]).argmax(-1)

    def _hear(self, withheld: Collection[str]) -> Hearing:
        answers = self.ledger.answers()
        usable = [a for a in answers if a.label is not None and a.question.item.id not in withheld]
        wasted = len(answers) - sum(a.label is not None for a in answers)
        known = {item.id: item for item in [*self._sampled(wasted), *(a.question.item for a in usable)]}
        items = [known[item_id] for item_id in sorted(known)]
        rows = {item.id: row for row, item in enumerate(items)}
        _, decisions, alternatives = self.task.decision_logits(np.zeros((1, len(self.task.labels))), [""]).shape
        said = {source: np.full((len(items), decisions), UNANSWERED) for source in ("human", "llm")}
        for answer, choice in zip(usable, self.choices(usable), strict=True):
            said[answer.question.source][rows[answer.question.item.id]] = choice
        opinions = None
        if recorded := self._opinions():
            even = np.full((decisions, alternatives), 1 / alternatives)
            opinions = np.array([recorded.get(item.id, even) for item in items])
        return Hearing(
            items, Judge(Evidence(self._smoothed(items), said["human"], said["llm"], alternatives, opinions))
        )

    def _sampled(self, wasted: int) -> list[Item]:
        budget = self.ledger.get("budget")
        lost = wasted // _TOPPED_UP_BY * _TOPPED_UP_BY  # skipped texts and unusable replies use the sample up
        size = min(len(self.pool), SPARE_TEXTS + max(_LEAST_BUDGET, budget["human"] + budget["llm"]) + lost)
        if len(self._sample) != size:
            self._sample = self.pool.sample(size, self.seed)
        return self._sample

    def _smoothed(self, items: Sequence[Item]) -> np.ndarray:
        ids = [item.id for item in items]
        if self._points is None or self._points[0] != ids:
            self._points = (ids, smoothed(self.embedder.embed([item.text for item in items])))
        return self._points[1]

    def _opinions(self) -> dict[str, list[list[float]]]:
        saved: Mapping = self.ledger.get("opinions", {})
        return saved["by_item"] if saved.get("labels") == self.task.labels else {}
