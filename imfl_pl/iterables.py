"""Going through many values a few at a time."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

Value = TypeVar("Value")


def batched(values: Iterable[Value], size: int) -> Iterator[list[Value]]:
    """Cut values into lists of `size`, of which the last may be shorter. Python 3.11 lacks `itertools.batched`."""
    remaining = iter(values)
    while batch := list(itertools.islice(remaining, size)):
        yield batch
