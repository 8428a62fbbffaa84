"""Drawing the holdout and the audit, whose figures stand for new texts."""

from dataclasses import dataclass, field, replace

import numpy as np

from imfl_pl.budget import Quota
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.items import HELD_OUT, Answer, Purpose, Source
from imfl_pl.selection.base import without

Free = dict[Source, np.ndarray]


@dataclass(frozen=True)
class Batch:
    """Some of an ask's questions, by their places in the pool."""

    source: Source
    purpose: Purpose
    indices: list[int]
    chance: float | None = None  # that each had of being drawn, if they are random
    answered: list[Answer] = field(default_factory=list)  # drawn too, but the person has labelled them already

    def record(self, data: ActiveDataModule, number: int, ask: int) -> None:
        ledger = data.ledger
        if self.purpose in HELD_OUT and self.chance and not ledger.get(f"scope/{self.purpose}"):
            ledger.set(f"scope/{self.purpose}", ledger.get("scope"))
        ledger.ask(data.dataset.pool.take(self.indices), self.source, number, ask, self.purpose, self.chance)
        for answer in self.answered:
            question = replace(answer.question, round=number, purpose=self.purpose, chance=self.chance, shown=None)
            ledger.add_unasked(replace(answer, question=question, via=""))


def draw_check(
    data: ActiveDataModule,
    purpose: Purpose,
    count: int,
    left: Quota,
    free: Free,
    rng: np.random.Generator,
    *taken: Batch,
) -> Batch:
    """Random texts for the person, which are taken out of `left` and `free`.

    They come from the whole pool, since picking leaves the easy texts behind. One that has a label already is held out
    from then on, and the student is trained afresh without it. The audit leaves the user's initial labels alone.
    """
    if count <= 0 or not left["human"]:
        return Batch("human", purpose, [])
    pool, answers = data.dataset.pool, [a for a in data.ledger.answers() if a.question.source == "human"]
    labels = {key: answer for key, answer in data.ledger.labels().items() if answer.question.source == "human"}
    spared = (*HELD_OUT, "initial") if purpose == "audit" else HELD_OUT
    barred = {a.question.item.id for a in answers if a.question.purpose in spared or a.question.item.id not in labels}
    barred |= {answer.question.item.id for batch in taken for answer in batch.answered}
    places = [pool.positions[key] for key in barred if key in pool.positions]
    population = without(pool.shuffled(data.seed), [*places, *(index for batch in taken for index in batch.indices)])
    drawn = rng.choice(population, min(count, len(population)), replace=False)
    is_new = np.array([pool.ids[index] not in labels for index in drawn], bool)
    affordable = is_new.cumsum() <= left["human"]
    new, known = drawn[affordable & is_new].tolist(), drawn[affordable & ~is_new]
    left["human"] -= len(new)
    free |= {source: without(indices, new) for source, indices in free.items()}
    chance = affordable.sum() / len(population) if len(population) else None
    return Batch("human", purpose, new, chance, [labels[pool.ids[index]] for index in known])
