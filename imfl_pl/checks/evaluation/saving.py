"""From marked predictions to a saved evaluation and its page, whether the texts were drawn or came in a file."""

from dataclasses import replace
from typing import Any

from imfl_pl.checks.evaluation import wording
from imfl_pl.checks.evaluation.figures import Evaluation, MarkedSample
from imfl_pl.checks.evaluation.page import OTHER_PAGE, PAGE, PageRequest, write_page
from imfl_pl.checks.evaluation.shown import ShownEvaluation
from imfl_pl.console import say
from imfl_pl.errors import Message, plainly
from imfl_pl.ledger.freshness import standing_evaluation, would_stand
from imfl_pl.ledger.handover import handed_over
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.ledger.results import Evaluated
from imfl_pl.ledger.stamps import Stamp

_MOSTLY = 0.95  # of the smaller of two evaluations' texts, with their labels, which makes them one sample


def count_look(sample: MarkedSample, ledger: Ledger) -> int:
    """Say which look at its sample this is. Each size that the sample has been given is one."""
    own = set(sample.digests)
    sizes = []
    for earlier in ledger.evaluations():
        theirs = set(earlier.marks)
        if theirs and len(own & theirs) >= _MOSTLY * min(len(own), len(theirs)):
            sizes.append(len(earlier.marks))
    size = len(sample.texts)
    return list(dict.fromkeys([*sizes, size])).index(size) + 1


def save(
    evaluation: Evaluation, sample: MarkedSample, ledger: Ledger, page: PageRequest, **kept: Any
) -> ShownEvaluation:
    """Write the page, keep the evaluation in the ledger, and give it ready to show.

    `kept` are the other fields of `Evaluated`.
    """
    evaluation.notes[:0] = wording.first_notes(evaluation, sample.task)
    saved = Evaluated(
        finding=wording.finding(evaluation),
        confidences=sample.confidences,
        right=sample.right.tolist(),
        rows=sample.rows.tolist(),
        marks=sample.digests,
        skipped=sample.skipped,
        look=evaluation.look,
        warnings=evaluation.warnings,
        plain_warnings=list(map(plainly, evaluation.warnings)),
        notes=evaluation.notes,
        by_label=wording.label_rows(evaluation.labels.items()),
        **kept,
    )
    file = page.file
    standing = None if would_stand(saved, ledger) else standing_evaluation(ledger)
    if standing:
        stronger = "The run goes on quoting an evaluation that is stronger than this one."
        say(Message(f"{stronger} {standing.finding}", stronger))
        if ledger.home and file.path.resolve() == ledger.home / PAGE:
            file = OutputFile(file.folder, file.path.with_name(OTHER_PAGE), is_named_by_run=True)
    evaluation.html = str(file.path)
    html = write_page(file, page.with_texts, evaluation, sample, handed_over(ledger))
    ledger.add_result(replace(saved, page=Stamp.of(file.path, ledger.home)))
    return ShownEvaluation(evaluation, html)
