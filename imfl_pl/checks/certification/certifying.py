"""The engine of a certificate: it asks the LLM and then the person, a sheet at a time, for each goal in turn."""

import copy
import math
from collections.abc import Sequence

import numpy as np
from lightning.pytorch import Callback, LightningModule

from imfl_pl.annotators import ReplayAnnotator
from imfl_pl.annotators.price import MOST_REQUESTS, is_free, price_of
from imfl_pl.checks.certification.goals.base import Goal
from imfl_pl.checks.certification.goals.wanted import goals_of
from imfl_pl.checks.certification.groups import read_groups
from imfl_pl.checks.certification.llm_help import could_help, is_new_to_the_llm, offer_line, price_line
from imfl_pl.checks.certification.new_file import recording_for
from imfl_pl.checks.certification.request import Request
from imfl_pl.checks.certification.state import CertificateState, FileProof
from imfl_pl.checks.engine import Checking
from imfl_pl.console import say
from imfl_pl.errors import Message, OverBudget, counted, filled
from imfl_pl.items import SOURCES, Question, Source
from imfl_pl.ledger.cap import standing_cap
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.input_run import InputRun
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.schedule import named_cap
from imfl_pl.students.prediction import Predict

_PRICED = 200  # texts


class Certifying(Checking):
    """The engine that asks for a certificate's labels, a sheet at a time."""

    purpose = "certificate"
    state: CertificateState  # these two, once the task has been recorded
    goals: list[Goal]

    def __init__(self, run: Run, model: LightningModule, callbacks: Sequence[Callback], request: Request) -> None:
        annotation = next((one for one in callbacks if isinstance(one, AnnotationStep)), AnnotationStep())
        max_usd = named_cap(callbacks)
        self._llm = annotation.llm  # until it is known to be of no help
        if self._llm and not could_help(run.ledger, request.max_llm):
            self._llm = None
        if isinstance(run, InputRun) and isinstance(self._llm, ReplayAnnotator):
            annotation = copy.copy(annotation)
            annotation.llm = self._llm = recording_for(run, self._llm)
        may_spend = request.max_llm or standing_cap(run.ledger, max_usd) is not None or is_free(self._llm)
        super().__init__(run, annotation, SOURCES if self._llm and may_spend else ["human"], max_usd)
        self.model = model
        self.request = request
        self.groups = None if request.by is None else read_groups(run, request.by)

    def record(self) -> None:
        super().record()
        self.state = CertificateState(self.run)
        self.pool = self.state.pool
        self.goals = goals_of(self.request, self.state, self.model, self.groups)

    def pending(self, proof: FileProof) -> Goal | None:
        """Give the first goal that is not proved yet."""
        return next((goal for goal in self.goals if not goal.is_reached(proof)), None)

    def is_done(self) -> bool:
        if any(map(self.open_questions, self.sources)):
            return False
        proof = self.state.proof()
        return proof.is_labelled_throughout and not (self._labels_left and self.pending(proof))

    def acquire(self, predict: Predict | None = None) -> None:
        """Have the model label the file, and then save questions for the LLM, or else a sheet for the person."""
        if any(map(self.open_questions, self.sources)):
            return
        proof = self.state.proof()
        goal = self.pending(proof) or self.goals[-1]
        goal.update(proof)
        proof = self.state.proof()
        if goal.is_reached(proof) or self._ask_llm(goal, proof):
            return
        stream = b"certificate" + b"+" * self.run.file_number  # no two files may share their luck
        rng = np.random.default_rng([self.run.seed, len(self.asked("human")), *stream])
        while self._labels_left and not goal.is_reached(proof) and not self._ask_person(goal, proof, rng):
            proof = self.state.proof()  # a small draw may come out empty

    def annotate(self) -> None:
        try:
            super().annotate()
        except OverBudget:
            left = len(self.open_questions("llm"))
            cap = Message("`budget.max_usd`", "The cap")
            say(filled("{} is used up, so it goes on without the LLM's answers to {}.", cap, counted(left, "text")))
            self.ledger.state.cap_reached = self.max_usd

    def open_questions(self, source: Source) -> list[Question]:
        """List those still wanted. A lowered `max_human` takes back a sheet's end, which then counts as wrong."""
        questions = super().open_questions(source)
        if source == "llm":
            is_capped = self.max_usd is not None and self.max_usd == self.ledger.state.cap_reached
            return [] if not questions or is_capped or not self.pending(self.state.proof()) else questions
        most = self.request.max_human
        if most is None:
            return questions
        return questions[: max(0, most - self._count_charged() + len(self.unanswered(source)))]

    @property
    def _labels_left(self) -> float:
        most = self.request.max_human
        return math.inf if most is None else max(0, most - self._count_charged())

    def _ask_person(self, goal: Goal, proof: FileProof, rng: np.random.Generator) -> bool:
        """Save the next sheet, with what the goal has staked on it. Returns whether it has any text."""
        state = self.state
        left = self._labels_left
        so_far = goal.so_far(proof)
        sheet = goal.next_checks(proof, left, rng)
        texts = rng.permutation(sheet.texts)  # so that a text's place tells the person nothing
        places = state.positions[texts]
        # A row of the test set is checked like any other, and must stay unknown to every student.
        tested = [item.id for item in self.pool.take(places) if item.id in self.run.dataset.tested]
        with self.ledger.transaction():
            state.save()
            if tested:
                self.ledger.state.tested_ids = [*self.ledger.state.tested_ids, *tested]
            self.ask("human", places, sheet.draw.chances[texts] if sheet.draw else ())
        if not len(texts):
            return False
        kind = "drawn at random" if sheet.draw else goal.outright
        rest = "They are the last that --max_human allows." if len(texts) >= left else so_far
        say(f"The person is asked about {len(texts):,} texts, {kind}. {rest}")
        return True

    def _ask_llm(self, goal: Goal, proof: FileProof) -> bool:
        """Save questions for the LLM, once for each goal, pool and LLM. Returns whether it has saved any."""
        run = self.run
        state = self.state
        llm = self._llm
        most = self.request.max_llm
        basis = repr((self.ledger.llm_name(), most, run.pool.digest, goal.name))
        if not llm or basis == state.llm_asked_for:
            return False
        room = max(0, (most or MOST_REQUESTS) - len(self.asked("llm")))
        is_new = is_new_to_the_llm(state, self.unanswered("llm") + self._sent_for_other_files())
        places = state.positions[goal.worth_asking(proof, is_new, room)]
        count = len(places)
        if count:
            sample = self.pool.take(places[:: math.ceil(count / _PRICED)])
            price = price_of(run.task, llm, sample, count, self.annotation.examples)
            if "llm" not in self.sources:
                say(offer_line(llm, count, price))
                self._llm = None  # so that it is offered once
                return False
            say(price_line(run.ledger, llm, count, price, self.max_usd))
        state.llm_asked_for = basis
        with self.ledger.transaction():
            state.save()
            self.ask("llm", places)
        return bool(count)

    def _sent_for_other_files(self) -> list[Question]:
        """List the LLM's questions of other files' certificates, some of which may be out in a batch."""
        own = set(self.asked("llm"))
        return [one for one in self.ledger.questions_for(self.purpose) if one.is_llm and one not in own]

    def _count_charged(self) -> int:
        """Count the questions for `max_human`: all but those that a change of task or expert left unanswered."""
        asked = self.asked("human")
        charged = {answer.question.id for answer in self.ledger.with_split().by_people()}
        charged.update(question.id for question in self.ledger.asking_for_the_truth(asked))
        return sum(question.id in charged for question in asked)
