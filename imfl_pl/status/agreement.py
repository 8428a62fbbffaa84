"""How far the people agree, and on which texts they do not."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean

from imfl_pl.errors import InputError
from imfl_pl.items import SECOND_LOOKS, Answer, Item
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import LEVEL, Accuracy
from imfl_pl.stats.intervals import share_interval

Decisions = Sequence[str]  # the parts of one label


@dataclass(frozen=True)
class PersonsAgreement:
    answers: int
    with_others: Accuracy | None


@dataclass(frozen=True)
class Agreement:
    """`alpha` is None until two people have answered a text, and while all their answers are one label."""

    alpha: float | None
    low: float | None
    high: float | None
    items: int
    unsettled: int
    people: dict[str, PersonsAgreement]


def read_agreement(ledger: Ledger) -> Agreement | None:
    """Of each person's first answer to a text. A later one may have been given with another's in view.

    A certificate's answers are not compared, since it seeks out the labels that look wrong.
    """
    people = ledger.state.people
    if not people.known:
        return None
    from imfl_pl.status.label_scores import estimate  # which loads NumPy, and one person's `status` must start quickly

    unswayed = (a for a in reversed(ledger.by_people()) if a.question.purpose not in (*SECOND_LOOKS, "initial"))
    votes = people.votes(unswayed).values()
    split = _splitter(ledger)
    fair = ({name: a for name, a in given.items() if a.question.purpose != "certificate"} for given in votes)
    shared = [{name: split(str(a.label)) for name, a in given.items()} for given in fair if len(given) > 1]
    counts = Counter(name for given in votes for name in given)

    def with_others(name: str) -> Accuracy | None:
        theirs = (given for given in shared if name in given)
        return estimate([fmean(_alike(g[name], g[other]) for other in g if other != name) for g in theirs])

    names = (name for name in people.known if name in people.names or counts[name])
    each = {name: PersonsAgreement(counts[name], with_others(name)) for name in names}
    alpha, low, high = krippendorffs_alpha([list(given.values()) for given in shared]) or (None, None, None)
    return Agreement(alpha, low, high, len(shared), len(disagreements(ledger)), each)


def krippendorffs_alpha(units: Sequence[Sequence[Decisions]]) -> tuple[float, float, float] | None:
    """Nominal alpha, pooled over the decisions, and the interval that follows from the one on how often people differ.

    A unit holds two or more labels of one text.
    """
    labels = [label for unit in units for label in unit]
    count = len(labels)
    if not count:
        return None
    same = (sum(n * (n - 1) for n in Counter(column).values()) for column in zip(*labels, strict=True))
    by_chance = 1 - fmean(same) / (count * (count - 1))
    if not by_chance:
        return None
    differing = [1 - fmean(_alike(*pair) for pair in permutations(unit, 2)) for unit in units]
    observed = fmean(differing, [len(unit) for unit in units])
    least, most = share_interval(differing, LEVEL)
    alpha, low, high = (1 - share / by_chance for share in (observed, max(most, observed), min(least, observed)))
    return alpha, max(-1.0, low), high


def disagreements(ledger: Ledger) -> dict[str, dict[str, Answer]]:
    """By item id and person, the labels that differ, until an expert has looked at the text again."""
    people = ledger.state.people
    answers = [answer for answer in ledger.by_people() if answer.label is not None]
    if len(people.known) < 2:
        return {}
    last = {answer.item.id: answer for answer in answers}
    split = _splitter(ledger)
    settled = {key for key, a in last.items() if a.question.is_a_second_look and people.is_an_experts(a)}
    return {
        key: given
        for key, given in people.votes(answers).items()
        if key not in settled and len({tuple(split(str(answer.label))) for answer in given.values()}) > 1
    }


def undisputed_examples(ledger: Ledger) -> list[tuple[Item, str]]:
    """Give the people's labels that an LLM may be shown. Disputed ones serve only where there is no other."""
    theirs = ledger.human_trainable()
    disputed = disagreements(ledger)
    undisputed = [answer for answer in theirs if answer.item.id not in disputed]
    return [(answer.item, str(answer.label)) for answer in undisputed or theirs]


def agreement_lines(agreement: Agreement) -> list[str]:
    lines = ["No text has been answered by two people yet, so their agreement is not known."]
    if agreement.alpha is not None:
        lines = [
            f"Agreement (Krippendorff's alpha) on {agreement.items:,} texts that several people answered: "
            f"{agreement.alpha:.2f} ({LEVEL:.0%} interval: {agreement.low:.2f} to {agreement.high:.2f})."
        ]
    elif agreement.items:
        lines = [f"The {agreement.items:,} texts that several people answered all got one label, so there is no alpha."]
    for name, one in agreement.people.items():
        others = f", and agrees with the others on {one.with_others}" if one.with_others else ""
        lines.append(f"  {name} has labelled {one.answers:,}{others}")
    if agreement.unsettled:
        lines.append(
            f"Disagreements for the expert to settle: {agreement.unsettled:,}. They are under Review in `imfl label`, "
            "and `imfl export --disagreements` writes them to a file."
        )
    return lines


def _alike(one: Decisions, other: Decisions) -> float:
    return fmean(ours == theirs for ours, theirs in zip(one, other, strict=True))


def _splitter(ledger: Ledger) -> Callable[[str], Decisions]:
    with contextlib.suppress(InputError):  # a task of the user's own may be out of reach
        if ledger.state.task:
            return ledger.state.build_task().decisions
    return lambda label: [label]
