"""The data loaders of some examples: their order, their batches, and each process's share."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler

from imfl_pl.items import Example, item_ids
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.fit_plan import FitPlan
from imfl_pl.sequences import grouped
from imfl_pl.students.batching import InStages, share_of_this_process
from imfl_pl.students.prediction import traits_of
from imfl_pl.students.task_module import TaskModule

_MOST_AT_ONCE = 512  # texts that are measured or predicted. A probe would take them all


@dataclass(frozen=True)
class Loaders:
    """This makes loaders that suit a Trainer's module. Without a Trainer, they are for one process."""

    trainer: Any
    batch_size: int | None  # of one process, if the user has set it
    collate: Callable[[list[Example]], Any]

    def to_train(self, plan: FitPlan) -> DataLoader[Example]:
        """Serve a plan's two stages, each in a random order."""
        trainer = self.trainer
        examples = plan.training
        seed = plan.own_seed
        traits = traits_of(self._module)
        part, parts = share_of_this_process(trainer) if trainer else (0, 1)
        sharing = parts if traits.shares_batches else 1
        size = self.batch_size or -(-self._modules_size // sharing)
        shuffle = bool(examples)
        sampler: Any = None
        lengths = traits.padded_lengths([example.text for example in examples]) if shuffle else None
        if shuffle and (plan.first_stage or lengths):
            sampler = InStages(examples, plan.first_stage, seed, lengths, size * parts, part, parts)
        elif sharing > 1:  # Lightning's own would follow the mesh, which by default gives a node's processes one share
            if parts <= len(item_ids(examples)) < len(examples):
                examples = _share_with_its_repeats(examples, parts, part, seed)
                parts = 1  # since they are this process's alone
                part = 0
            sampler = DistributedSampler(examples, parts, part, shuffle, seed)  # type: ignore[arg-type]
        loader = self._loader(examples, size, sampler, shuffle and sampler is None, seed)
        if trainer and isinstance(trainer.val_check_interval, int):  # Lightning refuses one over an epoch's batches
            trainer.val_check_interval = min(trainer.val_check_interval, max(1, len(loader) // trainer.world_size))
        return loader

    def to_measure(self, examples: list[Example]) -> DataLoader[Example]:
        """Serve examples in their order. Lightning shares them among its processes, unless a sampler says how."""
        size = self.batch_size or min(_MOST_AT_ONCE, self._modules_size)
        sampler: Any = None
        if isinstance(self._module, TaskModule) and not self.trainer.predicting:
            # Each process takes them all, since a metric such as F1 is not the mean of the shares' own.
            sampler = DistributedSampler(examples, 1, 0, shuffle=False)  # type: ignore[arg-type]
        return self._loader(examples, size, sampler, shuffle=False, seed=0)

    @property
    def _module(self) -> object:
        return self.trainer and self.trainer.lightning_module

    @property
    def _modules_size(self) -> int:
        return getattr(self._module, "batch_size", 16)  # Lightning's name for it

    def _loader(self, examples: Any, size: int, sampler: Any, shuffle: bool, seed: int) -> DataLoader[Example]:
        generator = torch.Generator().manual_seed(seed)  # or it would draw on the fit's random numbers
        return DataLoader(
            examples, batch_size=size, shuffle=shuffle, sampler=sampler, collate_fn=self.collate, generator=generator
        )


def _share_with_its_repeats(examples: Sequence[Example], parts: int, part: int, seed: int) -> list[Example]:
    """Give one process's share, padded like the others. It has all of a text's repeats, so no two work on one text."""
    copies = grouped(examples, lambda example: example.item.id)
    shares: list[list[Example]] = [[] for _ in range(parts)]
    for key in sorted(draw(copies, len(copies), seed), key=lambda key: -len(copies[key])):
        min(shares, key=len).extend(copies[key])
    return list(itertools.islice(itertools.cycle(shares[part]), max(map(len, shares))))
