"""From the ledger's labels to what the next fit trains on."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from lightning.pytorch import LightningModule

from imfl_pl.console import say
from imfl_pl.errors import InputError, Message, joined
from imfl_pl.items import Answer, Example, by_item, item_ids
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.fits import Fit, StudentRecord
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.handover import handed_over
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.curriculum import judged_stages
from imfl_pl.rounds.earned import Earned
from imfl_pl.rounds.judging import can_judge
from imfl_pl.rounds.run import Run
from imfl_pl.students import Student, weights
from imfl_pl.students.prediction import traits_of
from imfl_pl.students.task_module import has_own_step
from imfl_pl.targets import Fused, Targets, TwoMeans

VALIDATION_FRACTION = 0.15
_MOST_TAUGHT_AGAIN = 800  # a first stage is filled up to so many texts


@dataclass(frozen=True)
class TrainingOptions:
    """These are the settings of training in `ActiveDataModule`, which describes them."""

    train_on: Literal["all", "round"] = "all"
    targets: Targets | None = None
    validation_fraction: float | None = None
    reinitialise: bool = False

    @property
    def is_as_published(self) -> bool:
        """Say whether the user has named the paper's loss, and so wants its method without our additions."""
        return isinstance(self.targets, TwoMeans)


@dataclass
class FitPlan:
    """A plan holds all that a process needs to take part in one fit."""

    folder: RunFolder
    seed: int = 0
    earlier_fits: int = 0
    earlier_steps: int = 0
    round: int = 0  # the last closed one when the labels were loaded
    last_answer: int = 0  # and the newest answer then. A later one is the next fit's
    makes_a_student: bool = False  # if not, the fit only queries
    is_last: bool = False  # whether it makes one with no round left
    is_a_stand_in: bool = False  # an evaluation's, or `fast_dev_run`'s, of which nothing is kept
    starts_afresh: bool = False  # from the student's first weights, and not from the last fit's
    training: list[Example] = field(default_factory=list)
    first_stage: int = 0  # so many of those come first in each epoch. The rest are the second stage
    validation: list[Example] = field(default_factory=list)
    unseen: int = 0  # training texts that are new to the student
    has_rare_label: bool = False
    fused: dict[str, tuple[str, float]] = field(default_factory=dict)  # by item id, the judge's label and its chance

    @property
    def own_seed(self) -> int:
        """Give this fit's seed. Each has its own, so that a resumed run cannot differ from an unbroken one."""
        return self.seed + self.earlier_fits

    def shorten_first_stage(self, new: Collection[str]) -> None:
        """Keep the texts whose ids are `new`, and a random few of the others, for a student that has learnt those.

        Otherwise every round would go through all that the LLM has answered, which can be the whole pool.
        """
        first = self.training[: self.first_stage]
        ids = item_ids(first)
        kept = ids.intersection(new)
        kept.update(draw(ids - kept, max(0, _MOST_TAUGHT_AGAIN - len(kept)), self.own_seed))
        shortened = [example for example in first if example.item.id in kept]
        self.training[: self.first_stage] = shortened
        self.first_stage = len(shortened)


class FitPlanner:
    """The planner says whether the student is due to be trained, on what, and from which weights."""

    def __init__(self, run: Run, model: LightningModule, options: TrainingOptions, reviews: bool) -> None:
        """Settle the targets. `reviews` says whether the strategy has the person check the LLM's answers."""
        self.run = run
        self.ledger = run.ledger
        self.model = model
        self.options = options
        self.targets = options.targets or (Fused() if reviews else TwoMeans())
        is_fused = isinstance(self.targets, Fused)
        self.is_judged = reviews or is_fused
        if is_fused and not can_judge(run.task):
            raise InputError(
                "`data.targets` is Fused, which needs labels that mean the same for every text, and "
                f"{type(run.task).__name__} has none. Leave it unset."
            )
        self.grows = traits_of(model).grows_from_a_probe
        if self.grows and options.train_on == "round":
            raise InputError(
                f"`data.train_on` is round, but {type(model).__name__} starts anew in each fit, and would forget the "
                "other rounds. Set it to all."
            )

    def plan(self, barred: Collection[str] = (), is_last: bool | None = None) -> FitPlan:
        """Plan the next fit. A stand-in is `barred` from some content ids, and `is_last` if the student's fit was."""
        ledger = self.ledger
        with ledger.snapshot():
            last = ledger.last_fit()
            plan = FitPlan(
                self.run.folder,
                self.run.seed,
                earlier_fits=ledger.fit_count(),
                earlier_steps=last.steps if last else 0,
                round=ledger.closed_rounds(),
                last_answer=ledger.last_answer(),
            )
            if self.has_lost_weights():
                what = Message("The student's saved weights are", "The model's file is")
                say(joined([what, "missing or damaged, so it is trained again on all the labels."]))
            start = self._fit_to_continue()  # None where it starts from the first weights
            answers = []
            if self.is_due():
                answers = self._answers_to_learn(start)
                plan.makes_a_student = True
                if answers:
                    plan.is_last = not open_round(ledger) if is_last is None else is_last
                traits_of(self.model).expect(plan.is_last)
                must_forget = self.options.reinitialise or self._has_learnt_held_out_texts(start)
                if self.grows or (answers and must_forget):
                    start = None
            self._add_examples(plan, answers, self._validation_ids(answers, start), barred)

            plan.starts_afresh = not start
            new = item_ids(ledger.answers(after=start.last_answer if start else 0)) & item_ids(plan.training)
            plan.unseen = len(new)
            if start:
                plan.shorten_first_stage(new)
        return plan

    def is_due(self) -> bool:
        """Say whether to train now: after each round, and in between if there is news and no round is half labelled."""
        if self.run.round_awaits_fit():
            return True
        ledger = self.ledger
        if not ledger.trainable():
            return False
        last = ledger.last_fit()
        if last and not self._fit_to_continue():
            return True
        number = open_round(ledger)
        if any(question.round == number for question in ledger.questions_for("train")):
            return False
        if not last:
            return True
        # A run can end with no new label, as when it has settled or its budget is lowered.
        has_yet_to_grow = self.grows and last.is_a_probe and number is None
        return bool(has_yet_to_grow or self._labelled_since(last) or ledger.have_columns_changed(last.last_answer))

    def has_lost_weights(self) -> bool:
        """Say whether the last fit's weights, or those of the handed-over student, are missing or damaged."""
        last = self.ledger.last_fit()
        needed = [last, handed_over(self.ledger)] if last else []
        return not all(weights.is_whole(self.run.folder.path / fit.checkpoint) for fit in needed)

    def _fit_to_continue(self) -> Fit | None:
        """Give the last fit, if its weights are this student's and are still there."""
        last = self.ledger.last_fit()
        identity = describe_student(self.model, self.run).identity
        return last if last and last.student.identity == identity and not self.has_lost_weights() else None

    def _has_learnt_held_out_texts(self, fit: Fit | None) -> bool:
        return bool(fit and self.ledger.trainable_ids(fit.last_answer) - self.ledger.trainable_ids())

    def _labelled_since(self, fit: Fit) -> set[int]:
        """Give the ids of the questions that have a newer label. An evaluation's do not count, or it would go stale."""
        newer = (answer.question for answer in self.ledger.usable(after=fit.last_answer))
        return {question.id for question in newer if question.gives_a_label and question.purpose != "evaluation"}

    def _answers_to_learn(self, start: Fit | None) -> list[Answer]:
        """Give all the labels, or with `train_on: round` those that a student needs which goes on from `start`."""
        labels = self.ledger.trainable()
        if self.options.train_on == "all" or not start or self._has_learnt_held_out_texts(start):
            return labels
        newer = self._labelled_since(start)
        number = max(1, self.ledger.closed_rounds())
        return [answer for answer in labels if answer.question.id in newer or answer.question.round == number]

    def _add_examples(self, plan: FitPlan, answers: Sequence[Answer], aside: set[str], barred: Collection[str]) -> None:
        """Keep the answers that are set `aside` for validation, and turn the rest into the two stages of training."""
        run = self.run
        targets = self.targets
        validation = [answer for answer in answers if answer.item.id in aside]
        training = [answer for answer in answers if answer.item.id not in aside] or validation
        plan.validation = Targets().examples(validation, run.task)
        posterior = run.evidence.informed_posterior(aside) if training and isinstance(targets, Fused) else None
        first: list[Example] = []
        if posterior:
            assert isinstance(targets, Fused)
            lessons = traits_of(self.model).lessons
            if self.options.train_on == "round":
                lessons = replace(lessons, few=0)
            if lessons.by_words:
                posterior = posterior.with_words
            first, second = judged_stages(run, targets, training, posterior, lessons, barred)
            plan.has_rare_label = bool(posterior.judge.rare)
            held_out = self.ledger.held_out_ids()
            narrowed = (key for key in self.ledger.awaiting_a_part() if key not in held_out)
            for key in [*by_item(self.ledger.trainable()), *narrowed]:
                if key not in aside:
                    plan.fused[key] = posterior.likeliest(key, run.task)
        elif isinstance(targets, Earned):
            first, second = targets.stages(run, training)
        else:
            second = targets.examples(training, run.task)
        plan.training = first + second
        plan.first_stage = len(first)

    def _validation_ids(self, answers: Sequence[Answer], start: Fit | None) -> set[str]:
        """Draw some of the person's texts, or of the LLM's if there are no others.

        A student that goes on from `start` keeps that fit's, and gets no label that it has learnt if there are others.
        """
        fraction = self.options.validation_fraction
        if fraction is None and has_own_step(self.model, "validation_step"):
            fraction = VALIDATION_FRACTION
        if not fraction:
            return set()
        ids = item_ids(answer for answer in answers if answer.is_human) or item_ids(answers)
        count = max(1, round(fraction * len(ids)))
        kept: set[str] = set()
        unlearnt = ids
        if start:
            kept = ids.intersection(start.student.validation or ())
            unlearnt = ids - self.ledger.trainable_ids(start.last_answer)
        kept.update(draw(unlearnt, count - len(kept), self.run.seed))
        return kept or set(draw(ids, count, self.run.seed))


def describe_student(module: LightningModule, run: Run) -> StudentRecord:
    """Say what builds the student again (`class_path`, `init_args`), and what its weights belong to (`identity`)."""
    kind = type(module)
    init_args = identity = None
    if isinstance(module, Student):
        init_args = {key: value for key, value in module.hparams.items() if key[0] != "_"}
        identity = module.identity
    described = {
        "class_path": f"{kind.__module__}.{kind.__qualname__}",
        "init_args": init_args,
        "encoder": run.embedder.name,
        "recipe": run.embedder.recipe.departures,
        "is_a_probe": traits_of(module).reads_embeddings,
        "task": run.task.settings,
        "identity": [kind.__name__, run.task.labels, identity],
    }
    return StudentRecord(**json.loads(json.dumps(described, default=str)))  # as it will be read back
