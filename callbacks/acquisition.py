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
from imfl_pl.callbacks.random_checks import Batch, Free, draw_check
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import Item, Purpose, Source
from imfl_pl.judging import can_judge
from imfl_pl.metrics import Prediction
from imfl_pl.pool import draw
from imfl_pl.prompting import Prompter, Prompting, frozen_model, prompter_of_selector
from imfl_pl.selection import EEQ, Candidates, Picks, Random, Review, Selector
from imfl_pl.selection.base import among, require_fair
from imfl_pl.tasks import Task

AUDIT_SHARE = 0.1
_TEXTS_FOR_A_NEW_LLM = 40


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
        ledger = data.ledger
        if (number := open_round(ledger)) is None or any(data.open_questions(source) for source in ("human", "llm")):
            return

        def predict(items: Sequence[Item]) -> list[Prediction]:
            return predict_after_fit(trainer, pl_module, items)

        ask = 1 + max((question.ask for question in ledger.questions() if question.round == number), default=0)
        has_own_view = bool(ledger.fits()) and not getattr(pl_module, "reads_embeddings", False)
        picks = self._choose(data, number, predict, has_own_view, np.random.default_rng([data.seed, number, ask]))
        with ledger.transaction():
            for batch in picks:
                batch.record(data, number, ask)

    def _choose(
        self, data: ActiveDataModule, number: int, predict: Predict, has_own_view: bool, rng: np.random.Generator
    ) -> list[Batch]:
        ledger, left, free = data.ledger, quota_left(data.ledger), data.askable()
        purposes = [answer.question.purpose for answer in ledger.answers() if answer.label is not None]
        held = draw_check(data, "holdout", ledger.get("budget")["holdout"] - purposes.count("holdout"), left, free, rng)

        def batch(source: Source, purpose: Purpose, indices: list[int], selector: Selector) -> Batch:
            return Batch(
                source, purpose, indices, len(indices) / len(free[source]) if selector.is_random and indices else None
            )

        warm = min(self.warm_start - purposes.count("warm_start"), left["human"], len(free["human"]))
        if warm > 0 and number == 1 and "train" not in purposes:
            picks = self._select(self.warm_start_strategy, data, predict, free, {"human": warm, "llm": 0}, rng)
            return [held, batch("human", "warm_start", picks.human, self.warm_start_strategy)]
        checks = [held, *self._audit(data, number, left, free, rng, held)]
        if self.strategy.reviews:
            checks.append(_try_out_llm(data, left, checks))
            if _llm_goes_first(data, number, left, free):
                left["human"] = 0
            consulted = predict if has_own_view and getattr(self.strategy, "second_opinion", False) else None
            picks = self._review(judged_candidates(data, free, left, consulted), free, left, rng)
        else:
            picks = self._select(self.strategy, data, predict, free, left, rng)
        return [
            *checks,
            batch("human", "train", picks.human, self.strategy),
            batch("llm", "train", picks.llm, self.strategy),
        ]

    def _audit(
        self, data: ActiveDataModule, number: int, left: Quota, free: Free, rng: np.random.Generator, held: Batch
    ) -> list[Batch]:
        """It is drawn in one round. Each LLM that the run has answers it."""
        ledger, pool = data.ledger, data.dataset.pool
        asked = [question for question in ledger.questions() if question.purpose == "audit"]
        done = [item.id for item in data.held_out_set("audit").items]
        wanted = min(
            round(self.audit_share * ledger.get("budget")["human"]), ledger.get("quotas")[number - 1]["human"] // 2
        )
        is_due = asked[0].round == number if asked else left["llm"] > 0
        drawn = draw_check(data, "audit", (wanted - len(done)) * is_due, left, free, rng, held)
        ids = [*done, *(answer.question.item.id for answer in drawn.answered), *(pool.ids[i] for i in drawn.indices)]
        answered = _answered_by_llm(data)
        for_llm = [pool.positions[key] for key in ids if key in pool.positions and key not in answered][: left["llm"]]
        left["llm"] -= len(for_llm)
        return [drawn, Batch("llm", "audit", for_llm, asked[0].chance if asked else drawn.chance)]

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


def _answered_by_llm(data: ActiveDataModule) -> set[str]:
    name = data.ledger.llm_name()
    return {a.question.item.id for a in data.ledger.answers() if a.question.source == "llm" and a.author == name}


def _llm_goes_first(data: ActiveDataModule, number: int, left: Quota, free: Free) -> bool:
    """Where a label is rare it does so in the last round, or the person would never see what it finds there."""
    ledger = data.ledger
    if not (left["human"] and left["llm"] and len(free["llm"]) and 1 < number == len(ledger.get("quotas"))):
        return False
    judge = data.hearing().judge
    return bool(len(judge.sample) and judge.rare) and all(q.round < number or not q.ask for q in ledger.questions())


def _try_out_llm(data: ActiveDataModule, left: Quota, checks: Sequence[Batch]) -> Batch:
    """An LLM that joins after round 1 answers some of the person's texts, which shows how far it can be trusted."""
    if not data.ledger.closed_rounds() or _answered_by_llm(data):
        return Batch("llm", "train", [])
    positions, drawn = data.dataset.pool.positions, {a.question.item.id for one in checks for a in one.answered}
    theirs = [a.question for a in data.trainable_labels() if a.question.source == "human" and a.question.ask]
    ids = [question.item.id for question in theirs if question.item.id in positions and question.item.id not in drawn]
    chosen = draw(ids, min(_TEXTS_FOR_A_NEW_LLM, left["llm"] // 2), data.seed)
    left["llm"] -= len(chosen)
    return Batch("llm", "train", [positions[key] for key in chosen])
