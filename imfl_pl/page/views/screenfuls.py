"""What the views share that show many texts at once."""

from collections.abc import Sequence
from itertools import accumulate

from imfl_pl.errors import InputError
from imfl_pl.items import Item
from imfl_pl.page.handlers import Fields, field
from imfl_pl.page.site import Site
from imfl_pl.project.config import Config

SCREENFUL = 20  # texts
_MOST_CHARACTERS = 5000  # of a screenful, since each text is shown whole
_FEWEST = 3  # texts, however long


def screenful_of(items: Sequence[Item]) -> Sequence[Item]:
    """Give as many of the first items as a person can read through at once."""
    totals = accumulate(len(item.text) for item in items[:SCREENFUL])
    return items[: max(_FEWEST, sum(total <= _MOST_CHARACTERS for total in totals))]


def ids_in(fields: Fields) -> list[str]:
    """Give the ids of a screenful's texts, as a request names them."""
    ids = field(fields, "ids", list)
    if len(ids) > SCREENFUL or not all(isinstance(key, str) for key in ids):
        raise InputError(f"A request may name up to {SCREENFUL} texts. Reload the page.")
    return list(dict.fromkeys(ids))


def what_is_read(site: Site) -> tuple[Config, object]:
    """Give an errand the settings, and a value that changes whenever it must read the run's files anew."""
    with site.lock:
        state = site.ledger.state
        return site.config.current(), repr((state.task, state.scope, state.recipes))
