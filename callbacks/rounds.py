"""What comes before and between the fits: the checks, and what the next fit is to learn."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from lightning.pytorch import Callback, LightningModule

from imfl_pl.budget import open_round
from imfl_pl.callbacks.acquisition import Acquisition
from imfl_pl.callbacks.annotation import Annotation
from imfl_pl.callbacks.base import HOW_TO_GIVE_DATA, RoundCallback
from imfl_pl.callbacks.budget_decay import BudgetDecay
from imfl_pl.callbacks.evaluation import Evaluation, describe_student
from imfl_pl.callbacks.teamwork import Convene, Dismiss
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError
from imfl_pl.items import SOURCES, Answer
from imfl_pl.metrics import HOW_TO_SCORE
from imfl_pl.students import Student

Kind = TypeVar("Kind")


def require_pieces(model: LightningModule, data: object) -> None:
    if not hasattr(model, "score_items"):
        raise InputError(f"{type(model).__name__} cannot score items. {HOW_TO_SCORE}")
    if not isinstance(data, ActiveDataModule):
        raise InputError(f"A run needs an ActiveDataModule, and got a {type(data).__name__}. {HOW_TO_GIVE_DATA}")


def prepare_student(model: LightningModule, data: ActiveDataModule) -> None:
    if data.ledger.get("selection"):
        raise InputError(
            f"{data.folder.path} is a run of `imfl select`. To tune on its labels, choose another --run_dir and set "
            "`data.initial_labels` to this one."
        )
    if isinstance(model, Student):
        model.prepare(data.task, data.embedder)


def others_than_ours(callbacks: Sequence[Callback]) -> list[Callback]:
    return [callback for callback in callbacks if not isinstance(callback, RoundCallback)]


class Rounds:
    """Of our three callbacks, the first of each kind among `callbacks` counts. A missing one has its defaults."""

    def __init__(self, model: LightningModule, data: ActiveDataModule, callbacks: Sequence[Any]) -> None:
        self.model, self.data, self.ledger = model, data, data.ledger
        self.acquisition, self.annotation = _first(callbacks, Acquisition), _first(callbacks, Annotation)
        self.decay = _first(callbacks, BudgetDecay)

    def check_and_record(self) -> None:
        self.acquisition.check(self.data)
        stops = self.decay.stops(self.data, audits=self.acquisition.audit_share > 0)
        budget, quotas = self.decay.plan(self.data, has_llm=self.annotation.llm is not None)
        ahead = quotas[self.ledger.closed_rounds() :]
        wanted: dict[str, bool] = {
            source: bool(ahead) and getattr(budget, source) > self.ledger.spent(source) for source in SOURCES
        }
        wanted["llm"] |= self.annotation.suggest and wanted["human"]
        self.annotation.prepare(self.data, wanted, self.decay.max_usd)
        self.acquisition.find_models(self.data, self.model, self.annotation.llm, self.decay.max_usd)
        self.data.record()
        with self.ledger.transaction():
            self.ledger.set("budget", asdict(budget))
            self.ledger.set("quotas", quotas)
            self.ledger.set("stop_when", stops)

    def collect(self) -> None:
        """Answers to questions that are already out need no student, so they are collected before it loads."""
        self.annotation.collect(self.data)
        self.decay.close_round_if_full(self.data)

    def load_next_fit(self) -> list[Callback]:
        """Set what it trains on. Returns our callbacks for it, in their order."""
        answers = self.answers_to_learn()
        self.data.load_examples(self.model, answers or [])
        evaluation = Evaluation(record=answers is not None)
        return [Convene(), evaluation, self.acquisition, self.annotation, self.decay, Dismiss()]

    def answers_to_learn(self) -> list[Answer] | None:
        """What the next fit trains on. None if the student is up to date, or if the round is half bought."""
        ledger, last = self.ledger, self.ledger.last_fit()
        labels = self.data.trainable_labels()
        is_new = last is None or last.student["identity"] != describe_student(self.model, self.data)["identity"]
        fresh = {a.question.id for a in ledger.answers(after=last.last_answer if last else 0) if a.label is not None}
        if not self.data.round_awaits_fit():
            number = open_round(ledger)
            buying = any(q.round == number and q.purpose == "train" for q in ledger.questions())
            if (buying and not (is_new and last)) or not labels or not (is_new or fresh):
                return None
        if self.data.train_on == "all" or is_new:
            return labels
        return [a for a in labels if a.question.id in fresh or a.question.round == max(1, ledger.closed_rounds())]

    def is_done(self) -> bool:
        return open_round(self.ledger) is None and self.answers_to_learn() is None


def _first(callbacks: Sequence[Callback], kind: type[Kind]) -> Kind:
    return next((callback for callback in callbacks if isinstance(callback, kind)), None) or kind()
