"""Which of a run's evaluations stands for some rows, and what `--min_precision` can therefore promise of them."""

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from imfl_pl.errors import InputError, listed
from imfl_pl.items import content_id
from imfl_pl.ledger.freshness import changes_since, current_evaluations, in_words, is_clearly_higher
from imfl_pl.ledger.handover import handed_over
from imfl_pl.ledger.results import Evaluated
from imfl_pl.pool.pool import MUCH_REPEATED
from imfl_pl.pool.saved_rows import pool_rows
from imfl_pl.pool.text_limits import MOST_CHECKED
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.stats.intervals import require_share
from imfl_pl.stats.threshold import Ranking, Threshold

if TYPE_CHECKING:
    from imfl_pl.predict.unlike import Reference

_LEAST_COMPARED = 2  # texts, since one alone is never stranger than chance allows
_LEAST_EXCESS = 3  # times its share of the rows that were evaluated
_MOST_NEW = 0.05  # of some rows, up to which they count as the pool's own


@dataclass(frozen=True)
class Promise:
    """The predictions that are kept, and what to tell the user about the others."""

    threshold: Threshold
    remarks: list[str]
    uncovered: frozenset[str] = field(default_factory=frozenset)  # content ids
    covers_the_rows: bool = True

    def keeps(self, text: str, confidence: float) -> bool:
        return self.threshold.keeps(confidence) and not (self.uncovered and content_id(text) in self.uncovered)


class Promises:
    """Those of one student. It asks the ledger each time, since an evaluation may have gone out of date meanwhile."""

    def __init__(self, student: SavedStudent) -> None:
        self._student = student
        self._pool_reference: Reference | None = None

    def about(self, texts: Sequence[str], precision: float, level: float) -> Promise:
        """`texts` are those of the rows that are to be predicted, or of a random sample of them."""
        require_share("--min_precision", precision)
        require_share("--confidence", level)
        evaluations = self._current_evaluations()
        standing = self._that_governs([saved for saved in evaluations if self._stands_for(saved, texts)], texts)
        saved = standing or evaluations[0]
        ranking = Ranking(saved.confidences, saved.right, saved.rows, saved.skipped)
        threshold = ranking.threshold(precision, level, saved.look)
        if standing is None:
            why = (
                "Every prediction is left empty, because these texts are unlike those that the student was evaluated "
                "on. Label a random sample of them, and give it to `imfl evaluate --input`."
            )
            return Promise(replace(threshold, least=None), [why], covers_the_rows=False)
        remarks = [f"Warning, of the evaluation behind --min_precision: {warning}" for warning in saved.warnings]
        if threshold.least is None:
            return Promise(threshold, [*remarks, f"Every prediction is left empty. {threshold.why_not}"])
        repeated = _much_repeated(texts, lambda: self._reference(saved).rows)
        if repeated:
            remarks.append(
                f"The rows of {listed(repeated, 3)} are left empty. Such a text fills far more of the rows here than "
                "of those that were evaluated, so one mistake on it could break the promise."
            )
        return Promise(threshold, remarks, frozenset(map(content_id, repeated)))

    def _current_evaluations(self) -> list[Evaluated]:
        """There is at least one, or else an error that says how to get one."""
        run_dir = self._student.folder.path
        with self._student.folder.reading() as ledger:
            every = ledger.evaluations()
            if not every:
                raise InputError(
                    f"--min_precision needs an evaluation, and {run_dir} has none. Run `imfl evaluate {run_dir}`."
                )
            if self._student.fit.checkpoint != handed_over(ledger).checkpoint:
                raise InputError(
                    f"{run_dir} hands over another student, which an evaluation is of. Leave out --round, or make "
                    "a new Predictor."
                )
            current = current_evaluations(ledger)
            if current:
                return current
            last = every[-1]
            changes = in_words(changes_since(every[-1], ledger))
            source = f" --input {last.basis.file.place(ledger.home)}" if last.basis.file else ""
        raise InputError(
            f"--min_precision needs a current evaluation, and since the last one {changes}. "
            f"Run `imfl evaluate {run_dir}{source}`."
        )

    def _that_governs(self, evaluations: Sequence[Evaluated], texts: Sequence[str]) -> Evaluated | None:
        """Choose among those that stand for the texts. Words do not show how hard a text is, so the worse counts."""
        if len(evaluations) < 2 or not texts:
            return next(iter(evaluations), None)
        of_the_pool = [saved for saved in evaluations if saved.is_of_the_pool]
        if of_the_pool and self._share_outside_the_pool(texts) <= _MOST_NEW:
            return of_the_pool[0]
        return next(one for one in evaluations if not any(is_clearly_higher(one, other) for other in evaluations))

    def _stands_for(self, saved: Evaluated, texts: Sequence[str]) -> bool:
        from imfl_pl.predict.unlike import Likeness  # which loads scikit-learn

        if saved.is_of_leftovers:
            return self._share_outside_the_pool(texts) <= _MOST_NEW
        return len(texts) < _LEAST_COMPARED or not Likeness(self._reference(saved), texts).strange

    def _share_outside_the_pool(self, texts: Sequence[str]) -> float:
        outside = Counter(map(content_id, texts))
        with self._student.folder.reading() as ledger:
            for row in pool_rows(self._student.folder, ledger):
                outside.pop(content_id(row.text), None)
        return outside.total() / max(1, len(texts))

    def _reference(self, saved: Evaluated) -> "Reference":
        """The texts that an evaluation stands for: its file's, or else the pool's."""
        from imfl_pl.predict.unlike import Reference

        if saved.words:
            return Reference.unpacked(saved.words)
        if self._pool_reference is None:
            try:
                self._pool_reference = Reference.of(self._student.pool_texts(MOST_CHECKED))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"--min_precision compares the texts with the pool's, and {error}. To write it again, run "
                    f"`imfl fit --run_dir {self._student.folder.path}`."
                ) from None
        return self._pool_reference


def _much_repeated(texts: Sequence[str], evaluated_rows: Callable[[], Counter[str]]) -> list[str]:
    """The promise is a rate over many texts, which one text with many rows can outweigh."""
    counts = Counter(texts)
    least = MUCH_REPEATED * statistics.median(counts.values() or [1])
    repeated = [text for text, count in counts.most_common() if count >= least]
    evaluated = evaluated_rows() if repeated else Counter()
    return [
        text
        for text in repeated
        if counts[text] / len(texts) > _LEAST_EXCESS * evaluated[content_id(text)] / evaluated.total()
    ]
