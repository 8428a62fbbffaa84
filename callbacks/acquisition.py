"""Choosing who labels what."""

from collections.abc import Callable

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.budget import Quota, open_round, quota_left
from imfl_pl.callbacks.base import active_data, predict_after_fit
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import Purpose, Source
from imfl_pl.metrics import Prediction
from imfl_pl.selection import EEQ, Candidates, Picks, Random, Selector

Ask = list[tuple[Source, Purpose, list[int]]]


class Acquisition(Callback):
    """Writes the next ask of the open round into the ledger.

    Args:
        strategy: The selector. The default is `EEQ`.
        warm_start: So many random items are labelled by the person and trained on first, out of round 1's quota.
    """

    def __init__(self, strategy: Selector | None = None, warm_start: int = 0) -> None:
        require_at_least("acquisition.warm_start", warm_start, 0)
        self.strategy = strategy or EEQ()
        self.warm_start = warm_start

    def check(self, data: ActiveDataModule) -> None:
        if self.strategy.needs_distributions and not data.task.labels:
            raise InputError(
                f"`acquisition.strategy` is {type(self.strategy).__name__}, which compares the probabilities of fixed "
                f"labels, and {type(data.task).__name__} has none. Use EEQ or LeastConfidence."
            )

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage == "fit":
            active_data(trainer)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = active_data(trainer)
        ledger, pool = data.ledger, data.dataset.pool
        if (number := open_round(ledger)) is None or any(data.open_questions(source) for source in ("human", "llm")):
            return

        def predict(indices: np.ndarray) -> list[Prediction]:
            return predict_after_fit(trainer, pl_module, pool.take(indices))

        ask = 1 + max((question.ask for question in ledger.questions() if question.round == number), default=0)
        picks = self._choose(data, number, predict, np.random.default_rng([data.seed, number, ask]))
        with ledger.transaction():
            for source, purpose, indices in picks:
                ledger.ask(pool.take(indices), source, number, ask, purpose)

    def _choose(
        self,
        data: ActiveDataModule,
        number: int,
        predict: Callable[[np.ndarray], list[Prediction]],
        rng: np.random.Generator,
    ) -> Ask:
        ledger, pool = data.ledger, data.dataset.pool
        left, free = quota_left(ledger), data.askable()
        purposes = [answer.question.purpose for answer in ledger.answers() if answer.label is not None]
        held_count = min(ledger.get("budget")["holdout"] - purposes.count("holdout"), left["human"], len(free["human"]))
        held = rng.choice(free["human"], max(0, held_count), replace=False).tolist()
        left["human"] -= len(held)
        free = {source: np.setdiff1d(indices, held) for source, indices in free.items()}
        labels = {pool.positions[key]: str(a.label) for key, a in ledger.labels().items() if key in pool.positions}

        def candidates(available: np.ndarray) -> Candidates:
            def embeddings(indices: np.ndarray) -> np.ndarray:
                return data.embedder.embed([item.text for item in pool.take(indices)])

            return Candidates(
                available,
                embeddings,
                lambda indices: np.array([one.confidence for one in predict(indices)]),
                labels,
                lambda indices: np.array([one.distributions for one in predict(indices)]),
            )

        warm = min(self.warm_start - purposes.count("warm_start"), left["human"], len(free["human"]))
        if warm > 0 and number == 1 and "train" not in purposes:
            picks = Random().select(candidates(free["human"]), warm, 0, rng)
            return [("human", "holdout", held), ("human", "warm_start", picks.human)]
        picks = self._select(candidates, free, left, rng)
        return [("human", "holdout", held), ("human", "train", picks.human), ("llm", "train", picks.llm)]

    def _select(
        self,
        candidates: Callable[[np.ndarray], Candidates],
        free: dict[Source, np.ndarray],
        left: Quota,
        rng: np.random.Generator,
    ) -> Picks:
        human = min(left["human"], len(free["human"]))
        available = free["human"] if human else free["llm"]
        llm = min(left["llm"], len(available) - human)
        picks = self.strategy.select(candidates(available), human, llm, rng)
        chosen = picks.human + picks.llm
        if (
            len(picks.human) > human
            or len(picks.llm) > llm
            or len(np.intersect1d(chosen, available)) < len(chosen)
            or (human + llm and not chosen)
        ):
            raise ValueError(f"{type(self.strategy).__name__} must pick distinct available items, within the quotas.")
        # An item that the LLM failed on is back in the pool, but only for the person.
        return Picks(picks.human, [index for index in picks.llm if index in free["llm"]])
