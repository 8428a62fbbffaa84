"""What a run says about its split labels, and which of their texts are still in doubt."""

from collections import Counter
from collections.abc import Iterator

from imfl_pl.errors import Message, counted, listed, shown
from imfl_pl.ledger.ledger import Ledger

SURE = 0.9  # the judge's chance of one part, from which a text is no longer in doubt


def in_doubt(ledger: Ledger) -> dict[str, float]:
    """Give the judge's chance of the likeliest part for each text that awaits one and is in doubt, the least first.

    Held-out texts are left out, since nothing learns from them. Until the judge has weighed a text, its chance is 0.
    """
    awaiting = ledger.awaiting_a_part()
    if not awaiting:
        return {}
    fit = ledger.last_fit()
    is_weighed = fit and not ledger.tasks.changes_since(fit.task_version).split
    fused = ledger.outputs.fused["by_item"] if is_weighed else {}
    held_out = ledger.held_out_ids()
    chances = {key: fused[key][1] if key in fused else 0.0 for key in awaiting if key not in held_out}
    return {key: chances[key] for key in sorted(chances, key=chances.__getitem__) if chances[key] < SURE}


def about_splits(ledger: Ledger) -> Iterator[str]:
    """Say how many texts have only a split label, and what that means for the test set."""
    awaiting = ledger.awaiting_a_part()
    given = {answer.label for answer in ledger.labels().values()} if awaiting else set()
    doubted = Counter(awaiting[key].label for key in in_doubt(ledger))
    for key, count in Counter(answer.label for answer in awaiting.values()).items():
        split = ledger.tasks.splits[str(key)]
        words = (
            f"{shown(split.name)} was split into {listed(split.parts)}. No part has been chosen for "
            f"{counted(count, 'text')} that had it, with {doubted[key]:,} still in doubt."
        )
        unseen = [part for part in split.parts if part not in given]
        if unseen:
            words += f" No text has been given {listed(unseen)} yet."
        if doubted[key]:
            words = Message(
                f"{words} Further rounds ask about the closest calls. You can also give their parts under Review on "
                "the page, or in a file from `imfl export`.",
                f"{words} You can give the parts of your own under Review.",
            )
        yield words
    left_out = ledger.state.split_test_texts
    if left_out:
        yield (
            f"The test set's figures leave out {counted(left_out, 'text')} whose label was split, so "
            "they do not show how well the parts are told apart. Give those texts their parts in your file."
        )
