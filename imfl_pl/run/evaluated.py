"""What the ledger keeps of an evaluation, and whether that still holds."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from imfl_pl.run.ledger import Ledger
    from imfl_pl.run.state import Scope


@dataclass(frozen=True)
class Evaluated:
    """The lists have an entry for each text. Of a labelled file, neither the texts nor the labels are kept."""

    fit: int  # how many fits there had been
    finding: str  # the accuracy, in words
    confidences: list[float]
    right: list[bool]
    ids: list[str] = field(default_factory=list)
    truths: list[str] = field(default_factory=list)  # the person's labels
    given: list[str] = field(default_factory=list)  # the student's, or its stand-in's
    scope: "Scope | None" = None  # of the pool that the texts were drawn from
    file: str = ""
    file_digest: str | None = None
    warnings: list[str] = field(default_factory=list)  # reasons why the figures may be too high
    notes: list[str] = field(default_factory=list)
    by_label: list[list[str]] = field(default_factory=list)  # its name, precision, recall and texts, in words

    def outdated_by(self, ledger: "Ledger") -> str | None:
        """What has happened since, if the figures are no longer those of the run's student and labels."""
        if self.fit != len(ledger.fits()):
            return "the student has been trained again"
        labels, renamed = ledger.labels(), ledger.state.renamed
        now = (labels[key].label if key in labels else None for key in self.ids)
        if changed := sum(label != renamed.get(old, old) for label, old in zip(now, self.truths, strict=True)):
            return f"the person has changed {changed:,} of its labels"
        return None
