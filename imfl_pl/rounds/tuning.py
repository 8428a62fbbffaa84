"""The rounds of a run that tunes a student."""

from dataclasses import replace

from lightning.pytorch import LightningModule

from imfl_pl.console import remark
from imfl_pl.errors import InputError, OverBudget
from imfl_pl.items import SOURCES
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.cap import keep_cap, spending_limit, standing_cap
from imfl_pl.ledger.progress import is_waiting
from imfl_pl.rounds.acquire import AcquisitionStep
from imfl_pl.rounds.all_texts import cut_short, lines_about, texts_left
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.ceiling import Ceiling, explained
from imfl_pl.rounds.column_answers import follow_llms
from imfl_pl.rounds.cut_texts import say_what_is_cut
from imfl_pl.rounds.earned import Earned
from imfl_pl.rounds.engine import Engine
from imfl_pl.rounds.fit_plan import FitPlanner, TrainingOptions, describe_student
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.saved_fits import share_weights
from imfl_pl.rounds.schedule import BudgetStep, close_round_if_full
from imfl_pl.students import Student
from imfl_pl.students.prediction import Predict, traits_of


class Tuning(Engine):
    """This engine gets the labels for a student, and is done once that has been trained on the last round's.

    Making one settles the defaults and refuses settings that do not go together. It loads and writes nothing.
    """

    _ceiling: Ceiling | None = None  # only while the user has named no cap

    def __init__(
        self,
        run: Run,
        model: LightningModule,
        options: TrainingOptions,
        acquisition: AcquisitionStep,
        annotation: AnnotationStep,
        budget: BudgetStep,
    ) -> None:
        acquisition.check(run, has_default_targets=options.targets is None)
        if acquisition.llm_must_earn:
            options = replace(options, targets=Earned())
        super().__init__(run, acquisition.strategy, annotation)
        self.model = model
        self.acquisition = acquisition
        self.budget = budget
        self.fits = FitPlanner(run, model, options, self.selector.reviews)
        checks_llm = acquisition.audit_share > 0 or self.fits.is_judged or acquisition.llm_must_earn
        self._stops = budget.stops(run, checks_llm)
        share_weights(run.team, model)

    def record(self) -> None:
        """Plan the budget and check the annotators, and only then save the settings."""
        run = self.run
        ledger = self.ledger
        annotation = self.annotation
        has_llm = annotation.llm is not None
        name = annotation.llm_name(run)
        budget, quotas = self.budget.plan(run, has_llm, name, annotation.overlap)
        has_rounds_left = len(quotas) > ledger.closed_rounds()
        wanted = [source for source in SOURCES if has_rounds_left and budget.labels[source] > ledger.spent(source)]
        limit = spending_limit(ledger, self.budget.max_usd)
        if has_rounds_left and standing_cap(ledger, self.budget.max_usd) is None:
            self._ceiling = Ceiling(run, annotation, budget)
            limit = self._ceiling.usd
        annotators = annotation.prepare(run, wanted, limit)
        self.acquisition.find_models(run, self.model, annotation.llm, limit)
        if name != annotation.llm_name(run):  # a recording is known for sure only once it has been read
            name = annotation.llm_name(run)
            budget, quotas = self.budget.plan(run, has_llm, name, annotation.overlap)

        run.record()
        with ledger.transaction():
            ledger.state.stop_when = self._stops
            if self.acquisition.llm_must_earn:
                ledger.state.llm_must_earn = True
            ledger.state.student = describe_student(self.model, run).identity
            annotation.record(run)
            self.budget.record(ledger, has_llm, budget, quotas)
            keep_cap(ledger, self.budget.max_usd)
            if self._ceiling:
                self._ceiling.record(ledger)
        follow_llms(run)
        if has_rounds_left:
            say_what_is_cut(run, self.model, annotators)
        if ledger.state.llm_answers_all:
            for line in lines_about(texts_left(run, name, self.budget.llm_again), name):
                remark(line)

    def acquire(self, predict: Predict | None = None) -> None:
        assert predict
        has_own_view = self.ledger.fit_count() > 0 and not traits_of(self.model).reads_embeddings
        with explained(self._ceiling):
            self.acquisition.query(self.run, predict, has_own_view, self.fits.is_judged)

    def annotate(self) -> None:
        """Collect the answers. An LLM that is to answer all the texts stops at the user's cap, and the run goes on."""
        with explained(self._ceiling):
            try:
                super().annotate()
            except OverBudget:
                if self._ceiling or not self.ledger.state.llm_answers_all:
                    raise
                cut_short(self.run, "cap")
        if not is_waiting(self.ledger):
            follow_llms(self.run)

    def close_round(self) -> None:
        close_round_if_full(self.run, self.selector.reviews)

    def is_done(self) -> bool:
        return open_round(self.ledger) is None and not self.fits.is_due()


def prepare_student(model: LightningModule, run: Run) -> None:
    """Tell a shipped student its task, and refuse a run that is not for tuning."""
    if run.ledger.state.selection:
        raise InputError(
            f"{run.folder.path} is a run of `imfl select`. To tune on its labels, choose another --run_dir and set "
            "`data.initial_labels` to this one."
        )
    if isinstance(model, Student):
        model.prepare(run.task, run.embedder)
