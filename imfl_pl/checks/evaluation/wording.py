"""An evaluation in words: its summary, and what to do next."""

import math
import textwrap
from collections.abc import Iterator

from imfl_pl.checks.evaluation.figures import Evaluation, LabelFigures, Offer, level_of_look
from imfl_pl.errors import listed, shown
from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.threshold import percent
from imfl_pl.tasks import Task

FEW_TEXTS = 10  # of a label, below which its figures say little
_MOST_LABELS = 12
_MOST_CONFUSIONS = 5
_MOST_MISTAKES = 3
_WIDTH = 110


def finding(evaluation: Evaluation) -> str:
    level = percent(evaluation.confidence)
    accuracy = evaluation.accuracy
    return (
        f"The student is right on {accuracy.figure} of {evaluation.source}. "
        f"With {level} confidence, it is right on {accuracy.range} of {evaluation.stands_for}."
    )


def what_is_right(task: Task) -> list[str]:
    if task.has_tags:
        return ["A text counts as right only if every tag is."]
    if not task.takes_text:
        return []
    if task.credit_name == "token_f1":
        return ["An answer counts as right only if it has the same words, so a good one in other words is a mistake."]
    return ["An answer counts as right if its final answer is."]


def about_looks(evaluation: Evaluation) -> list[str]:
    if evaluation.look == 1:
        return []
    return [
        f"These texts have now been evaluated at {evaluation.look} sizes. The intervals and thresholds allow for "
        "that, so that they hold however often you look."
    ]


def summary(evaluation: Evaluation) -> str:
    lines = [finding(evaluation), *(f"Warning: {warning}" for warning in evaluation.warnings), *evaluation.notes]
    if evaluation.token_f1:
        lines.append(f"Its answers share {evaluation.token_f1} of their words with the true ones (token F1).")
    lines += _choice_lines(evaluation)
    lines += _label_lines(evaluation)
    if evaluation.confusions:
        lines += ["", "The commonest confusions:"]
        lines += [
            f"  {c.count:>4}  said {c.prediction} for {c.label}" for c in evaluation.confusions[:_MOST_CONFUSIONS]
        ]
    if evaluation.mistakes:
        lines += ["", f"The surest of its {len(evaluation.mistakes):,} mistakes:"]
    for one in evaluation.mistakes[:_MOST_MISTAKES]:
        lines.append(f"  said {shown(one.prediction)} for {shown(one.label)}, at {one.confidence:.2f} ({one.id})")
        lines.append(f"      {shown(' '.join(one.text.split()), _WIDTH - 12)}")
    lines += ["", "With `imfl predict --min_precision`:"]
    lines += [f"  {offer.min_precision:<5} {offer_text(offer)}" for offer in evaluation.thresholds]
    lines += ["", "What to do next:"]
    for step in evaluation.advice:
        lines += textwrap.wrap(step, _WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False,
                               break_long_words=False)  # fmt: skip
    return "\n".join(lines)


def offer_text(offer: Offer) -> str:
    if offer.threshold is None:
        return "keeps nothing: " + why_nothing(offer)
    return f"keeps {offer.coverage} of the texts" if offer.threshold else "keeps every text"


def why_nothing(offer: Offer) -> str:
    if offer.items_needed:
        return f"an evaluation of about {offer.items_needed:,} texts may show it"
    return "even the surest predictions did not reach it"


def weakest_first(evaluation: Evaluation) -> list[tuple[str, LabelFigures]]:
    """By the upper ends of the intervals, so that a label is not called weak for having few texts."""
    return sorted(
        evaluation.labels.items(),
        key=lambda pair: (min(pair[1].recall.high, pair[1].precision.high), -pair[1].support),
    )


def advice(evaluation: Evaluation, run_dir: str, most_items: int | None) -> Iterator[str]:
    """`most_items` is how many the pool could give, or None for a labelled file."""
    offers = [offer for offer in evaluation.thresholds if offer.threshold is not None]
    if offers:
        best = offers[-1]
        rest = ", and leaves the others for a person" * bool(best.threshold)
        yield (
            f"To use it, `imfl predict {run_dir} --min_precision {best.min_precision}"
            + f" --confidence {evaluation.confidence}" * (evaluation.confidence != 0.9)
            + f"` {offer_text(best)}{rest}."
        )
    yield _about_more_labels(evaluation, run_dir, most_items)
    few = [label for label, one in evaluation.labels.items() if one.support < FEW_TEXTS]
    if few:
        which = listed(few) if len(few) <= 4 else f"{len(few)} of the labels"
        needed = math.ceil(FEW_TEXTS * evaluation.items / max(1, min(evaluation.labels[x].support for x in few)))
        is_a_guess = any(not evaluation.labels[label].support for label in few)
        yield (
            f"The figures for {which} say little, since each rests on fewer than {FEW_TEXTS} texts. For that many of "
            f"every label, it takes about {needed:,} texts in all{', or more' * is_a_guess}."
        )
    if evaluation.mistakes:
        first = evaluation.confusions[0] if evaluation.confusions and evaluation.confusions[0].count > 2 else None
        worst = f" Most often it says {shown(first.prediction)} for {shown(first.label)}." if first else ""
        yield (
            f"To improve it, raise `--budget.human` in `imfl fit --run_dir {run_dir}`, and evaluate again on the same "
            f"labels.{worst}"
        )
    if most_items is not None and evaluation.labels:
        yield f"To have every row of the pool labelled at a guaranteed accuracy, run `imfl certify {run_dir}`."


def _about_more_labels(evaluation: Evaluation, run_dir: str, most_items: int | None) -> str:
    def width(count: int) -> float:
        level = level_of_look(evaluation.confidence, evaluation.look + 1)
        share = Estimate.of(evaluation.accuracy.value * count, count, level)
        return 100 * (share.high - share.low)

    items = evaluation.items
    present = 100 * (evaluation.accuracy.high - evaluation.accuracy.low)
    now = f"The accuracy's interval is {present:.1f} points wide."
    sizes = sorted({min(factor * items, most_items or factor * items) for factor in (2, 4)})
    sizes = [size for size in sizes if size > items and width(size) < present]
    if not sizes:
        return f"{now} The pool has too few texts left, so only a larger pool or a labelled file would narrow it."
    gains = ", and ".join(f"{size - items:,} more to about {width(size):.1f}" for size in sizes)
    how = f"`imfl evaluate {run_dir} --items {sizes[-1]}` asks for them" if most_items else "add them to the file"
    return f"{now} {gains.replace('more', 'more labels would narrow it', 1)}: {how}."


def _choice_lines(evaluation: Evaluation) -> list[str]:
    choice = evaluation.choice
    if choice is None:
        return []
    width = max(map(len, choice.figures))
    return [
        "",
        f"Right, on the same {choice.items:,} texts:",
        *(f"  {name:<{width}}  {share}" for name, share in choice.figures.items()),
        *textwrap.wrap(choice.verdict, _WIDTH, break_on_hyphens=False, break_long_words=False),
    ]


def _label_lines(evaluation: Evaluation) -> list[str]:
    rows = list(evaluation.labels.items())
    title = "label"
    if len(rows) > _MOST_LABELS:
        rows, title = weakest_first(evaluation)[:_MOST_LABELS], f"the {_MOST_LABELS} weakest of {len(rows)} labels"
    cells = [(label, str(one.precision), str(one.recall), f"{one.support:,}") for label, one in rows]
    cells.insert(0, (title, "precision", "recall", "texts"))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)] if rows else []
