"""The engine of a selection: one round with no fit, in as many asks as the method has stages."""

import functools
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from imfl_pl.callbacks import Annotation
from imfl_pl.console import say
from imfl_pl.errors import InputError, RunStopped
from imfl_pl.icl.learner import Learner, Study
from imfl_pl.icl.selection import Selection
from imfl_pl.items import Item, Purpose
from imfl_pl.ledger.budget import open_round, plan_quotas
from imfl_pl.ledger.cap import keep_cap, spending_limit
from imfl_pl.ledger.progress import is_waiting
from imfl_pl.ledger.state import Budget
from imfl_pl.pool.pool import draw
from imfl_pl.prompting.base import Prompter
from imfl_pl.prompting.few_shot import FewShot
from imfl_pl.prompting.models import prompter_of_selector
from imfl_pl.rounds.acquire import require_suited
from imfl_pl.rounds.candidates import as_examples, prompted_candidates, scoring_for
from imfl_pl.rounds.engine import Engine
from imfl_pl.rounds.junk import Junk
from imfl_pl.rounds.run import Run
from imfl_pl.selection import ActivePrompt
from imfl_pl.selection.base import among, require_fair
from imfl_pl.sequences import take
from imfl_pl.students.prediction import Predict


class Stages(Engine):
    """Picks a prompt's examples, and has them labelled. Making one checks everything, and writes nothing."""

    def __init__(self, selection: Selection, run: Run, annotation: Annotation) -> None:
        selector = selection.method
        super().__init__(run, selector, annotation)
        if annotation.overlap:
            say("A selection gives each text to one person, so `annotation.overlap` does nothing here.")
        self.selection = selection
        self.source = selection.labeller
        self.name = type(selector).__name__
        self.count = selector.default_count if selection.count is None else selection.count
        can_explain = annotation.human.is_a_person and not run.task.has_tags
        self.wants_reasons = can_explain and isinstance(selector, ActivePrompt)
        self._state = run.ledger.state
        self._options = {name: value for name, value in vars(selector).items() if _is_an_option(name, value)}
        self._check()
        self.budget = self._budget()
        self._limit = spending_limit(run.ledger, selection.max_usd)
        has_more_to_ask = self.budget.labels[self.source] > run.ledger.spent(self.source)
        annotation.prepare(run, [self.source] if has_more_to_ask else [], self._limit)
        if selector.needs and not self.is_done():
            if isinstance(selector, Learner):
                selector.check(run.task, self.prompter, self.count)
            else:
                self._few_shot()

    @functools.cached_property
    def prompter(self) -> Prompter:
        return prompter_of_selector(self.selector, self.selection.model, self.run, self._limit)

    def record(self) -> None:
        state = self._state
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
        """Ask about the method's next stage. The selection is finished when the method has nothing more to ask."""
        ledger = self.ledger
        ask = 1 + max((question.ask for question in ledger.questions()), default=0)
        purpose, items = self._learned(self.selector) if isinstance(self.selector, Learner) else self._picked(ask)
        number = open_round(ledger)
        with ledger.transaction():
            if not (number and ledger.ask(items, self.source, number, ask, purpose)):
                self._state.finished = self._goal()
                self.close_round()

    def annotate(self) -> None:
        if self.wants_reasons and self.run.open_questions("human"):
            where = "as each answer's note" if self.run.task.labels else "before each final answer"
            say(f"Write out your reasoning, step by step, {where}. The prompt will show it.")
        super().annotate()

    def close_round(self) -> None:
        if not is_waiting(self.ledger):
            self._record_budget()  # a sheet that was out may have brought more labels than the study now wants
            number = open_round(self.ledger)
            if number and self.is_done():
                self.ledger.close_round(number)

    def is_done(self) -> bool:
        return self._state.finished == self._goal()

    def _goal(self) -> list[object]:
        """List what a finished selection holds for. Picks that cost no label are made anew when the options change."""
        return [self.count, asdict(self.budget), self._options if self.selector.picks_from_study else None]

    def _check(self) -> None:
        """Refuse a folder that holds other work, and a method that cannot serve."""
        path = self.run.folder.path
        before = self._state.selection
        if not before and self._state.budget.rounds:
            raise InputError(f"{path} is a run of `imfl fit`. Choose another --run_dir.")
        if before and (before["method"], before["labeller"]) != (self.name, self.source):
            raise InputError(
                f"{path} was begun with {before['method']} and the labeller {before['labeller']}. Restore those, or "
                "choose another --run_dir; `data.initial_labels` can carry this one's labels over."
            )
        if self.selector.reviews:
            raise InputError(f"`method` is {self.name}, which shares texts between a person and an LLM. Try KMeans.")
        if self.source == "llm" and not self.annotation.llm:
            raise InputError("`labeller` is llm, but there is no `annotation.llm`. Set one.")
        require_suited(self.selector, self.run.task, "method")

    def _record_budget(self) -> None:
        self.budget = self._budget()
        with self.ledger.transaction():
            self._state.quotas = plan_quotas(self.budget, self.ledger)
            self._state.budget = self.budget

    def _budget(self) -> Budget:
        """Count the labels of the study and of the picks. Those that the user brought stand in for a study's."""
        known = {item.id for item, _ in self.run.dataset.initial}
        study = max(self._labelled("study"), self.selector.study_size - len(known))
        picks = 0 if self.selector.picks_from_study else self.count
        spent = self._labelled("train")
        if picks < spent:
            raise InputError(f"`count` is {picks}, but this run already has {spent} labelled. Set it to that or more.")
        total = study + picks
        room = self.run.pool.count_without(known)
        if total > room:
            sizes = f", and {self.name} first studies {study} labelled texts" if study else ""
            raise InputError(
                f"`count` is {self.count}{sizes}, but the pool has only {room} texts to label. "
                f"Lower {'its sizes' if study else 'it'}, or give a larger pool."
            )
        human = total if self.source == "human" else 0
        return Budget(human, total - human, rounds=1, holdout=0, schedule="equal")

    def _labelled(self, purpose: Purpose) -> int:
        return sum(answer.label is not None for answer in self.ledger.answers_for(purpose))

    def _few_shot(self) -> FewShot:
        return scoring_for(self.selector, self.prompter, self.run, self.selection.prompting)

    def _available(self) -> np.ndarray:
        """Give the texts to pick from. One sample of a large pool serves all the asks, so that it is scored once."""
        free = self.run.askable()[self.source]
        size = self.selector.sample_size
        if not size or size >= len(self.run.pool):
            return free
        return free[: max(size - len(self.ledger.questions_for("train")), self.count)]

    def _picked(self, ask: int) -> tuple[Purpose, Sequence[Item]]:
        """Give the next stage of a selector that picks from the pool."""
        run = self.run
        spent = self._labelled("train")
        wanted = self.count - spent
        available = self._available()
        count = min(wanted, len(available))
        if wanted and not count:
            say(f"The selection is {wanted} short: no text is left to ask about.")
        if not self.selector.is_random:
            available = Junk(run).left_out_of(available, count, len(available))
        candidates = replace(prompted_candidates(run, available, self._few_shot), adapts=True, spent=spent)
        picks = self.selector.select(candidates, count, 0, np.random.default_rng([run.seed, ask]))
        require_fair(self.selector, picks, count, 0, available)
        return "train", run.pool.take(picks.human)

    def _learned(self, learner: Learner) -> tuple[Purpose, Sequence[Item]]:
        """Give what the learner still lacks for its study, or else its next picks that need a label."""
        run = self.run
        picks = {} if learner.picks_from_study else self.ledger.picks()
        labelled = {key: answer for key, answer in self.ledger.labels().items() if key not in picks}
        short = learner.study_size - len(labelled)
        if short > 0:
            free = among(run.pool.shuffled(run.seed + 1), run.askable()[self.source])
            if not len(free):
                raise RunStopped(f"{self.name} lacks {short} labels to study, and no text is left. Lower its sizes.")
            return "study", run.pool.take(free[:short])
        shots, _ = as_examples(take(labelled, draw(labelled, learner.study_size, run.seed)))
        study = Study(run, self.prompter, shots, self.count)
        if learner.picks_from_study:
            self._state.picks = [item.id for item in learner.extend(study, [], [])] if self.count else []
            return "train", []
        available = run.pool.take(self._available())
        if len(picks) >= self.count or not available:
            return "train", []
        items = learner.extend(study, as_examples(picks.values())[0], available)
        if not items:
            say(f"The policy chose to stop at {len(picks)} of {self.count} examples.")
        return "train", items


def _is_an_option(name: str, value: object) -> bool:
    """Say whether an attribute of a selector is public, and plain enough to be saved."""
    parts = value if isinstance(value, list) else [value]
    return not name.startswith("_") and all(isinstance(part, str | int | float | None) for part in parts)
