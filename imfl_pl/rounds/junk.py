"""What a run learns from the texts that people skip, so that it stops asking about junk."""

from collections.abc import Sequence

import numpy as np

from imfl_pl.fusion.skips import SkipModel
from imfl_pl.items import Answer, Item, by_item
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.labels import texts_of
from imfl_pl.rounds.run import Run
from imfl_pl.sequences import take

_MOST_EXAMPLES = 3000
_LOOKED_AT = 3000  # texts of a large pool, as many as a selector samples
LIKELY = 0.5  # the chance of a skip above which a text is taken for junk


class Junk:
    """This predicts which texts people would skip. Until somebody has skipped one, it embeds nothing."""

    _model: SkipModel | None = None

    def __init__(self, run: Run) -> None:
        self.run = run
        examples = _examples(run)
        is_skipped = [not answer.label for answer in examples]
        if any(is_skipped):
            texts = [answer.item.text for answer in examples]
            self._model = SkipModel(texts, run.embedder.embed(texts), np.array(is_skipped))

    def chances(self, items: Sequence[Item]) -> np.ndarray:
        """Give each item's chance of being skipped."""
        if not (self._model and items):
            return np.zeros(len(items))
        return self._model.chances(texts_of(items), self.run.embed(items))

    def left_out_of(self, places: np.ndarray, needed: int, looked_at: int | None = None) -> np.ndarray:
        """Keep the places of the pool that are not likely junk, or else the `needed` ones that are least like it.

        The `places` are in a random order, and only the first are looked at, so that a large pool costs no more.
        """
        if not self._model:
            return places
        places = places[: max(looked_at or _LOOKED_AT, 2 * needed)]
        chances = self.chances(self.run.pool.take(places)).round(6)
        is_kept = chances <= LIKELY
        is_kept[np.argsort(chances, kind="stable")[:needed]] = True
        return places[is_kept]


def _examples(run: Run) -> list[Answer]:
    """Give one answer for each text: the expert's, or else anybody's label, or else their skip.

    Initial labels were given by other rules. So was a skip under an earlier task, which may now have a label for it.
    A split makes room for no further text, so the skips outlast it.
    """
    ledger = run.ledger
    skips = []
    labelled = []
    for answer in ledger.with_split().by_people():
        if answer.purpose == "initial":
            continue
        changes = ledger.tasks.changes_since(answer.task_version)
        if answer.label:
            labelled.append(answer)
        elif not (changes.added_alone or changes.has_new_guidelines):
            skips.append(answer)
    if not skips:
        return []
    answers = by_item(skips + labelled) | ledger.truths()
    return take(answers, draw(answers, _MOST_EXAMPLES, run.seed))
