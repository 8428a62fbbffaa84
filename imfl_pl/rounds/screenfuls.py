"""Choosing the texts that a person goes through a screenful at a time."""

from collections import Counter

import numpy as np

from imfl_pl.fusion.arrays import at_choices
from imfl_pl.items import by_item, item_ids
from imfl_pl.rounds.run import Run

LIKELY = 0.6  # the least chance of a label that is suggested
_HALF_A_SCREENFUL = 10


def suggestions(run: Run) -> dict[str, list[str]]:
    """Give by label the ids of the texts that probably have it, and that no person has answered.

    The texts come in a random order. The first label is the one of whose texts the smallest share has been gone
    through in bulk, so that taking it each time keeps the labels in their proportions.
    """
    with run.ledger.snapshot():
        posterior = run.evidence.informed_posterior()
        by_people = run.ledger.by_people()
    if posterior is None:
        return {}
    chances = posterior.judge.chances  # (items, decisions, alternatives)
    likeliest = chances.argmax(-1)
    is_likely = at_choices(chances, likeliest).prod(-1) >= LIKELY
    answered = item_ids(by_people)
    found: dict[str, list[str]] = {}
    for row in np.random.default_rng(run.seed).permutation(np.flatnonzero(is_likely)):
        key = posterior.items[row].id
        if key not in answered and key in run.pool.positions:
            found.setdefault(run.task.label_of(likeliest[row].tolist()), []).append(key)
    done = Counter(answer.question.shown for answer in by_people if answer.is_in_bulk)
    in_turn = sorted(found, key=lambda label: (done[label] + _HALF_A_SCREENFUL) / len(found[label]))
    return {label: found[label] for label in in_turn}


def nearest_to(run: Run, label: str) -> list[str]:
    """Rank the ids of the people's texts by how like they are to a label's name and to its examples so far."""
    theirs = list(by_item(run.ledger.usable_by_people()).values())
    if not theirs:
        return []
    points = run.embed(answer.item for answer in theirs)
    name = run.embedder.embed([f"{label.replace('_', ' ')} {run.task.meanings.get(label, '')}".strip()])
    examples = points[[answer.label == label for answer in theirs]]
    likeness = points @ np.vstack([name, examples]).mean(0)
    return [theirs[row].item.id for row in np.argsort(-likeness, kind="stable")]
