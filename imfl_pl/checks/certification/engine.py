"""Asking the LLM and then the person, until the file's accuracy is proved."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from lightning.pytorch import LightningModule

from imfl_pl.annotators.price import MOST_REQUESTS, is_free, price_of
from imfl_pl.checks.certification.book import UNLABELLED, Book
from imfl_pl.checks.certification.evidence import overturned, peoples_evidence
from imfl_pl.checks.certification.llm_help import offer_line, price_line, worth_asking
from imfl_pl.checks.certification.whole_pool import WholePool
from imfl_pl.checks.engine import Checking
from imfl_pl.console import say
from imfl_pl.errors import OverBudget
from imfl_pl.items import Question, Source
from imfl_pl.ledger.cap import standing_cap
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.run import Run
from imfl_pl.stats.proof import Goal, Proof
from imfl_pl.students.prediction import Predict

_PRICED = 200  # texts
_AT_THE_LIMIT = "They are the last that --max_human allows."


@dataclass(frozen=True)
class Request:
    """The limits count all that a run's certificates have asked."""

    accuracy: float
    confidence: float
    max_human: int | None = None
    max_llm: int | None = None


class Certifying(Checking):
    purpose = "certificate"
    book: Book  # once the task has been recorded

    def __init__(
        self,
        run: Run,
        model: LightningModule | None,
        annotation: AnnotationStep,
        max_usd: float | None,
        request: Request,
    ) -> None:
        self._llm_could_help = _asks_llm(run, annotation, request)
        has_a_say = request.max_llm is not None or standing_cap(run.ledger, max_usd) is not None
        may_spend = has_a_say or is_free(annotation.llm)
        sources: list[Source] = ["human", "llm"] if self._llm_could_help and may_spend else ["human"]
        super().__init__(run, annotation, sources, max_usd)
        self.model = model
        self.request = request

    def record(self) -> None:
        super().record()
        self.book = Book(self.run)
        self.pool = self.book.pool

    @property
    def goal(self) -> Goal:
        allowed = math.floor((1 - self.request.accuracy) * self.book.filled_rows + 1e-9)
        most = math.inf if self.request.max_human is None else self.request.max_human - len(self._charged())
        return Goal(allowed, 1 - self.request.confidence, max(0, most))

    def proof(self) -> tuple[Proof, np.ndarray]:
        """Also the codes of the final labels."""
        asked = [question.item for question in self.ledger.asking_for_the_truth(self.asked("human"))]
        return self.book.proof(list(self.ledger.truths().values()), asked)

    def start(self, on_checked: Callable[[], None] | None = None) -> None:
        super().start(on_checked)
        self.book.begin_again_if_refuted(self.proof()[0], self.goal.risk)

    def is_done(self) -> bool:
        if any(map(self.open_questions, self.sources)):
            return False
        proof, final = self.proof()
        return not (final[proof.rows > 0] == UNLABELLED).any() and not self._wants_labels(proof)

    def open_questions(self, source: Source) -> list[Question]:
        """A lowered `max_human` takes back the end of a sheet. The bound then counts those texts as wrong."""
        questions = super().open_questions(source)
        most = self.request.max_human
        if source == "llm":
            is_capped = self.max_usd is not None and self.max_usd == self.ledger.state.cap_reached
            return questions if questions and not is_capped and self._is_short(self.proof()[0]) else []
        if most is None:
            return questions
        return questions[: max(0, most - len(self._charged()) + len(self.unanswered("human")))]

    def _charged(self) -> list[Question]:
        """Those that count towards `max_human`: all but the ones that a change of task or expert left unanswered."""
        asked = self.asked("human")
        answered = {answer.question.id for answer in self.ledger.by_people()}
        current = {question.id for question in self.ledger.asking_for_the_truth(asked)}
        return [question for question in asked if question.id in answered or question.id in current]

    def annotate(self) -> None:
        try:
            super().annotate()
        except OverBudget:
            left = len(self.open_questions("llm"))
            say(f"`budget.max_usd` is used up, so it goes on without the LLM's answers to {left:,} texts.")
            self.ledger.state.cap_reached = self.max_usd

    def acquire(self, predict: Predict | None = None) -> None:
        if any(map(self.open_questions, self.sources)):
            return
        self._label_if_due()
        proof = self.proof()[0]
        if self._ask_llm(proof):
            return
        rng = np.random.default_rng([self.run.seed, len(self.asked("human")), *b"certificate"])
        while self._wants_labels(proof) and not self._ask_person(proof, rng):  # a small draw may come out empty
            proof = self.proof()[0]

    def _is_short(self, proof: Proof) -> bool:
        goal = self.goal
        return goal.allowed < proof.most_wrong(goal.risk)

    def _wants_labels(self, proof: Proof) -> bool:
        return bool(self.goal.most_labels) and self._is_short(proof)

    def _label_if_due(self) -> None:
        """The model labels again when it has more to go by, but not for a random sheet, which would teach it little.

        A skip in a random sheet does count, since it may be the first of its kind.
        """
        book = self.book
        (proof, final) = self.proof()
        heard = sum(a.is_llm or a.question.chance is None or not a.label for a in self.ledger.answers())
        basis = repr((heard, len(self.ledger.fits()), self.run.pool.digest, self.request.accuracy))
        columns = self.run.dataset.llm_columns
        if columns:  # most of their answers are only in the file
            basis += columns.digest
        if overturned(self.run, peoples_evidence(self.run)):  # then every sheet teaches it what the old answers cannot
            basis += repr(self.ledger.last_answer())
        if basis == book.scored_for and not (final[proof.rows > 0] == UNLABELLED).any():
            return
        # A drawn text keeps the label that it was drawn with, until it is answered.
        is_open = ~proof.is_answered & ((book.stakes.log_factor >= 0) | (book.model == UNLABELLED))
        for places, labels, doubts in WholePool(self.run, book.pool, self.model).labels():
            entries = book.entries[places]
            codes = book.codes(labels)
            book.relabel(*(array[is_open[entries]] for array in (entries, codes, doubts)))
        book.scored_for = basis
        book.save()

    def _ask_llm(self, proof: Proof) -> bool:
        """Once for each goal, pool and LLM. Returns whether it has saved any questions."""
        run = self.run
        book = self.book
        llm = self.annotation.llm
        most = self.request.max_llm
        name = self.ledger.llm_name()
        basis = repr((name, most, run.pool.digest, self.request.accuracy))
        if not (llm and self._llm_could_help and basis != book.llm_asked_for and self._is_short(proof)):
            return False
        tried = [a.item for a in self.ledger.answers() if a.is_llm and a.author == name]
        tried += [question.item for question in self.unanswered("llm")]
        tried += [question.item for question in self.ledger.prompted() if self.ledger.replies(question)]
        tried += book.pool.take(map(book.pool.positions.__getitem__, run.dataset.tested))
        is_new = np.zeros(len(book.keys), bool)
        is_new[book.entries] = book.pool.is_first_of_its_text
        is_new[book.entries_of(tried)[0]] = False
        is_new[book.is_empty(book.model)] = False
        room = max(0, (MOST_REQUESTS if most is None else most) - len(self.asked("llm")))
        places = book.positions[worth_asking(proof, self.goal, is_new, room)]
        if len(places):
            sample = book.pool.take(places[:: -(-len(places) // _PRICED)])
            price = price_of(run.task, llm, sample, len(places), self.annotation.examples)
            if "llm" not in self.sources:
                say(offer_line(llm, len(places), price))
                self._llm_could_help = False  # so that it is offered once
                return False
            say(price_line(run, llm, len(places), price, self.max_usd))
        book.llm_asked_for = basis
        with self.ledger.transaction():
            book.save()
            self.ask("llm", places, [None] * len(places))
        return bool(len(places))

    def _ask_person(self, proof: Proof, rng: np.random.Generator) -> bool:
        book = self.book
        goal = self.goal
        sheet = proof.next_sheet(goal, rng)
        texts = rng.permutation(sheet.texts)  # so that a text's place tells the person nothing
        if sheet.draw:
            book.stakes = book.stakes.after(sheet.draw, np.isin(np.arange(len(book.keys)), texts))
        with self.ledger.transaction():
            book.save()
            self._keep_from_training(book.pool.ids[place] for place in book.positions[texts])
            self.ask("human", book.positions[texts], sheet.draw.chances[texts] if sheet.draw else [None] * len(texts))
        count = len(texts)
        if count:
            kind = "drawn at random" if sheet.draw else "among the most doubtful"
            proved = percent_down(1 - proof.most_wrong(goal.risk) / book.filled_rows)
            rest = _AT_THE_LIMIT if count >= goal.most_labels else f"The checks so far prove an accuracy of {proved}."
            say(f"The person is asked about {count:,} texts, {kind}. {rest}")
        return bool(count)

    def _keep_from_training(self, ids: Iterable[str]) -> None:
        """A row of the test set is checked like any other, and must stay unknown to every student."""
        tested = [key for key in ids if key in self.run.dataset.tested]
        if tested:
            self.ledger.state.tested_ids = [*self.ledger.state.tested_ids, *tested]


def percent_down(share: float) -> str:
    return f"{math.floor(1000 * share + 1e-9) / 10:g}%"


def _asks_llm(run: Run, annotation: AnnotationStep, request: Request) -> bool:
    if annotation.llm is None or request.max_llm is not None:
        return bool(annotation.llm and request.max_llm)
    report = run.ledger.outputs.report
    is_useless = bool(report and "useless_llm" in report.findings)
    if is_useless or (run.ledger.llm_name() is None and not run.ledger.state.budget.llm):
        why = "the run found that it adds nothing" if is_useless else "the run gave it no budget"
        say(f"The LLM is not asked, since {why}. To have it answer up to N texts, add --max_llm N.")
        return False
    return True
