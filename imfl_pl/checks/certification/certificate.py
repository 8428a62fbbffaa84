"""What `certify` states of the file that it has written."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from imfl_pl.checks.certification.book import EMPTY
from imfl_pl.checks.certification.engine import Certifying, percent_down
from imfl_pl.checks.certification.evidence import COLLEAGUE, EARLIER, INITIAL, TEST_SET
from imfl_pl.checks.certification.final_file import label_sources
from imfl_pl.errors import abridged
from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.proof import Proof
from imfl_pl.stats.shares import label_counts

ASSUMPTION = (
    "This takes the expert's answers as the truth, and assumes that they would answer the unchecked rows in the same "
    "way. It is about the file as a whole: one label, or one part of the file, can be worse."
)
_OF_EMPTY_ROWS = " An empty row counts as right only if they would skip it."
_MOST_SHARES_SHOWN = 12
_WHOSE = {
    EARLIER: "the expert's answer to an earlier version of the task",
    COLLEAGUE: "a colleague's label",
    INITIAL: "their initial label",
    TEST_SET: "their label in the test set",
}


@dataclass(frozen=True)
class Certificate:
    """What `imfl certify --json` prints. `docs/certify.md` describes each field."""

    rows: int
    by_person: int
    accuracy_at_least: float
    confidence: float
    is_reached: bool
    asked: int
    shares: dict[str, Estimate]
    statement: str
    notes: list[str]
    left_empty: int = 0

    def __str__(self) -> str:
        ranked = sorted(self.shares.items(), key=lambda pair: -pair[1].value)
        lines = [
            f"{name}: {s.value:.1%} ({percent_down(s.low)} to {math.ceil(1000 * s.high) / 10:g}%)" for name, s in ranked
        ]
        missed = [] if self.is_reached else self.notes[:1]
        return "\n".join(
            [
                *missed,
                f"The person labelled {self.by_person:,} of the {self.rows:,} rows ({self.by_person / self.rows:.0%}). "
                f"In this run, certifying has asked about {self.asked:,} texts.",
                f"Each label's share of the rows, with its {100 * self.confidence:g}% interval:",
                *(f"  {line}" for line in abridged(lines, _MOST_SHARES_SHOWN, "labels (see --json)")),
                *self.notes[len(missed) :],
                "",
                self.statement,
            ]
        )


def certificate_of(engine: Certifying, proof: Proof, final: np.ndarray) -> Certificate:
    book = engine.book
    request = engine.request
    goal = engine.goal
    rows = book.filled_rows
    wrong = proof.most_wrong(goal.risk)
    accuracy = (rows - wrong) / rows
    stated = f"{100 * request.accuracy:g}%" if wrong <= goal.allowed else percent_down(accuracy)
    task = engine.run.task
    members = np.array([np.zeros(len(task.labels)) if name == EMPTY else task.target(name) for name in book.names])
    counts = label_counts(proof, book.model, final, members, book.relabelled_weights(), request.confidence)
    shares = zip(task.labels, (counts / rows).T.tolist(), members.sum(0), strict=True)
    whole = ", with every tag right" * (task.has_tags)
    left_empty = int(proof.rows[book.is_empty(final)].sum())
    of_empty_rows = _OF_EMPTY_ROWS if left_empty else ""
    return Certificate(
        rows=rows,
        by_person=int(proof.rows[proof.is_answered].sum()),
        accuracy_at_least=accuracy,
        confidence=request.confidence,
        is_reached=wrong <= goal.allowed,
        asked=len(engine.asked("human")),
        shares={name: Estimate(*share) for name, share, is_used in shares if is_used or task.suits_a_probe},
        statement=f"With {100 * request.confidence:g}% confidence, at least {stated} of these labels are what the "
        f"expert would say{whole}.{of_empty_rows}",
        notes=[*_notes(engine, proof, final), ASSUMPTION],
        left_empty=left_empty,
    )


def _notes(engine: Certifying, proof: Proof, final: np.ndarray) -> Iterator[str]:
    """A missed goal comes first."""
    goal = engine.goal
    rows = engine.run.dataset.rows
    if proof.most_wrong(goal.risk) > goal.allowed:
        wanted = f"{100 * engine.request.accuracy:g}%"
        yield f"{wanted} is not proved: it stopped at --max_human. To go on, raise that or leave it out."
    is_empty = engine.book.is_empty(final)
    left_empty = proof.rows[is_empty].sum()
    if left_empty:
        skipped = proof.rows[is_empty & proof.is_answered].sum()
        yield (
            f"{left_empty:,} rows are left empty: the person skipped {skipped:,}, and the model expects them to skip "
            f"{left_empty - skipped:,} more."
        )
    by_source = Counter[str]()
    for source, count in zip(label_sources(engine.book, proof, final), proof.rows.tolist(), strict=True):
        by_source[source] += count
    for source, whose in _WHOSE.items():
        if by_source[source]:
            yield f"{by_source[source]:,} rows keep {whose}. Such labels are sampled like the model's."
    repeated = rows.much_repeated()
    if repeated:
        yield repeated
    empty = len(rows) - engine.book.filled_rows
    if empty:
        yield f"{empty:,} rows have no text, so they have no label and are not counted."
    if rows.blank_rows:
        yield f"{rows.blank_rows:,} blank rows are dropped."
