"""Which of a run's evaluations stands for some rows, and what `--min_precision` can therefore promise of them."""

import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from imfl_pl.errors import InputError, listed
from imfl_pl.items import content_id
from imfl_pl.ledger.freshness import changes_since, current_evaluations, in_words, is_clearly_higher
from imfl_pl.ledger.handover import handed_over
from imfl_pl.ledger.results import Evaluated
from imfl_pl.pool.pool import MUCH_REPEATED
from imfl_pl.pool.saved_rows import pool_rows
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
    uncovered: Collection[str] = ()  # content ids
    covers_the_rows: bool = True

    def keeps(self, text: str, confidence: float) -> bool:
        """Say whether a prediction of this text, with this confidence, is written."""
        return self.threshold.keeps(confidence) and not (self.uncovered and content_id(text) in self.uncovered)


def promise_about(student: SavedStudent, texts: Sequence[str], precision: float, level: float) -> Promise:
    """Work out what can be promised of some rows. `texts` are theirs, or those of a random sample of them."""
    require_share("--min_precision", precision)
    require_share("--confidence", level)
    evaluations = _current_evaluations(student)
    standing = [saved for saved in evaluations if _stands_for(student, saved, texts)]
    saved = _governing(student, standing, texts) if standing else evaluations[0]
    threshold = Ranking(saved.confidences, saved.right, saved.rows, saved.skipped).threshold(
        precision, level, saved.look
    )
    if not standing:
        why = (
            "Every prediction is left empty, because these texts are unlike those that the student was evaluated "
            "on. Label a random sample of them, and give it to `imfl evaluate --input`."
        )
        return Promise(replace(threshold, least=None), [why], covers_the_rows=False)
    remarks = [f"Warning, of the evaluation behind --min_precision: {warning}" for warning in saved.warnings]
    if threshold.least is None:
        return Promise(threshold, [*remarks, f"Every prediction is left empty. {threshold.why_not}"])
    repeated = _much_repeated(student, saved, texts)
    if repeated:
        remarks.append(
            f"The rows of {listed(repeated, 3)} are left empty. Such a text fills far more of the rows here than "
            "of those that were evaluated, so one mistake on it could break the promise."
        )
    return Promise(threshold, remarks, set(map(content_id, repeated)))


def _current_evaluations(student: SavedStudent) -> list[Evaluated]:
    """List the evaluations that still hold. If there is none, it raises an error that says how to get one."""
    run_dir = student.folder.path
    with student.folder.reading() as ledger:
        every = ledger.evaluations()
        if not every:
            raise InputError(
                f"--min_precision needs an evaluation, and {run_dir} has none. Run `imfl evaluate {run_dir}`."
            )
        if student.fit.checkpoint != handed_over(ledger).checkpoint:
            raise InputError(
                f"{run_dir} hands over another student, which an evaluation is of. Leave out --round, or make "
                "a new Predictor."
            )
        current = current_evaluations(ledger)
        if current:
            return current
        last = every[-1]
        source = f" --input {last.basis.file.place(ledger.home)}" if last.basis.file else ""
        raise InputError(
            "--min_precision needs a current evaluation, and since the last one "
            f"{in_words(changes_since(last, ledger))}. Run `imfl evaluate {run_dir}{source}`."
        )


def _governing(student: SavedStudent, evaluations: Sequence[Evaluated], texts: Sequence[str]) -> Evaluated:
    """Choose among those that stand for the texts. Words do not show how hard a text is, so the worse counts."""
    if len(evaluations) == 1 or not texts:
        return evaluations[0]
    for saved in evaluations:
        if saved.is_of_the_pool and _are_the_pools(student, texts):
            return saved
    return next(one for one in evaluations if not any(is_clearly_higher(one, other) for other in evaluations))


def _stands_for(student: SavedStudent, saved: Evaluated, texts: Sequence[str]) -> bool:
    from imfl_pl.predict.unlike import Likeness  # which loads scikit-learn

    if saved.is_of_leftovers:
        return _are_the_pools(student, texts)
    return len(texts) < _LEAST_COMPARED or not Likeness(_reference(student, saved), texts).strange


def _are_the_pools(student: SavedStudent, texts: Sequence[str]) -> bool:
    """Say whether nearly all the texts are in the run's pool."""
    outside = Counter(map(content_id, texts))
    with student.folder.reading() as ledger:
        for row in pool_rows(student.folder, ledger):
            del outside[content_id(row.text)]
    return outside.total() <= _MOST_NEW * len(texts)


def _reference(student: SavedStudent, saved: Evaluated) -> "Reference":
    """Give the texts that an evaluation stands for: its file's, or else the pool's."""
    from imfl_pl.predict.unlike import Reference

    if saved.words:
        return Reference.unpacked(saved.words)
    try:
        return student.pool_reference
    except (OSError, ValueError) as error:
        raise InputError(
            f"--min_precision compares the texts with the pool's, and {error}. To write it again, run "
            f"`imfl fit --run_dir {student.folder.path}`."
        ) from None


def _much_repeated(student: SavedStudent, saved: Evaluated, texts: Sequence[str]) -> list[str]:
    """List the texts with so many rows that they could outweigh the promise, which is a rate over many texts."""
    counts = Counter(texts)
    least = MUCH_REPEATED * statistics.median(counts.values() or [1])
    repeated = [text for text, count in counts.most_common() if count >= least]
    if not repeated:
        return []
    evaluated = _reference(student, saved).rows
    return [
        text
        for text in repeated
        if counts[text] / len(texts) > _LEAST_EXCESS * evaluated[content_id(text)] / evaluated.total()
    ]
