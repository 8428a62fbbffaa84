"""Passes of a frozen model side by side. Cores that share one small batch spend much of their time waiting."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch


def in_streams(forward: Callable[[Any], torch.Tensor], batches: Sequence[Any]) -> list[torch.Tensor]:
    """Run `forward` on each batch. With gradients or autocast, which belong to a thread, the batches take turns."""
    threads = torch.get_num_threads()
    streams = min(threads, len(batches))
    if streams < 2 or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return list(map(forward, batches))
    try:
        with ThreadPoolExecutor(streams, initializer=torch.set_num_threads, initargs=(threads // streams,)) as pool:
            return list(pool.map(torch.no_grad()(forward), batches))
    finally:
        torch.set_num_threads(threads)  # part of that setting is the whole process's
