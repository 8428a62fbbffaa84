"""The labelled texts on which a saved student is validated and tested."""

from typing import Literal, NamedTuple

from imfl_pl.errors import InputError
from imfl_pl.ledger.fits import Fit
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.rounds.labels import labelled_set
from imfl_pl.rounds.run import Run

Stage = Literal["validate", "test"]
_HOW_TO_GET_SOME = {
    "validate": "Set `data.validation_fraction` and train again",
    "test": "Set `data.test` to a labelled file",
}


class HeldTexts(NamedTuple):
    """Some texts that a student was not trained on, and the words for them, as in "8 texts of the audit"."""

    texts: LabelledSet
    words: str


def held_texts(run: Run, fit: Fit | None, stage: Stage) -> HeldTexts:
    """Give the texts for this stage. Where a run keeps none for validation, its audit serves, or else its test set."""
    through = fit.last_answer if fit else None
    tested = "test set" if run.dataset.test.items else "holdout"
    choices = {f"of the {tested}": run.evaluation_set(through)}
    if stage == "validate":
        kept = set(fit.student.validation or ()) if fit and fit in run.ledger.fits() else set()  # a probe learns all
        answers = [answer for answer in run.ledger.trainable() if answer.item.id in kept]
        words = "kept for validation"
        if not all(answer.is_human for answer in answers):
            words += ", with the LLM's labels"
        words += ". The run picked those, so they are no fair sample, and are often harder than the rest"
        audit = run.unseen(run.held_out_set("audit"), through)
        choices = {words: labelled_set(answers), "of the audit": audit} | choices
    for words, texts in choices.items():
        if texts.items:
            count = len(texts.items)
            return HeldTexts(texts, f"{count:,} {'text' if count == 1 else 'texts'} {words}")
    raise InputError(
        f"{run.folder.path} has no labelled text to {stage} on that its student has not learnt. "
        f"{_HOW_TO_GET_SOME[stage]}, or have the expert label random texts with `evaluate`."
    )
