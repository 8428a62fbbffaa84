"""What `certify` states of the file that it has written."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from imfl_pl.checks.certification.certifying import Certifying
from imfl_pl.checks.certification.evidence import COLLEAGUE, EARLIER, IN_BULK, INITIAL, TEST_SET
from imfl_pl.checks.certification.final_file import label_sources
from imfl_pl.checks.certification.methods.paragraph import methods_paragraph
from imfl_pl.checks.certification.percents import percent, percent_down, percent_up
from imfl_pl.checks.certification.state import CertificateState, FileProof
from imfl_pl.checks.certification.tally import shares_of, tally_of
from imfl_pl.console import Shown
from imfl_pl.errors import Message, abridged, counted, joined, plainly, shown
from imfl_pl.ledger.results import Basis, Certified, Share
from imfl_pl.stats.estimate import Estimate

_ASSUMPTION = (
    "This takes the expert's answers as the truth, and assumes that they would answer the unchecked rows in the same "
    "way."
)
_MOST_SHARES_SHOWN = 12
_MOST_SHARES_OF_A_GROUP = 6
_MOST_GROUPS_SHOWN = 12
_WHOSE = {
    EARLIER: "the expert's answer to an earlier version of the task",
    IN_BULK: "a suggestion that the expert confirmed in bulk",
    COLLEAGUE: "a colleague's label",
    INITIAL: "their initial label",
    TEST_SET: "their label in the test set",
}


@dataclass(frozen=True, repr=False)
class Certificate(Shown):
    """The statement about a whole file, as `imfl certify --json` prints it.

    `docs/reference/json.md` describes each field.
    """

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
    recall_at_least: float | None = None
    found: int | None = None
    by: str = ""
    shares_by: dict[str, dict[str, Estimate]] = field(default_factory=dict)
    rows_by: dict[str, int] = field(default_factory=dict)
    methods: str = ""

    def record(self, basis: Basis, output: str, missed_goal: str) -> Certified:
        """Give what the ledger keeps of it."""
        return Certified(
            basis,
            output,
            self.statement,
            missed_goal,
            self.confidence,
            shares=_as_kept(self.shares),
            caveats=list(map(plainly, self.notes)),
            by=self.by,
            shares_by={group: _as_kept(shares) for group, shares in self.shares_by.items()},
            rows_by=self.rows_by,
            methods=self.methods,
        )

    def __str__(self) -> str:
        urgent = 0 if self.is_reached else 1  # the note that the goal is missed
        return "\n".join(
            [
                *self.notes[:urgent],
                f"The person labelled {self.by_person:,} of the {self.rows:,} rows ({self.by_person / self.rows:.0%}). "
                f"For this file, certifying has asked about {self.asked:,} texts.",
                f"Each label's share of the rows, with its {percent(self.confidence)} interval:",
                *_share_lines(self.shares, _MOST_SHARES_SHOWN),
                *self._group_lines(),
                *self.notes[urgent:],
                "",
                self.statement,
            ]
        )

    def _group_lines(self) -> Iterator[str]:
        groups = list(self.shares_by)
        for group in groups[:_MOST_GROUPS_SHOWN]:
            yield f"Where {shown(self.by)} is {shown(group)} ({counted(self.rows_by[group], 'row')}):"
            yield from _share_lines(self.shares_by[group], _MOST_SHARES_OF_A_GROUP)
        if len(groups) > _MOST_GROUPS_SHOWN:
            yield f"Smaller groups: {len(groups) - _MOST_GROUPS_SHOWN} (see --json)."


def _share_lines(shares: dict[str, Estimate], most: int) -> list[str]:
    ranked = sorted(shares.items(), key=lambda pair: -pair[1].value)
    lines = [f"{name}: {one.value:.1%} ({percent_down(one.low)} to {percent_up(one.high)})" for name, one in ranked]
    return [f"  {line}" for line in abridged(lines, most, "labels (see --json)")]


def certificate_of(engine: Certifying, proof: FileProof) -> Certificate:
    """Word what was proved of each goal, and add each label's share and where the labels came from."""
    state = engine.state
    request = engine.request
    outcomes = [goal.outcome(proof) for goal in engine.goals]
    notes: list[str] = []
    pending = engine.pending(proof)
    missed_goal = pending.outcome(proof).wanted if pending else ""
    if pending:
        missed = f"{missed_goal} is not proved: it stopped at"
        notes.append(Message(f"{missed} --max_human. To go on, raise that or leave it out.", f"{missed} its limit."))
    empty_rows = proof.rows * state.is_empty(proof.final)
    left_empty = int(empty_rows.sum())
    if left_empty:
        skipped = empty_rows @ proof.is_answered
        words = (
            f"{left_empty:,} rows are left empty: the person skipped {skipped:,}, and the model expects them to skip "
            f"{left_empty - skipped:,} more."
        )
        plain = f"Rows left empty: {skipped:,} that you skipped, and {left_empty - skipped:,} that seem like those."
        notes.append(Message(words, plain))
    groups = engine.groups
    names = groups.names if groups else []
    tally = tally_of(state, proof, groups, request.confidence)
    shares, *shares_by = shares_of(state, tally)
    unknown = int(tally.rows @ tally.is_unknown)
    if unknown and request.is_about_shares:
        words = f"The random checks do not speak for {unknown:,} of the rows, so the intervals allow those any label."
        notes.append(Message(f"{words} A regression with `chance` does not correct them.", words))
    return Certificate(
        rows=state.filled_rows,
        by_person=int(proof.rows @ proof.is_answered),
        accuracy_at_least=proof.accuracy_at_least(request.risk),
        confidence=request.confidence,
        is_reached=pending is None,
        asked=len(engine.asked("human")),
        shares=shares,
        statement=" ".join(outcome.statement for outcome in outcomes),
        notes=[*notes, *_about_the_rows(state, proof), " ".join([_ASSUMPTION, *(one.assumption for one in outcomes)])],
        left_empty=left_empty,
        methods=methods_paragraph(state, proof, outcomes, missed_goal, request.confidence),
        by=groups.column if groups else "",
        shares_by=dict(zip(names, shares_by, strict=True)),
        rows_by=dict(zip(names, map(int, tally.sizes[1:, 0]), strict=True)),
        **{name: figure for outcome in outcomes for name, figure in outcome.figures.items()},
    )


def _as_kept(shares: dict[str, Estimate]) -> dict[str, Share]:
    return {name: Share(value=one.value, low=one.low, high=one.high) for name, one in shares.items()}


def _about_the_rows(state: CertificateState, proof: FileProof) -> Iterator[str]:
    sources = label_sources(state, proof)
    for source, whose in _WHOSE.items():
        count = proof.rows @ (sources == source)
        if count:
            kept = Message(f"{count:,} rows keep {whose}.", f"Rows that keep {whose}: {count:,}.")
            yield joined([kept, "Such labels are sampled like the model's."])
    truths = state.run.ledger.truths()
    swayed = sum(answer.had_seen_a_label for key, answer in truths.items() if key in state.pool.positions)
    if swayed:
        yield Message(
            f"The expert answered {swayed:,} of the texts after a model's or a colleague's label for them had been in "
            "view. Those answers are taken as the truth too."
        )
    rows = state.run.dataset.rows
    repeated = rows.much_repeated()
    if repeated:
        yield repeated
    empty = len(rows) - state.filled_rows
    if empty:
        yield Message(
            f"{empty:,} rows have no text, so they have no label and are not counted.",
            f"Rows with no text have no label, and are not counted ({empty:,} in all).",
        )
    if rows.blank_rows:
        blank = rows.blank_rows
        yield Message(f"{blank:,} blank rows are dropped.", f"Blank rows are dropped ({blank:,} in all).")
