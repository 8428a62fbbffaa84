"""Asking for labels once the rounds are over, as `evaluate` and `certify` do."""

from collections.abc import Iterable, Sequence

from imfl_pl.errors import InputError
from imfl_pl.items import Purpose, Question, Source
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.cap import keep_cap, spending_limit
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.column_answers import follow_llms
from imfl_pl.rounds.engine import Engine
from imfl_pl.rounds.run import Run
from imfl_pl.selection import Random


class Checking(Engine):
    """A subclass says what to `acquire`, and when it `is_done`. Its asks follow those of the last round."""

    purpose: Purpose

    def __init__(
        self, run: Run, annotation: AnnotationStep, sources: Sequence[Source] = ("human",), max_usd: float | None = None
    ) -> None:
        """`sources` are those that it may ask. `max_usd` is the cap that was named, if any."""
        super().__init__(run, Random(), annotation)
        self.sources = sources
        self._named_cap = max_usd
        self.max_usd = spending_limit(run.ledger, max_usd)
        self.pool = run.pool  # the items that it may ask about

    def record(self) -> None:
        run = self.run
        path = self.run.folder.path
        if run.ledger.state.selection:
            raise InputError(f"{path} is a run of `imfl select`, and has no student. Give a run of `imfl fit`.")
        number = open_round(run.ledger)
        if number or not run.ledger.last_fit():
            raise InputError(
                f"{path} has not finished{f' round {number}' if number else ''}. Run `imfl fit --run_dir {path}` until "
                f"it says done. To end it with the labels that it has, add `--budget.human {run.ledger.spent('human')} "
                f"--budget.llm {run.ledger.spent('llm')}`."
            )
        self.annotation.prepare(run, self.sources, self.max_usd, suggests=False)
        run.record()
        self.annotation.record(run)
        follow_llms(run)
        keep_cap(run.ledger, self._named_cap)

    def annotate(self) -> None:
        self.annotation.collect(self.run, self.open_questions)

    def close_round(self) -> None:
        """Its asks belong to no open round."""

    def ask(self, source: Source, places: Iterable[int], chances: Iterable[float | None]) -> None:
        """Save one ask: texts by their places in the pool, each with its chance of having been drawn."""
        ledger = self.ledger
        number = self.ledger.closed_rounds()
        ask = 1 + max((question.ask for question in ledger.questions() if question.round == number), default=0)
        person = self.ledger.state.people.expert if source == "human" else ""
        with ledger.transaction():
            for item, chance in zip(self.pool.take(places), chances, strict=True):
                ledger.ask([item], source, number, ask, self.purpose, chance, person=person or None)

    def asked(self, source: Source) -> list[Question]:
        return [q for q in self.ledger.questions() if (q.source, q.purpose) == (source, self.purpose) and q.ask]

    def unanswered(self, source: Source) -> list[Question]:
        """A question needs no answer if its row has gone, it was answered elsewhere, or the task or expert changed."""
        answered = {answer.question.id for answer in self.ledger.answers()}
        waiting = [q for q in self.asked(source) if q.id not in answered and q.item.id in self.pool.positions]
        if source == "llm":
            return waiting
        truths = self.ledger.truths()
        return self.ledger.asking_for_the_truth(question for question in waiting if question.item.id not in truths)

    def open_questions(self, source: Source) -> list[Question]:
        """Those of the oldest ask."""
        waiting = self.unanswered(source) if source in self.sources else []
        return [q for q in waiting if (q.round, q.ask) == (waiting[0].round, waiting[0].ask)]
