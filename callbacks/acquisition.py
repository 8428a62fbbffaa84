"""Choosing who labels what."""

from collections.abc import Sequence

import numpy as np
from lightning.pytorch import LightningModule, Trainer

from imfl_pl.annotators import Annotator
from imfl_pl.budget import Quota, open_round, quota_left
from imfl_pl.callbacks.base import RoundCallback, active_data, predict_after_fit
from imfl_pl.callbacks.candidates import (
    Predict,
    judged_candidates,
    labels_by_index,
    plain_candidates,
    prompted_candidates,
    scoring_for,
)
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import Item, Purpose, Source
from imfl_pl.judging import can_judge
from imfl_pl.metrics import Prediction
from imfl_pl.prompting import Prompter, Prompting, frozen_model, prompter_of_selector
from imfl_pl.selection import EEQ, Candidates, Picks, Random, Review, Selector
from imfl_pl.selection.base import among, require_fair, without
from imfl_pl.tasks import Task

Ask = list[tuple[Source, Purpose, list[int]]]
Free = dict[Source, np.ndarray]
AUDIT_SHARE = 0.1


class Acquisition(RoundCallback):
    """Writes the next ask of the open round into the ledger.

    Args:
        strategy: The selector. The default is `Review` for classes and tags, and `EEQ` for other tasks.
        warm_start: So many items are labelled by the person and trained on first, out of round 1's quota.
        audit: The share of the human budget that goes to random texts, which the LLM answers too and nothing trains
            on. Unset: 0.1 with the default strategy or `Review`, and otherwise 0. A run with no LLM has no audit.
        warm_start_strategy: The selector of the warm start. The default is `Random`.
    """

    def __init__(
        self,
        strategy: Selector | None = None,
        warm_start: int = 0,
        audit: float | None = None,
        warm_start_strategy: Selector | None = None,
    ) -> None:
        require_at_least("acquisition.warm_start", warm_start, 0)
        if not 0 <= (audit or 0) <= 0.5:
            raise InputError(
                f"`acquisition.audit` is {audit}. It is a share of the human budget: set it from 0 to 0.5."
            )
        if warm_start_strategy and (warm_start_strategy.reviews or not warm_start):
            raise InputError(
                f"`acquisition.warm_start_strategy` is {type(warm_start_strategy).__name__}, with a warm start of "
                f"{warm_start}. Set `acquisition.warm_start` to 1 or more, and name any selector but Review."
            )
        for selector in (strategy, warm_start_strategy):
            if selector and not selector.picks_a_batch:
                raise InputError(
                    f"`acquisition` names {type(selector).__name__}, which builds one prompt and picks no batch. Run "
                    "it with `imfl select`, and give that run's folder as `data.initial_labels`."
                )
        self.strategy = strategy or Review()
        self.warm_start = warm_start
        self.warm_start_strategy = warm_start_strategy or Random()
        self._prompters: dict[int, Prompter] = {}  # by a selector's id
        self.audit = audit
        self.audit_share = 0.0
        self._default = None if strategy else self.strategy

    def check(self, data: ActiveDataModule) -> None:
        """Settle what was left to the defaults, and refuse a strategy that does not suit the task."""
        is_default = self.strategy is self._default
        if is_default:
            self.strategy = self._default = Review() if can_judge(data.task) and not data.began_with_eeq else EEQ()
        name, task = type(self.strategy).__name__, type(data.task).__name__
        if self.strategy.reviews and not can_judge(data.task):
            raise InputError(
                f"`acquisition.strategy` is {name}, which needs labels that mean the same for every text, and {task} "
                "has none. Leave it unset."
            )
        require_suited(self.strategy, data.task, "acquisition.strategy")
        require_suited(self.warm_start_strategy, data.task, "acquisition.warm_start_strategy")
        audits = self.strategy.reviews or (is_default and not data.began_with_eeq)
        self.audit_share = AUDIT_SHARE * audits if self.audit is None else self.audit
        data.serve(reviews=self.strategy.reviews)

    def find_models(
        self, data: ActiveDataModule, student: LightningModule, llm: Annotator | None, max_usd: float | None
    ) -> None:
        """Give a frozen model to each selector that names one, or that needs more than a student's scores."""
        self._prompters = {
            id(selector): prompter_of_selector(selector, frozen_model(student, llm), data, max_usd)
            for selector in (self.strategy, self.warm_start_strategy)
            if selector.own_model or selector.needs in ("perplexity", "answers")
        }

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = active_data(trainer)
        ledger, pool = data.ledger, data.dataset.pool
        if (number := open_round(ledger)) is None or any(data.open_questions(source) for source in ("human", "llm")):
            return

        def predict(items: Sequence[Item]) -> list[Prediction]:
            return predict_after_fit(trainer, pl_module, items)

        ask = 1 + max((question.ask for question in ledger.questions() if question.round == number), default=0)
        has_own_view = bool(ledger.fits()) and not getattr(pl_module, "reads_embeddings", False)
        picks = self._choose(data, number, predict, has_own_view, np.random.default_rng([data.seed, number, ask]))
        with ledger.transaction():
            for source, purpose, indices in picks:
                ledger.ask(pool.take(indices), source, number, ask, purpose)

    def _choose(
        self, data: ActiveDataModule, number: int, predict: Predict, has_own_view: bool, rng: np.random.Generator
    ) -> Ask:
        ledger, left, free = data.ledger, quota_left(data.ledger), data.askable()
        purposes = [answer.question.purpose for answer in ledger.answers() if answer.label is not None]
        held = _draw_unlabelled(data, ledger.get("budget")["holdout"] - purposes.count("holdout"), left, free, rng)
        warm = min(self.warm_start - purposes.count("warm_start"), left["human"], len(free["human"]))
        if warm > 0 and number == 1 and "train" not in purposes:
            picks = self._select(self.warm_start_strategy, data, predict, free, {"human": warm, "llm": 0}, rng)
            return [("human", "holdout", held), ("human", "warm_start", picks.human)]
        audit = self._audit(data, number, left, free, rng)
        if self.strategy.reviews:
            consulted = predict if has_own_view and getattr(self.strategy, "second_opinion", False) else None
            picks = self._review(judged_candidates(data, free, left, consulted), free, left, rng)
        else:
            picks = self._select(self.strategy, data, predict, free, left, rng)
        return [("human", "holdout", held), *audit, ("human", "train", picks.human), ("llm", "train", picks.llm)]

    def _audit(self, data: ActiveDataModule, number: int, left: Quota, free: Free, rng: np.random.Generator) -> Ask:
        """It is drawn in one round, before the doubtful texts are picked out of the pool."""
        ledger, positions = data.ledger, data.dataset.pool.positions
        asked = [question for question in ledger.questions() if question.purpose == "audit"]
        answers = [answer for answer in ledger.answers() if answer.question.purpose == "audit"]
        done = [a.question.item.id for a in answers if a.question.source == "human" and a.label is not None]
        wanted = min(
            round(self.audit_share * ledger.get("budget")["human"]), ledger.get("quotas")[number - 1]["human"] // 2
        )
        is_due = asked[0].round == number if asked else left["llm"] > 0
        drawn = _draw_unlabelled(data, (wanted - len(done)) * is_due, left, free, rng)
        by_llm = {answer.question.item.id for answer in answers if answer.question.source == "llm"}
        for_llm = [*(positions[key] for key in done if key in positions and key not in by_llm), *drawn][: left["llm"]]
        left["llm"] -= len(for_llm)
        return [("human", "audit", drawn), ("llm", "audit", for_llm)]

    def _select(
        self,
        selector: Selector,
        data: ActiveDataModule,
        predict: Predict,
        free: Free,
        left: Quota,
        rng: np.random.Generator,
    ) -> Picks:
        human = min(left["human"], len(free["human"]))
        available = free["human"] if human else free["llm"]
        llm = min(left["llm"], len(available) - human)
        if prompter := self._prompters.get(id(selector)):
            few_shot = scoring_for(selector, prompter, data, Prompting())
            candidates = prompted_candidates(data, available, lambda: few_shot, labels_by_index(data))
            picks = selector.select(candidates, human, llm, rng)
            prompter.release()  # before the student trains
        else:
            picks = selector.select(plain_candidates(data, available, predict), human, llm, rng)
        require_fair(selector, picks, human, llm, available)
        # An item that the LLM failed on is back in the pool, but only for the person.
        return Picks(picks.human, among(picks.llm, free["llm"]).tolist())

    def _review(self, candidates: Candidates, free: Free, left: Quota, rng: np.random.Generator) -> Picks:
        human = min(left["human"], len(candidates.available)) if len(free["human"]) else 0
        llm = min(left["llm"], len(among(candidates.available, free["llm"])))
        picks = self.strategy.select(candidates, human, llm, rng)
        require_fair(self.strategy, picks, human, llm, candidates.available)
        return Picks(picks.human, among(picks.llm, free["llm"]).tolist())


def require_suited(selector: Selector, task: Task, key: str) -> None:
    if selector.needs_distributions and not task.labels:
        raise InputError(
            f"`{key}` is {type(selector).__name__}, which compares the probabilities of fixed labels, and "
            f"{type(task).__name__} has none. Use EEQ or LeastConfidence."
        )


def _draw_unlabelled(
    data: ActiveDataModule, count: int, left: Quota, free: Free, rng: np.random.Generator
) -> list[int]:
    """Random texts for the person, which are taken out of `left` and `free`."""
    positions = data.dataset.pool.positions
    unlabelled = without(free["human"], [positions[key] for key in data.ledger.labels() if key in positions])
    drawn = rng.choice(unlabelled, max(0, min(count, left["human"], len(unlabelled))), replace=False).tolist()
    left["human"] -= len(drawn)
    free |= {source: without(indices, drawn) for source, indices in free.items()}
    return drawn
