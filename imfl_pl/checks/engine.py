"""Asking for labels once the rounds are over, as `evaluate` and `certify` do."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from imfl_pl.errors import InputError, Message
from imfl_pl.items import Purpose, Question, Source
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.cap import keep_cap, spending_limit
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.column_answers import follow_llms
from imfl_pl.rounds.engine import Engine
from imfl_pl.rounds.run import Run
from imfl_pl.selection import Random


class Checking(Engine):
    """The engine of a check, whose asks follow those of the last round.

    A subclass says what to `acquire`, and when it `is_done`.
    """

    purpose: Purpose

    def __init__(
        self, run: Run, annotation: AnnotationStep, sources: Sequence[Source] = ("human",), max_usd: float | None = None
    ) -> None:
        """Prepare to ask the `sources`. `max_usd` is the cap that was named, if any."""
        super().__init__(run, Random(), annotation)
        self.sources = sources
        self._named_cap = max_usd
        self.max_usd = spending_limit(run.ledger, max_usd)
        self.pool = run.pool  # the items that it may ask about

    def record(self) -> None:
        run = self.run
        ledger = run.ledger
        path = run.folder.path
        if ledger.state.selection:
            raise InputError(f"{path} is a run of `imfl select`, and has no student. Give a run of `imfl fit`.")
        number = open_round(ledger)
        if number or not ledger.last_fit():
            which = f" round {number}" if number else ""
            words = (
                f"{path} has not finished{which}. Run `imfl fit --run_dir {path}` until it says done. To end it with "
                f"the labels that it has, add `--budget.human {ledger.spent('human')} --budget.llm "
                f"{ledger.spent('llm')}`."
            )
            raise InputError(Message(words, "The rounds are not over. Label the rest first, or lower the budget."))
        self.annotation.prepare(run, self.sources, self.max_usd, suggests=False)
        run.record()
        self.annotation.record(run)
        follow_llms(run)
        keep_cap(ledger, self._named_cap)

    def annotate(self) -> None:
        self.annotation.collect(self.run, self.open_questions)

    def close_round(self) -> None:
        """Do nothing, since the asks of a check belong to no open round."""

    def ask(self, source: Source, places: Iterable[int], chances: Iterable[float] = ()) -> None:
        """Save one ask: texts by their places in the pool, and their chances if they were drawn at random."""
        ledger = self.ledger
        number = ledger.closed_rounds()
        ask = 1 + max((question.ask for question in ledger.questions_in(number)), default=0)
        person = ledger.state.people.expert if source == "human" else ""
        items = self.pool.take(places)
        with ledger.transaction():
            if items:
                ledger.note_ask(self.run.file_number, number, ask)
            for item, chance in zip_longest(items, chances):
                ledger.ask([item], source, number, ask, self.purpose, chance, person=person or None)

    def asked(self, source: Source) -> list[Question]:
        """List all that checks of this kind have asked of the person, or of the LLM, about this file."""
        return [question for question in self.run.checks(self.purpose) if question.source == source]

    def unanswered(self, source: Source) -> list[Question]:
        """List the questions that still need an answer.

        One needs none if its row has gone, it was answered elsewhere, or the task or the expert has changed.
        """
        answered = {answer.question.id for answer in self.ledger.with_split().answers()}
        waiting = [q for q in self.asked(source) if q.id not in answered and q.item.id in self.pool.positions]
        if source == "llm":
            return waiting
        truths = self.ledger.truths()
        return self.ledger.asking_for_the_truth(question for question in waiting if question.item.id not in truths)

    def open_questions(self, source: Source) -> list[Question]:
        """List the unanswered questions of the oldest ask."""
        waiting = self.unanswered(source) if source in self.sources else []
        return [q for q in waiting if (q.round, q.ask) == (waiting[0].round, waiting[0].ask)]
