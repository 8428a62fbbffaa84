"""From the ledger's labels to what the next fit trains on."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from lightning.pytorch import LightningModule, seed_everything
from lightning.pytorch.utilities.model_helpers import is_overridden

from imfl_pl.console import say
from imfl_pl.errors import InputError
from imfl_pl.items import Answer, Example
from imfl_pl.ledger.budget import open_round
from imfl_pl.ledger.fits import StudentRecord
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.handover import handed_over
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.curriculum import judged_stages
from imfl_pl.rounds.earned import Earned
from imfl_pl.rounds.judging import can_judge
from imfl_pl.rounds.run import Run
from imfl_pl.students import Student, weights
from imfl_pl.students.prediction import traits_of
from imfl_pl.targets import Fused, Targets, TwoMeans

VALIDATION_FRACTION = 0.15
_MOST_TAUGHT_AGAIN = 800  # a first stage is filled up to so many texts


@dataclass(frozen=True)
class TrainingOptions:
    """Settings of `ActiveDataModule`, which describes them."""

    train_on: Literal["all", "round"] = "all"
    targets: Targets | None = None
    validation_fraction: float | None = None
    reinitialise: bool = False


@dataclass
class FitPlan:
    """All that a process needs to take part in one fit."""

    folder: RunFolder
    seed: int = 0
    earlier_fits: int = 0
    earlier_steps: int = 0
    round: int = 0  # the last closed one when the labels were loaded
    last_answer: int = 0  # and the newest answer then. A later one is the next fit's
    makes_a_student: bool = False  # if not, the fit only buys labels
    is_last: bool = False  # whether it makes one with no round left
    is_a_stand_in: bool = False  # an evaluation's, of which nothing is kept
    starts_afresh: bool = False  # from the student's first weights, and not from the last fit's
    training: list[Example] = field(default_factory=list)
    first_stage: int = 0  # so many of those come first in each epoch. The rest are the second stage
    validation: list[Example] = field(default_factory=list)
    unseen: int = 0  # training texts that are new to the student
    has_rare_label: bool = False
    fused: dict[str, tuple[str, float]] = field(default_factory=dict)  # by item id, the judge's label and its chance

    def set_seed(self) -> None:
        """Each fit has its own, so that a resumed run cannot differ from an unbroken one."""
        seed_everything((self.seed + self.earlier_fits) % 2**32, verbose=False)

    def shorten_first_stage(self, new: Collection[str]) -> None:
        """Keep the texts whose ids are `new`, and a random few of the others, for a student that has learnt those.

        Otherwise every round would go through all that the LLM has answered, which can be the whole pool.
        """
        first = self.training[: self.first_stage]
        ids = {example.item.id for example in first}
        kept = ids.intersection(new)
        kept.update(draw(ids - kept, max(0, _MOST_TAUGHT_AGAIN - len(kept)), self.seed + self.earlier_fits))
        shortened = [example for example in first if example.item.id in kept]
        self.training = shortened + self.training[self.first_stage :]
        self.first_stage = len(shortened)


class FitPlanner:
    def __init__(self, run: Run, model: LightningModule, options: TrainingOptions, reviews: bool) -> None:
        """`reviews` says whether the strategy has the person check the LLM's answers."""
        self.run = run
        self.ledger = run.ledger
        self.model = model
        self.options = options
        self.targets = options.targets or (Fused() if reviews else TwoMeans())
        self.is_judged = reviews or isinstance(self.targets, Fused)
        if isinstance(self.targets, Fused) and not can_judge(run.task):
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
        """A stand-in's is `barred` from some texts, by content id, and `is_last` if the student's was."""
        with self.ledger.snapshot():
            return self._plan(barred, is_last)

    def _plan(self, barred: Collection[str], is_last: bool | None) -> FitPlan:
        ledger = self.ledger
        fits = self.ledger.fits()
        plan = FitPlan(self.run.folder, self.run.seed, round=ledger.closed_rounds(), last_answer=ledger.last_answer())
        plan.earlier_fits = len(fits)
        plan.earlier_steps = fits[-1].steps if fits else 0
        answers = self._answers_to_learn()
        if self.has_lost_weights():
            say("The student's saved weights are missing or damaged, so it is trained again on all the labels.")
        plan.is_last = bool(answers) and (open_round(ledger) is None if is_last is None else is_last)
        if answers is not None:
            traits_of(self.model).expect(plan.is_last)
        self._add_examples(plan, answers or [], barred)
        is_reset = bool(answers) and (self.options.reinitialise or self._has_learnt_held_out_texts())
        is_reset |= self.grows and answers is not None
        plan.makes_a_student = answers is not None
        plan.starts_afresh = is_reset or not self._can_go_on()
        fresh = ledger.answers(after=0 if plan.starts_afresh else fits[-1].last_answer)
        new = {answer.item.id for answer in fresh} & {example.item.id for example in plan.training}
        plan.unseen = len(new)
        if not plan.starts_afresh:
            plan.shorten_first_stage(new)
        return plan

    def is_due(self) -> bool:
        return self._answers_to_learn() is not None

    def has_lost_weights(self) -> bool:
        last = self.ledger.last_fit()
        needed = [last, handed_over(self.ledger)] if last else []
        return not all(weights.is_whole(self.run.folder.path / fit.checkpoint) for fit in needed)

    def _answers_to_learn(self) -> list[Answer] | None:
        """None if the student is up to date, or if the round is half bought."""
        ledger = self.ledger
        last = self.ledger.last_fit()
        labels = ledger.trainable()
        is_new = not self._can_go_on()
        # An evaluation's answers call for no new student, or it would outdate itself.
        newer = (a.question for a in ledger.answers(after=last.last_answer if last else 0) if a.label is not None)
        fresh = {question.id for question in newer if question.gives_a_label and question.purpose != "evaluation"}
        if not self.run.round_awaits_fit():
            number = open_round(ledger)
            buying = any(q.round == number and q.purpose == "train" for q in ledger.questions())
            has_news = bool(fresh) or bool(last and ledger.have_columns_changed(last.last_answer))
            if (buying and not (is_new and last)) or not labels or not (is_new or has_news or self._has_yet_to_grow()):
                return None
        if self.options.train_on == "all" or is_new or self._has_learnt_held_out_texts():
            return labels
        return [a for a in labels if a.question.id in fresh or a.question.round == max(1, ledger.closed_rounds())]

    def _add_examples(self, plan: FitPlan, answers: Sequence[Answer], barred: Collection[str]) -> None:
        run = self.run
        kept = self._validation_ids(answers)
        posterior = None
        validation = [answer for answer in answers if answer.item.id in kept]
        training = [answer for answer in answers if answer.item.id not in kept] or validation
        plan.validation = Targets().examples(validation, run.task)
        if isinstance(self.targets, Earned):
            first, second = self.targets.stages(run, training)
            plan.training = first + second
            plan.first_stage = len(first)
            return
        if isinstance(self.targets, Fused) and training and any(x.id not in kept for x, _ in run.human_examples()):
            posterior = run.evidence.posterior(withheld=kept)
        if not (isinstance(self.targets, Fused) and posterior and len(posterior.judge.sample)):
            plan.training = self.targets.examples(training, run.task)
            return
        lessons = traits_of(self.model).lessons
        if self.options.train_on == "round":
            lessons = replace(lessons, few=0)
        posterior = posterior.with_words if lessons.by_words else posterior
        verdicts = posterior.verdicts()
        plan.has_rare_label = bool(posterior.judge.rare)
        first, second = judged_stages(run, self.targets, training, posterior, lessons, barred)
        plan.training = first + second
        plan.first_stage = len(first)
        for key in (answer.item.id for answer in self.ledger.trainable()):
            if key not in kept:
                choices = verdicts[key].argmax(-1)
                chance = posterior.judge.chance_of(posterior.rows[key], choices)
                plan.fused[key] = (run.task.label_of(choices.tolist()), round(chance, 4))

    def _validation_ids(self, answers: Sequence[Answer]) -> set[str]:
        fraction = self.options.validation_fraction
        if fraction is None:
            fraction = VALIDATION_FRACTION if is_overridden("validation_step", self.model) else 0.0
        ids = [a.item.id for a in [a for a in answers if a.is_human] or answers]
        return set(draw(ids, max(1, round(fraction * len(ids))), self.run.seed)) if fraction else set()

    def _can_go_on(self) -> bool:
        """Whether the last fit's weights are this student's, and are still there."""
        last = self.ledger.last_fit()
        identity = describe_student(self.model, self.run).identity
        return bool(last and last.student.identity == identity and not self.has_lost_weights())

    def _has_yet_to_grow(self) -> bool:
        """A run can end with no new label, as when it has settled or its budget is lowered."""
        last = self.ledger.last_fit()
        return bool(self.grows and last and last.is_a_probe and open_round(self.ledger) is None)

    def _has_learnt_held_out_texts(self) -> bool:
        last = self.ledger.last_fit()
        return bool(last and self.ledger.trainable_ids(last.last_answer) - self.ledger.trainable_ids())


def describe_student(module: LightningModule, run: Run) -> StudentRecord:
    """Say what builds the student again (`class_path`, `init_args`), and what its weights belong to (`identity`)."""
    shipped = isinstance(module, Student)
    described = {
        "class_path": f"{type(module).__module__}.{type(module).__qualname__}",
        "init_args": {key: value for key, value in module.hparams.items() if key[0] != "_"} if shipped else None,
        "encoder": run.embedder.name,
        "recipe": run.embedder.recipe.departures,
        "is_a_probe": traits_of(module).reads_embeddings,
        "task": run.task.settings,
        "identity": [type(module).__name__, run.task.labels, module.identity if shipped else None],
    }
    return StudentRecord(**json.loads(json.dumps(described, default=str)))  # as it will be read back
