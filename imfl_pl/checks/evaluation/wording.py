"""An evaluation in words: its summary, and what to do next."""

import functools
import math
import textwrap
from collections.abc import Iterable, Iterator

from imfl_pl.checks.evaluation.figures import Evaluation, LabelFigures, Offer
from imfl_pl.errors import Message, joined, listed, shown
from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.intervals import level_of_look
from imfl_pl.stats.threshold import percent
from imfl_pl.tasks import Task

FEW_TEXTS = 10  # of a label, below which its figures say little
MOST_LABELS = 12  # that are shown at once
_MOST_CONFUSIONS = 5
_MOST_MISTAKES = 3
_MOST_CHARACTERS = 98  # of a mistake's text, so that it fits on a line
_wrapped = functools.partial(textwrap.wrap, width=110, break_on_hyphens=False, break_long_words=False)


def summary(evaluation: Evaluation) -> str:
    """Word the whole evaluation for a terminal."""
    return "\n".join(_summary_lines(evaluation))


def _summary_lines(evaluation: Evaluation) -> Iterator[str]:
    yield finding(evaluation)
    for warning in evaluation.warnings:
        yield f"Warning: {warning}"
    yield from evaluation.notes
    if evaluation.token_f1:
        yield f"Its answers share {evaluation.token_f1} of their words with the true ones (token F1)."
    choice = evaluation.choice
    if choice:
        yield f"\nRight, on the same {choice.items:,} texts:"
        for line in _aligned([[name, str(share)] for name, share in choice.figures.items()]):
            yield f"  {line}"
        yield from _wrapped(choice.verdict)
    count = len(evaluation.labels)
    if count:
        title = f"the {MOST_LABELS} weakest of {count} labels" if count > MOST_LABELS else "label"
        yield ""
        yield from _aligned([[title, "precision", "recall", "texts"], *label_rows(in_order(evaluation)[:MOST_LABELS])])
    if evaluation.confusions:
        yield "\nThe commonest confusions:"
    for confusion in evaluation.confusions[:_MOST_CONFUSIONS]:
        yield f"  {confusion.count:>4}  said {confusion.prediction} for {confusion.label}"
    if evaluation.mistakes:
        yield f"\nThe surest of its {len(evaluation.mistakes):,} mistakes:"
    for one in evaluation.mistakes[:_MOST_MISTAKES]:
        yield f"  said {shown(one.prediction)} for {shown(one.label)}, at {one.confidence:.2f} ({one.id})"
        yield f"      {shown(' '.join(one.text.split()), _MOST_CHARACTERS)}"
    yield "\nWith `imfl predict --min_precision`:"
    for offer in evaluation.thresholds:
        yield f"  {offer.min_precision:<5} {_what_it_keeps(offer)}"
    yield "\nWhat to do next:"
    for step in evaluation.advice:
        yield from _wrapped(step, initial_indent="- ", subsequent_indent="  ")


def finding(evaluation: Evaluation) -> str:
    """Word the accuracy, as the run quotes it from then on."""
    accuracy = evaluation.accuracy
    return (
        f"The student is right on {accuracy.figure} of {evaluation.source}. "
        f"With {percent(evaluation.confidence)} confidence, it is right on {accuracy.range} of {evaluation.stands_for}."
    )


def first_notes(evaluation: Evaluation, task: Task) -> Iterator[str]:
    """Say what counts as right, and that the figures allow for earlier looks."""
    if task.has_tags:
        yield "A text counts as right only if every tag is."
    elif task.takes_text and evaluation.token_f1:
        yield "An answer counts as right only if it has the same words, so a good one in other words is a mistake."
    elif task.takes_text:
        yield "An answer counts as right if its final answer is."
    if evaluation.look > 1:
        yield (
            f"These texts have now been evaluated at {evaluation.look} sizes. The intervals and thresholds allow for "
            "that, so that they hold however often you look."
        )


def why_nothing(offer: Offer) -> str:
    """Say why an offer keeps no prediction."""
    if offer.items_needed:
        return f"an evaluation of about {offer.items_needed:,} texts may show it"
    return "even the surest predictions did not reach it"


def in_order(evaluation: Evaluation) -> list[tuple[str, LabelFigures]]:
    """List the labels in the task's order, or if there are too many to show, the weakest first.

    That goes by the upper ends of the intervals, so that a label is not called weak for having few texts.
    """
    labels = list(evaluation.labels.items())
    if len(labels) > MOST_LABELS:
        labels.sort(key=lambda pair: (min(pair[1].recall.high, pair[1].precision.high), -pair[1].support))
    return labels


def label_rows(labels: Iterable[tuple[str, LabelFigures]]) -> list[list[str]]:
    """Word each label's name, precision, recall and count of texts."""
    return [[name, str(one.precision), str(one.recall), f"{one.support:,}"] for name, one in labels]


def advice(evaluation: Evaluation, run_dir: str, most_items: int | None) -> Iterator[str]:
    """Say what to do next. `most_items` is how many texts the pool could give, or None for a labelled file."""
    if evaluation.offers:
        best = evaluation.offers[-1]
        level = "" if evaluation.confidence == 0.9 else f" --confidence {evaluation.confidence}"
        rest = ", and leaves the others for a person" if best.threshold else ""
        command = f"imfl predict {run_dir} --min_precision {best.min_precision}{level}"
        yield Message(f"To use it, `{command}` {_what_it_keeps(best)}{rest}.", _how_to_keep(best, evaluation))
    yield _about_more_labels(evaluation, run_dir, most_items)
    few = {label: one.support for label, one in evaluation.labels.items() if one.support < FEW_TEXTS}
    if few:
        which = listed(few) if len(few) <= 4 else f"{len(few)} of the labels"
        fewest = min(few.values())
        needed = math.ceil(FEW_TEXTS * evaluation.items / max(1, fewest))
        yield (
            f"The figures for {which} say little, since each rests on fewer than {FEW_TEXTS} texts. For that many of "
            f"every label, it takes about {needed:,} texts in all{'' if fewest else ', or more'}."
        )
    if evaluation.mistakes:
        step = Message(
            f"To improve it, raise `--budget.human` in `imfl fit --run_dir {run_dir}`, and evaluate again on the same "
            "labels.",
            "To improve it, label more texts. The next evaluation uses these labels again.",
        )
        first = next(iter(evaluation.confusions), None)
        if first and first.count > 2:
            step = joined([step, f"Most often it says {shown(first.prediction)} for {shown(first.label)}."])
        yield step
    if most_items is not None and evaluation.labels:
        yield Message(
            f"To have every row of the pool labelled at a guaranteed accuracy, run `imfl certify {run_dir}`.",
            "To have every row of your file labelled at a guaranteed accuracy, certify it.",
        )


def _how_to_keep(offer: Offer, evaluation: Evaluation) -> str:
    """Say how someone with only the file of predictions gets what an offer promises."""
    promise = f"With {percent(evaluation.confidence)} confidence, at least {percent(offer.min_precision)} of them"
    if not offer.threshold:
        return f"You can use all its predictions. {promise} are right."
    return (
        f"Use the predictions whose confidence is {offer.threshold} or more, and have a person check the others. That "
        f"keeps {offer.coverage} of the texts. {promise} are right."
    )


def _what_it_keeps(offer: Offer) -> str:
    if offer.threshold is None:
        return "keeps nothing: " + why_nothing(offer)
    return f"keeps {offer.coverage} of the texts" if offer.threshold else "keeps every text"


def _about_more_labels(evaluation: Evaluation, run_dir: str, most_items: int | None) -> str:
    """Say how far twice and four times the texts would narrow the accuracy's interval."""
    items = evaluation.items
    accuracy = evaluation.accuracy
    level = level_of_look(evaluation.confidence, evaluation.look + 1)
    gains = {}  # by the size of the sample
    for size in (2 * items, 4 * items):
        size = min(size, most_items or size)
        width = Estimate.of(accuracy.value * size, size, level).points
        if size > items and width < accuracy.points:
            gains[size] = width
    now = f"The accuracy's interval is {accuracy.points:.1f} points wide."
    if not gains:
        return Message(
            f"{now} The pool has too few texts left, so only a larger pool or a labelled file would narrow it.",
            f"{now} Your file has too few texts left to narrow it.",
        )
    least = min(gains)
    most = max(gains)
    gain = f"{least - items:,} more labels would narrow it to about {gains[least]:.1f}"
    if most > least:
        gain += f", and {most - items:,} more to about {gains[most]:.1f}"
    how = f"`imfl evaluate {run_dir} --items {most}` asks for them" if most_items else "add them to the file"
    plain_how = f"evaluate again, on {most:,} random texts" if most_items else how
    return Message(f"{now} {gain}: {how}.", f"{now} {gain}: {plain_how}.")


def _aligned(rows: list[list[str]]) -> list[str]:
    """Lay out a table, with each column as wide as its widest cell."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
