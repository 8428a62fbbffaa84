"""The device that the user chose, for the models that no Trainer places: the encoder and the local LLMs."""

import contextlib
from collections.abc import Iterator

_chosen: str | None = None  # for all threads, since the page embeds in a second one


def chosen() -> str | None:
    return _chosen


def choose(name: str | None) -> None:
    """Choose a device by torch's name for it. None is the best that there is."""
    global _chosen
    _chosen = name


@contextlib.contextmanager
def running_on(name: str | None) -> Iterator[None]:
    """Use a device inside. None leaves the choice as it is, and one that is made inside ends here too."""
    before = _chosen
    choose(name or before)
    try:
        yield
    finally:
        choose(before)
