"""What a run learns from the texts that people skip, so that it stops asking about junk."""

from collections.abc import Sequence

import numpy as np

from imfl_pl.fusion.skips import SkipModel
from imfl_pl.items import Answer, Item
from imfl_pl.pool.pool import draw
from imfl_pl.rounds.run import Run

_MOST_EXAMPLES = 3000
_LOOKED_AT = 3000  # texts of a large pool, as many as a selector samples
LIKELY = 0.5  # the chance of a skip above which a text is taken for junk


class Junk:
    """Until somebody has skipped a text, nothing is taken for junk and nothing is embedded."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._model: SkipModel | None = None
        examples = _examples(run)
        is_skipped = np.array([answer.label is None for answer in examples], bool)
        if is_skipped.any():
            texts = [answer.item.text for answer in examples]
            self._model = SkipModel(texts, run.embedder.embed(texts), is_skipped)

    def chances(self, items: Sequence[Item]) -> np.ndarray:
        """Give each item's chance of being skipped."""
        if self._model is None or not items:
            return np.zeros(len(items))
        texts = [item.text for item in items]
        return self._model.chances(texts, self.run.embedder.embed(texts))

    def left_out_of(self, places: np.ndarray, needed: int, looked_at: int | None = None) -> np.ndarray:
        """Keep the places of the pool that are not likely junk, or else the `needed` ones that are least like it.

        The `places` are in a random order, and only the first are looked at, so that a large pool costs no more.
        """
        if self._model is None:
            return places
        places = places[: max(looked_at or _LOOKED_AT, 2 * needed)]
        chances = self.chances(self.run.pool.take(places)).round(6)
        is_kept = chances <= LIKELY
        is_kept[np.argsort(chances, kind="stable")[:needed]] = True
        return places[is_kept]


def _examples(run: Run) -> list[Answer]:
    """Give one answer for each text: the expert's, or else anybody's label, or else their skip.

    Initial labels were given by other rules. So was a skip under an earlier task, which may now have a label for it.
    """
    ledger = run.ledger
    answers = [answer for answer in ledger.by_people() if answer.question.purpose != "initial"]
    skips = [answer for answer in answers if answer.label is None]
    skips = [skip for skip in skips if not ledger.tasks.changes_since(skip.task_version).outdates_answers]
    if not skips:
        return []
    labelled = [answer for answer in answers if answer.label is not None]
    by_item = {answer.item.id: answer for answer in [*skips, *labelled]} | ledger.truths()
    return [by_item[key] for key in draw(by_item, _MOST_EXAMPLES, run.seed)]
