"""What a run's labels and random checks do not cover: labels with no example, and texts or labels that came later."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from imfl_pl.errors import listed
from imfl_pl.items import HELD_OUT, SOURCES
from imfl_pl.ledger import Ledger


def fixed_labels(ledger: Ledger) -> list[str]:
    """The run's classes or tags. Other tasks have none that mean the same for every text."""
    if scope := ledger.get("scope"):
        return scope["labels"]
    task = ledger.get("task", {})
    return [] if task.get("class_path", "").endswith("MultipleChoice") else task.get("labels", [])


def counts_by_label(ledger: Ledger) -> dict[str, dict[str, int]]:
    """How many texts have each label or tag, by the source of their standing answer."""
    counts = Counter((name, a.question.source) for a in ledger.labels().values() for name in _names(a.label))
    return {name: {source: counts[name, source] for source in SOURCES} for name in fixed_labels(ledger)}


def scope_changes(then: dict[str, Any], now: dict[str, Any], renamed: dict[str, str]) -> list[str]:
    """A scope is the pool's number of `texts`, a hash of their `ids`, and the `labels`."""
    changes = []
    if then["ids"] != now["ids"]:
        changes.append(f"the pool's rows changed (from {then['texts']:,} texts to {now['texts']:,})")
    known = {renamed.get(label, label) for label in then["labels"]}
    if added := [label for label in now["labels"] if label not in known]:
        changes.append(f"{listed(added)} joined the labels")
    return changes


def gaps(ledger: Ledger) -> Iterator[str]:
    """A sentence for each."""
    if not ledger.last_fit() or not (ledger.closed_rounds() or ledger.labels()):
        return
    labels, trainable = ledger.labels(), ledger.trainable_ids()
    taught = {name for key in trainable for name in _names(labels[key].label)}
    if not trainable:
        yield "No text has a label to train on, so the student is untrained. Raise the budget, and label some."
    elif missing := [name for name in fixed_labels(ledger) if name not in taught]:
        yield (
            f"There are no examples of {listed(missing)} to train on, so the student has not learnt to give "
            f"{'it' if len(missing) == 1 else 'them'}. Buy more labels, or add examples with `imfl import`."
        )
    questions = ledger.questions()
    first_pick = next((question.id for question in questions if question.purpose == "train"), float("inf"))
    for purpose in HELD_OUT:
        drawn = [question for question in questions if (question.purpose, question.source) == (purpose, "human")]
        then = ledger.get(f"scope/{purpose}")
        if drawn and then and (changes := scope_changes(then, ledger.get("scope"), ledger.get("renamed", {}))):
            yield (
                f"The {purpose} is older than the data: it was drawn before {' and before '.join(changes)}, so its "
                "figures say nothing about what is new. `imfl test` measures the student on a labelled file."
            )
        if drawn and drawn[0].chance is None and drawn[0].id > first_pick:
            yield (
                f"An earlier release drew the {purpose} from the texts that picking had left over. Those are the easy "
                "ones, so its figures are too high for new texts."
            )


def _names(label: str | None) -> set[str]:
    """A label of tags names several."""
    return {str(label), *str(label).split("; ")}
