"""How far the people agree, and on which texts they do not."""

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations, starmap
from statistics import fmean

from imfl_pl.errors import InputError
from imfl_pl.items import SECOND_LOOKS, Answer, Item, by_item
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import Accuracy
from imfl_pl.stats.intervals import LEVEL, share_interval

Decisions = Sequence[str]  # the parts of one label


@dataclass(frozen=True)
class PersonsAgreement:
    """How many texts one person has labelled, and how often the others gave the same label."""

    answers: int
    with_others: Accuracy | None


@dataclass(frozen=True)
class Agreement:
    """How far the people agree.

    `alpha` is None until two people have answered a text, and while all their answers are one label.
    """

    alpha: float | None
    low: float | None
    high: float | None
    items: int
    unsettled: int
    people: dict[str, PersonsAgreement]


def read_agreement(ledger: Ledger) -> Agreement | None:
    """Compare each person's first answer to a text. A later one may have been given with another's in view.

    A certificate's answers are not compared, since it seeks out the labels that look wrong. Nor is one that came
    after the person had been shown another's label of that text.
    """
    people = ledger.state.people
    if not people.known:
        return None
    from imfl_pl.status.label_scores import estimate  # which loads NumPy, and one person's `status` must start quickly

    firsts = [answer for answer in ledger.by_people() if answer.purpose not in (*SECOND_LOOKS, "initial")]
    split = _splitter(ledger)
    counts: Counter[str] = Counter()
    shared = []  # by person, the labels of each text that several have answered
    for given in people.votes(reversed(firsts)).values():
        counts.update(given.keys())
        fair = {name: answer for name, answer in given.items() if _is_independent(answer)}
        if len(fair) > 1:
            shared.append({name: split(str(answer.label)) for name, answer in fair.items()})
    each = {}
    for name in people.known:
        if name in people.names or name in counts:
            credits = [_like_the_others(name, given) for given in shared if name in given]
            each[name] = PersonsAgreement(counts[name], estimate(credits))
    alpha, low, high = krippendorffs_alpha([list(given.values()) for given in shared]) or (None, None, None)
    return Agreement(alpha, low, high, len(shared), len(disagreements(ledger)), each)


def krippendorffs_alpha(units: Sequence[Sequence[Decisions]]) -> tuple[float, float, float] | None:
    """Give nominal alpha, pooled over the decisions, with the low and the high end of its interval.

    That follows from the interval on how often people differ. A unit holds two or more labels of one text.
    """
    labels = [label for unit in units for label in unit]
    count = len(labels)
    if not count:
        return None
    tallies = map(Counter, zip(*labels, strict=True))  # one for each decision
    equal_pairs = [sum(math.perm(n, 2) for n in tally.values()) for tally in tallies]
    by_chance = 1 - fmean(equal_pairs) / math.perm(count, 2)
    if not by_chance:
        return None
    differing = [1 - fmean(starmap(_alike, permutations(unit, 2))) for unit in units]
    observed = fmean(differing, list(map(len, units)))
    least, most = share_interval(differing, LEVEL)
    alpha, low, high = (1 - share / by_chance for share in (observed, max(most, observed), min(least, observed)))
    return alpha, max(-1.0, low), high


def disagreements(ledger: Ledger) -> dict[str, dict[str, Answer]]:
    """Give by item id and person the labels that differ, until an expert has looked at the text again.

    A note settles nothing, and opens nothing again.
    """
    people = ledger.state.people
    if len(people.known) < 2:
        return {}
    answers = ledger.usable_by_people()
    split = _splitter(ledger)
    newest = by_item(answer for answer in answers if not answer.is_a_note)
    settled = {key for key, last in newest.items() if last.question.is_a_second_look and people.is_an_experts(last)}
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
    """Word the agreement for a person."""
    if agreement.alpha is not None:
        lines = [
            f"Agreement (Krippendorff's alpha) on {agreement.items:,} texts that several people answered: "
            f"{agreement.alpha:.2f} ({LEVEL:.0%} interval: {agreement.low:.2f} to {agreement.high:.2f})."
        ]
    elif agreement.items:
        lines = [f"The {agreement.items:,} texts that several people answered all got one label, so there is no alpha."]
    else:
        lines = ["No text has been answered by two people yet, so their agreement is not known."]
    for name, one in agreement.people.items():
        others = f", and agrees with the others on {one.with_others}" if one.with_others else ""
        lines.append(f"  {name} has labelled {one.answers:,}{others}")
    if agreement.unsettled:
        lines.append(
            f"Disagreements for the expert to settle: {agreement.unsettled:,}. They are under Review in `imfl label`, "
            "and `imfl export --disagreements` writes them to a file."
        )
    return lines


def _is_independent(answer: Answer) -> bool:
    return answer.purpose != "certificate" and not answer.had_seen_a_label


def _like_the_others(name: str, given: dict[str, Decisions]) -> float:
    return fmean(_alike(given[name], label) for other, label in given.items() if other != name)


def _alike(one: Decisions, other: Decisions) -> float:
    """Give the share of the decisions in which two labels agree."""
    return fmean(ours == theirs for ours, theirs in zip(one, other, strict=True))


def _splitter(ledger: Ledger) -> Callable[[str], Decisions]:
    """Give the function that takes a label apart into its decisions."""
    with contextlib.suppress(InputError):  # a task of the user's own may be out of reach
        if ledger.state.task:
            return ledger.state.build_task().decisions
    return lambda label: [label]
