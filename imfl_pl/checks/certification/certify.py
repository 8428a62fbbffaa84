"""The whole of `imfl certify`: asking the LLM and then the person, until the file's accuracy is proved.

The stated accuracy arises in three files:

1. Here, `Certifying` has the person check sheets of texts until its `proof` reaches the goal. `_conclude` then states
   the proof's `accuracy_at_least`.
2. `imfl_pl/stats/proof.py` sums the bets on the labels that were found wrong, and picks the next sheet.
3. `imfl_pl/stats/bets.py` turns that wealth into the bound on the wrong rows, in `most_wrong`.

The other files of this package find the model's labels, save the state and word the result. Better labels need fewer
checks, but the bound holds whatever they are.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.annotators.price import MOST_REQUESTS, is_free, price_of
from imfl_pl.checks.certification.certificate import Certificate, Request, certificate_of, percent_down
from imfl_pl.checks.certification.final_file import write_final_file
from imfl_pl.checks.certification.llm_help import could_help, is_new_to_the_llm, offer_line, price_line, worth_asking
from imfl_pl.checks.certification.state import EMPTY, UNLABELLED, CertificateState, FileProof
from imfl_pl.checks.certification.whole_pool import label_if_due
from imfl_pl.checks.engine import Checking
from imfl_pl.console import say
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError, Message, OverBudget, counted, filled, require_at_least
from imfl_pl.items import SOURCES, Question, Source
from imfl_pl.launch import was_launched
from imfl_pl.ledger.cap import standing_cap
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import basis_now
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.ledger.progress import is_waiting
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.loop.fit import Fits
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.schedule import named_cap
from imfl_pl.rounds.tuning import prepare_student
from imfl_pl.stats.intervals import require_share
from imfl_pl.stats.proof import Goal, Proof
from imfl_pl.students.prediction import Predict
from imfl_pl.tables.write import check_output

_PRICED = 200  # texts


def certify(
    model: LightningModule,
    data: ActiveDataModule,
    make_trainer: Callable[[], Trainer] | None = None,
    *,
    accuracy: float,
    output: str | Path,
    confidence: float = 0.9,
    max_human: int | None = None,
    max_llm: int | None = None,
    callbacks: Sequence[Callback] = (),
    run_dir: str | Path = DEFAULT_RUN_DIR,
    seed: int | None = None,
    reworded: bool = False,
    on_checked: Callable[[], None] | None = None,
    load_weights: bool = False,
) -> Certificate | None:
    """Write a finished run's pool with a final label in every row. Returns None while it waits for answers.

    The other arguments are those that `fit_rounds` had. `Annotation` says who labels, and `BudgetDecay` has the cap.

    Args:
        accuracy: The share of the rows that must have the label which the person would give.
        output: The file to write.
        confidence: The probability with which the statement holds, and the level of the shares' intervals.
        max_human: The most texts to ask the person about, on top of the run's rounds.
        max_llm: The most texts to ask the LLM about, on top of the rounds. Unset: 20,000 for an LLM that is free or
            has a cap, and none for any other.
        load_weights: Whether the `model` must hold the student's weights afterwards.

    Raises:
        InputError: A file or a setting is wrong, or the run is not finished.
        RunStopped: It cannot go on for now. Calling again resumes it.
    """
    output = Path(output).expanduser()
    fits = Fits(model, data, make_trainer, callbacks)
    if accuracy != 1:
        require_share("--accuracy", accuracy)
    require_share("--confidence", confidence)
    require_at_least("--max_human", max_human, 0)
    require_at_least("--max_llm", max_llm, 0)
    check_output(output)
    folder = RunFolder(run_dir)
    if not was_launched():  # or this may be a helper, which reads no file of the run's
        folder.require()
    if not data.task.labels:
        words = (
            f"`data.task` is {type(data.task).__name__}, whose answers are written and not chosen, so they cannot be "
            "certified. `imfl evaluate` measures the student, and `imfl predict` answers every row."
        )
        raise InputError(Message(words, "Answers that are written, and not chosen, cannot be certified."))
    request = Request(accuracy, confidence, max_human, max_llm)

    def lead(run: Run) -> Certificate | None:
        file = OutputFile(folder, output, data.sources.paths)
        if load_weights:
            prepare_student(fits.model, run)
        if make_trainer or load_weights:
            fits.join(run)
            fits.ready_to_check(run)
        engine = Certifying(run, fits.model, fits.all_callbacks, request)
        engine.start(on_checked)
        certificate = _conclude(engine, file)
        if load_weights:
            fits.load_student(run)
        return certificate

    return fits.work(run_dir, seed, reworded, lead)


def _conclude(engine: "Certifying", file: OutputFile) -> Certificate | None:
    """Ask until the goal is reached, and then write the file and save the statement."""
    ledger = engine.ledger
    request = engine.request
    engine.state.begin_again_if_refuted(engine.proof(), engine.goal.risk)
    file.check()  # again, since the run may read another recording now
    engine.run_rounds()  # which repeats `acquire` and `annotate`, until it `is_done` or waits for the person
    if is_waiting(ledger):
        return None
    with ledger.snapshot():
        basis = basis_now(ledger)
        proof = engine.proof()
    goal = engine.goal
    proved = proof.accuracy_at_least(goal.risk)
    asked = len(engine.asked("human"))
    certificate = certificate_of(engine.state, proof, request, proved, proof.reaches(goal), asked)
    write_final_file(engine.state, proof, file)
    basis = replace(basis, file=Stamp.of(file.path, ledger.home))
    missed_goal = None if certificate.is_reached else request.accuracy
    ledger.add_result(certificate.record(basis, str(file.path), missed_goal))
    return certificate


class Certifying(Checking):
    """The engine that asks for a certificate's labels, a sheet at a time."""

    purpose = "certificate"
    state: CertificateState  # once the task has been recorded

    def __init__(self, run: Run, model: LightningModule, callbacks: Sequence[Callback], request: Request) -> None:
        annotation = next((one for one in callbacks if isinstance(one, AnnotationStep)), AnnotationStep())
        max_usd = named_cap(callbacks)
        self._llm = annotation.llm  # until it is known to be of no help
        if self._llm and not could_help(run.ledger, request.max_llm):
            self._llm = None
        may_spend = request.max_llm or standing_cap(run.ledger, max_usd) is not None or is_free(self._llm)
        super().__init__(run, annotation, SOURCES if self._llm and may_spend else ["human"], max_usd)
        self.model = model
        self.request = request

    def record(self) -> None:
        super().record()
        self.state = CertificateState(self.run)
        self.pool = self.state.pool

    @property
    def goal(self) -> Goal:
        """Turn the request into a count of wrong rows, a risk, and the labels that are left."""
        request = self.request
        left = math.inf if request.max_human is None else request.max_human - self._count_charged()
        return Goal.of(request.accuracy, request.confidence, self.state.filled_rows, max(0, left))

    def proof(self) -> FileProof:
        """Set the expert's answers beside the model's labels, and beside the bets that were placed on those."""
        state = self.state
        # A label of the same text outranks a skip, and so comes later.
        truths = sorted(self.ledger.known_labels().values(), key=lambda answer: answer.label is not None)
        answered = state.entries_of([answer.item for answer in truths])
        is_in_the_file = answered >= 0
        final = state.model.copy()
        final[answered[is_in_the_file]] = state.codes(answer.label or EMPTY for answer in truths)[is_in_the_file]
        differs = (final != state.model) & (state.model != UNLABELLED)
        # Corrections are all errors. They are no fair sample, and must not make the other texts look better.
        asked = [question.item for question in self.ledger.asking_for_the_truth(self.asked("human"))]
        is_unasked = state.is_among(np.setdiff1d(answered, state.entries_of(asked)))
        factors = state.stakes.log_factor
        stakes = state.stakes._replace(log_factor=np.where(is_unasked, factors.clip(max=0), factors))
        doubts = np.where(is_unasked, 0, state.doubts)
        return FileProof(state.rows, doubts, stakes, state.is_among(answered), differs, final)

    def is_done(self) -> bool:
        if any(map(self.open_questions, self.sources)):
            return False
        proof = self.proof()
        return proof.is_labelled_throughout and not self._wants_labels(proof)

    def acquire(self, predict: Predict | None = None) -> None:
        """Have the model label the file, and then save questions for the LLM, or else a sheet for the person."""
        if any(map(self.open_questions, self.sources)):
            return
        label_if_due(self.state, self.proof(), self.model, self.request.accuracy)
        proof = self.proof()
        if self._ask_llm(proof):
            return
        rng = np.random.default_rng([self.run.seed, len(self.asked("human")), *b"certificate"])
        while self._wants_labels(proof) and not self._ask_person(proof, rng):  # a small draw may come out empty
            proof = self.proof()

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
            return [] if not questions or is_capped or self.proof().reaches(self.goal) else questions
        most = self.request.max_human
        if most is None:
            return questions
        return questions[: max(0, most - self._count_charged() + len(self.unanswered(source)))]

    def _wants_labels(self, proof: Proof) -> bool:
        goal = self.goal
        return goal.most_labels > 0 and not proof.reaches(goal)

    def _ask_person(self, proof: Proof, rng: np.random.Generator) -> bool:
        """Save the next sheet, and the bets on it if it is drawn at random. Returns whether it has any text."""
        state = self.state
        goal = self.goal
        sheet = proof.next_sheet(goal, rng)
        texts = rng.permutation(sheet.texts)  # so that a text's place tells the person nothing
        places = state.positions[texts]
        if sheet.draw:
            state.stakes = state.stakes.after(sheet.draw, state.is_among(texts))
        # A row of the test set is checked like any other, and must stay unknown to every student.
        tested = [item.id for item in self.pool.take(places) if item.id in self.run.dataset.tested]
        with self.ledger.transaction():
            state.save()
            if tested:
                self.ledger.state.tested_ids = [*self.ledger.state.tested_ids, *tested]
            self.ask("human", places, sheet.draw.chances[texts] if sheet.draw else ())
        if not len(texts):
            return False
        kind = "drawn at random" if sheet.draw else "among the most doubtful"
        if len(texts) >= goal.most_labels:
            rest = "They are the last that --max_human allows."
        else:
            rest = f"The checks so far prove an accuracy of {percent_down(proof.accuracy_at_least(goal.risk))}."
        say(f"The person is asked about {len(texts):,} texts, {kind}. {rest}")
        return True

    def _ask_llm(self, proof: Proof) -> bool:
        """Save questions for the LLM, once for each goal, pool and LLM. Returns whether it has saved any."""
        run = self.run
        state = self.state
        llm = self._llm
        most = self.request.max_llm
        basis = repr((self.ledger.llm_name(), most, run.pool.digest, self.request.accuracy))
        if not llm or basis == state.llm_asked_for or proof.reaches(self.goal):
            return False
        room = max(0, (most or MOST_REQUESTS) - len(self.asked("llm")))
        is_new = is_new_to_the_llm(state, self.unanswered("llm"))
        places = state.positions[worth_asking(proof, self.goal, is_new, room)]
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

    def _count_charged(self) -> int:
        """Count the questions for `max_human`: all but those that a change of task or expert left unanswered."""
        asked = self.asked("human")
        charged = {answer.question.id for answer in self.ledger.by_people()}
        charged.update(question.id for question in self.ledger.asking_for_the_truth(asked))
        return sum(question.id in charged for question in asked)
