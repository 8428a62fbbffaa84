"""Picking a prompt's examples and having them labelled, in as many asks as the method has stages."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from imfl_pl.annotators import Annotator
from imfl_pl.callbacks import Annotation
from imfl_pl.console import say
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError, RunStopped, require_at_least
from imfl_pl.icl.learner import Learner, Study
from imfl_pl.items import SOURCES, Answer, Item, Purpose, Source
from imfl_pl.ledger.budget import open_round, plan_quotas
from imfl_pl.ledger.cap import keep_cap, spending_limit
from imfl_pl.ledger.state import Budget
from imfl_pl.pool.pool import draw
from imfl_pl.prompting.base import Prompter
from imfl_pl.prompting.few_shot import FewShot, Prompting
from imfl_pl.prompting.models import prompter_of_selector
from imfl_pl.rounds.acquire import require_suited
from imfl_pl.rounds.candidates import as_examples, prompted_candidates, scoring_for
from imfl_pl.rounds.engine import Engine
from imfl_pl.rounds.junk import Junk
from imfl_pl.rounds.opening import working_on
from imfl_pl.rounds.run import Run
from imfl_pl.selection import ActivePrompt, Selector
from imfl_pl.selection.base import require_fair
from imfl_pl.status.status import Status, is_waiting, summarise
from imfl_pl.students.prediction import Predict


@dataclass(frozen=True)
class Selection:
    """What to pick, and with what.

    Args:
        method: The selector.
        count: Examples to pick in all. Unset: the method's own.
        model: The frozen model, a `LocalAnnotator` or an `OpenAIAnnotator`. Some methods need none.
        labeller: Whether the person or the LLM annotator labels the picks.
        prompting: How the model is prompted.
        max_usd: A cap on what the run may cost.
    """

    method: Selector
    count: int | None = None
    model: Annotator | None = None
    labeller: Source = "human"
    prompting: Prompting = field(default_factory=Prompting)
    max_usd: float | None = None

    def __post_init__(self) -> None:
        require_at_least("count", self.count, 0)


def select_examples(
    selection: Selection,
    data: ActiveDataModule,
    annotation: Annotation | None = None,
    *,
    run_dir: str | Path = "lightning_logs/selection",
    seed: int | None = None,
    reworded: bool = False,
    on_checked: Callable[[], None] | None = None,
) -> Status:
    """Run the selection, or resume the one in `run_dir`. Returns when it is done or is waiting for a person.

    The other arguments, and the errors, are those of `fit_rounds`.
    """
    with working_on(run_dir, data, seed, reworded) as run:
        stages = Stages(selection, run, annotation or Annotation())
        stages.start(on_checked)
        stages.run_rounds()
        is_unexplained = stages.wants_reasons and run.task.labels and not as_examples(run.ledger.picks().values())[1]
        if is_unexplained and not is_waiting(run.ledger):
            say("No answer has a note, so the prompt will show no reasoning. Add notes to an export, and import it.")
        return summarise(run.ledger)


class Stages(Engine):
    """A selection is one round with no fit. Making one checks everything, and writes nothing."""

    def __init__(self, selection: Selection, run: Run, annotation: Annotation) -> None:
        super().__init__(run, selection.method, annotation)
        if annotation.overlap:
            say("A selection gives each text to one person, so `annotation.overlap` does nothing here.")
        self.selection = selection
        self.source = selection.labeller
        can_explain = annotation.human.is_a_person and not run.task.has_tags
        self.wants_reasons = can_explain and isinstance(self.selector, ActivePrompt)
        self.name = type(self.selector).__name__
        self.count = self.selector.default_count if selection.count is None else selection.count
        self.learner = self.selector if isinstance(self.selector, Learner) else None
        self._options = {k: v for k, v in vars(self.selector).items() if _is_plain(k, v)}
        self._check_folder()
        self._check_method()
        self.budget = self._budget()
        wanted = [source for source in SOURCES if self.budget.labels[source] > self.ledger.spent(source)]
        self._limit = spending_limit(run.ledger, selection.max_usd)
        annotation.prepare(run, wanted, self._limit)
        if self.selector.needs and not self.is_done():
            if self.learner:
                self.learner.check(run.task, self.prompter, self.count)
            else:
                self._few_shot()

    @functools.cached_property
    def prompter(self) -> Prompter:
        return prompter_of_selector(self.selector, self.selection.model, self.run, self._limit)

    def record(self) -> None:
        state = self.ledger.state
        self.run.record()
        self.annotation.record(self.run)
        with self.ledger.transaction():
            keep_cap(self.ledger, self.selection.max_usd)
            state.selection = {"method": self.name, "count": self.count, "labeller": self.source}
            if not self.is_done():
                state.prompting = dict(self.selector.prompting)
                state.selector_options = self._options
            elif state.selector_options != self._options:
                say(f"{self.name}'s options have changed, but its picks are made and labelled. Try another --run_dir.")
            self._record_budget()

    def acquire(self, predict: Predict | None = None) -> None:
        """The selection is finished when its method has nothing more to ask."""
        ask = 1 + max((question.ask for question in self.ledger.questions()), default=0)
        purpose, items = self._learned(self.learner) if self.learner else ("train", self._picked(ask))
        number = open_round(self.ledger)
        with self.ledger.transaction():
            if not (number and self.ledger.ask(items, self.source, number, ask, purpose)):
                self.ledger.state.finished = self._aim()
                self.close_round()

    def annotate(self) -> None:
        if self.wants_reasons and self.run.open_questions("human"):
            where = "as each answer's note" if self.run.task.labels else "before each final answer"
            say(f"Write out your reasoning, step by step, {where}. The prompt will show it.")
        super().annotate()

    def close_round(self) -> None:
        if not is_waiting(self.ledger):
            self._record_budget()  # a sheet that was out may have brought more labels than the study now wants
            if self.is_done() and (number := open_round(self.ledger)):
                self.ledger.close_round(number)

    def is_done(self) -> bool:
        return self.ledger.state.finished == self._aim()

    def _record_budget(self) -> None:
        self.budget = self._budget()
        with self.ledger.transaction():
            self.ledger.state.quotas, self.ledger.state.budget = plan_quotas(self.budget, self.ledger), self.budget

    def _aim(self) -> list[object]:
        """Picks that cost no label are made anew when the options change."""
        is_free = self.learner and self.learner.picks_from_study
        return [self.count, asdict(self.budget), self._options if is_free else None]

    def _check_folder(self) -> None:
        path = self.run.folder.path
        before = self.ledger.state.selection
        if before is None and self.ledger.state.budget.rounds:
            raise InputError(f"{path} is a run of `imfl fit`. Choose another --run_dir.")
        if before and (before["method"], before["labeller"]) != (self.name, self.source):
            raise InputError(
                f"{path} was begun with {before['method']} and the labeller {before['labeller']}. Restore those, or "
                "choose another --run_dir; `data.initial_labels` can carry this one's labels over."
            )

    def _check_method(self) -> None:
        if self.selector.reviews:
            raise InputError(f"`method` is {self.name}, which shares texts between a person and an LLM. Try KMeans.")
        if self.source == "llm" and self.annotation.llm is None:
            raise InputError("`labeller` is llm, but there is no `annotation.llm`. Set one.")
        require_suited(self.selector, self.run.task, "method")

    def _budget(self) -> Budget:
        """Labels that the user brought stand in for those of a study."""
        bought = self._bought("study")
        known = {item.id for item, _ in self.run.dataset.initial}
        study = max(len(bought), self.learner.study_size - len(known)) if self.learner else 0
        picks = 0 if self.learner and self.learner.picks_from_study else self.count
        if picks < (spent := len(self._bought("train"))):
            raise InputError(f"`count` is {picks}, but this run already has {spent} labelled. Set it to that or more.")
        room = self.run.pool.count_without(known)
        if study + picks > room:
            sizes = f", and {self.name} first studies {study} labelled texts" * bool(study)
            raise InputError(
                f"`count` is {self.count}{sizes}, but the pool has only {room} texts to label. "
                f"Lower {'its sizes' if study else 'it'}, or give a larger pool."
            )
        human, llm = ((study + picks) * (source == self.source) for source in SOURCES)
        return Budget(human, llm, rounds=1, holdout=0, schedule="equal")

    def _bought(self, purpose: Purpose) -> list[Answer]:
        return [a for a in self.ledger.answers() if a.label is not None and a.question.purpose == purpose]

    def _picked(self, ask: int) -> list[Item]:
        spent = len(self._bought("train"))
        available = self._available()
        count = min(self.count - spent, len(available))
        if count < self.count - spent and not count:
            say(f"The selection is {self.count - spent} short: no text is left to ask about.")
        if not self.selector.is_random:
            available = Junk(self.run).left_out_of(available, count, len(available))
        candidates = prompted_candidates(self.run, available, self._few_shot)
        rng = np.random.default_rng([self.run.seed, ask])
        picks = self.selector.select(replace(candidates, adapts=True, spent=spent), count, 0, rng)
        require_fair(self.selector, picks, count, 0, available)
        return self.run.pool.take(picks.human)

    def _few_shot(self) -> FewShot:
        return scoring_for(self.selector, self.prompter, self.run, self.selection.prompting)

    def _available(self) -> np.ndarray:
        """Of a large pool one sample serves all the asks, so that it is embedded and prompted with once."""
        pool = self.run.pool
        free = self.run.askable()[self.source]
        size = self.selector.sample_size or len(pool)
        if size >= len(pool):
            return free
        asked = sum(question.purpose == "train" for question in self.ledger.questions())
        return free[: max(size - asked, self.count)]

    def _learned(self, learner: Learner) -> tuple[Purpose, Sequence[Item]]:
        pool = self.run.pool
        picks = {} if learner.picks_from_study else self.ledger.picks()
        labelled = {key: answer for key, answer in self.ledger.labels().items() if key not in picks}
        short = learner.study_size - len(labelled)
        if short > 0:
            order = pool.shuffled(self.run.seed + 1)
            free = order[np.isin(order, self.run.askable()[self.source])]
            if not len(free):
                raise RunStopped(f"{self.name} lacks {short} labels to study, and no text is left. Lower its sizes.")
            return "study", pool.take(free[:short])
        shots, _ = as_examples(labelled[key] for key in draw(labelled, learner.study_size, self.run.seed))
        study = Study(self.run, self.prompter, shots, self.count)
        if learner.picks_from_study:
            self.ledger.state.picks = [item.id for item in learner.extend(study, [], [])] if self.count else []
            return "train", []
        available = pool.take(self._available()) if len(picks) < self.count else []
        items = learner.extend(study, as_examples(picks.values())[0], available) if available else []
        if available and not items:
            say(f"The policy chose to stop at {len(picks)} of {self.count} examples.")
        return "train", items


def _is_plain(name: str, value: object) -> bool:
    parts = value if isinstance(value, list) else [value]
    return not name.startswith("_") and all(isinstance(part, str | int | float | None) for part in parts)
