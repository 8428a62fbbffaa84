"""The order of a fit's examples."""

from collections.abc import Iterator, Sequence

import numpy as np
from lightning.pytorch import Trainer
from torch.utils.data import DistributedSampler

from imfl_pl.items import Example
from imfl_pl.students.prediction import traits_of

_BATCHES_SORTED_TOGETHER = 16


class InStages(DistributedSampler[int]):
    """Goes through the first stage and then the second, each in a random order.

    A stage may list its texts several times. Each such pass is shuffled by itself, so that a batch holds few repeats.

    Args:
        examples: Those of the first stage, and then those of the second.
        first_stage: How many belong to the first.
        seed: For the order.
        lengths: Of the examples, for a student that pads its batches.
        batch_size: Of all the processes together. With `lengths`, each batch has texts of about one length.
        part: This process's number. The processes take the examples in turns.
        parts: How many processes there are.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        first_stage: int,
        seed: int,
        lengths: Sequence[int] | None = None,
        batch_size: int = 1,
        part: int = 0,
        parts: int = 1,
    ) -> None:
        # Lightning would wrap any other kind of sampler in one that shuffles the stages together.
        super().__init__(examples, parts, part)  # type: ignore[arg-type]
        self.lengths = np.zeros(len(examples)) if lengths is None else np.array(lengths)
        self.passes = np.split(np.arange(len(examples)), _starts_of_passes(examples, first_stage))
        self.rng = np.random.default_rng(seed)
        self.batch_size = batch_size

    def __iter__(self) -> Iterator[int]:
        order: list[int] = []
        for places in self.passes:
            shuffled = self.rng.permutation(places)
            missing = -len(order) % self.batch_size  # from the batch that the last pass left open
            order += shuffled[:missing].tolist()
            order += self._by_length(shuffled[missing:])
        order += [order[-1]] * (self.total_size - len(order))  # every process must take as many steps
        return iter(order[self.rank :: self.num_replicas])

    def _by_length(self, order: np.ndarray) -> list[int]:
        whole, rest = np.split(order, [len(order) // self.batch_size * self.batch_size])
        groups = np.arange(len(whole)) // (_BATCHES_SORTED_TOGETHER * self.batch_size)
        batches = whole[np.lexsort((self.lengths[whole], groups))].reshape(-1, self.batch_size)
        return [*self.rng.permutation(batches).ravel().tolist(), *rest.tolist()]


def share_of_this_process(trainer: Trainer) -> tuple[int, int]:
    """Give its share and the number of shares. Processes that hold parts of one tensor-parallel model have one."""
    mesh = trainer.distributed_sampler_kwargs
    if mesh and not traits_of(trainer.lightning_module).shares_batches:
        return mesh["rank"], mesh["num_replicas"]
    return trainer.global_rank, trainer.world_size


def _starts_of_passes(examples: Sequence[Example], first_stage: int) -> list[int]:
    """List where each new pass starts: with the second stage, and wherever a text comes again."""
    starts = []
    seen: set[str] = set()
    for place, example in enumerate(examples):
        if example.item.id in seen or place == first_stage:
            starts.append(place)
            seen.clear()
        seen.add(example.item.id)
    return starts
