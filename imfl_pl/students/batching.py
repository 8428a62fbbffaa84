"""The order of a fit's examples, for a student that pads each batch."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch.utils.data import Sampler

_BATCHES_SORTED_TOGETHER = 10


class AlikeInLength(Sampler[int]):
    """A random order, but each run of `batch_size` texts has about one length."""

    def __init__(self, texts: Sequence[str], batch_size: int, seed: int) -> None:
        self.lengths, self.batch_size = np.array([len(text) for text in texts]), batch_size
        self.rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        order = self.rng.permutation(len(self))
        whole, rest = np.split(order, [len(order) // self.batch_size * self.batch_size])
        groups = np.arange(len(whole)) // (_BATCHES_SORTED_TOGETHER * self.batch_size)
        batches = whole[np.lexsort((self.lengths[whole], groups))].reshape(-1, self.batch_size)
        return iter([*self.rng.permutation(batches).ravel().tolist(), *rest.tolist()])
