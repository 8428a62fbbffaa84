"""How far the LLM agrees with the expert, and whether an edit of the task has changed that.

The expert is shown the disagreements on one half of their texts, and edits with those in mind. So only the other half,
which is never shown, can say whether an edit has helped.
"""

import hashlib
from dataclasses import asdict, dataclass
from typing import Literal

import msgspec

from imfl_pl.items import Answer, by_item, item_ids, labels_by_item
from imfl_pl.ledger.cap import PILOT
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.stats.estimate import Estimate
from imfl_pl.stats.intervals import paired_interval
from imfl_pl.tasks import Task

MOST_CHECKED = 100  # texts
_CHECK = "agreement_check"  # its key in the pilot's ledger
_LEAST_PAIRS = 10  # below which the interval is not to be trusted
_NEGLIGIBLE = 0.1  # as a change in the share that agrees


@dataclass
class AgreementCheck:
    """An LLM's labels of texts that the expert has labelled too, under one wording of the task."""

    llm: str  # its title
    identity: str  # a hash of its settings
    wording: tuple[int, str]  # the task's version in the run, and its instruction
    labels: dict[str, str | None]  # by item id. None for an unusable reply
    examples: dict[str, dict[str, str]]  # by item id, the ids and labels of those that it was shown

    def save(self, pilot: Ledger) -> None:
        pilot.set(_CHECK, asdict(self))


@dataclass(frozen=True)
class EditEffect:
    """Of some `texts` that were never shown, the LLM agreed on so many `before` an edit and `after` it."""

    texts: int
    before: int
    after: int
    change: Estimate
    verdict: Literal["better", "worse", "same", "unclear"]


def is_shown(item_id: str) -> bool:
    """Say whether a text is in the half on which the expert may see the LLM's answer."""
    return hashlib.sha256(f"shown {item_id}".encode()).digest()[0] < 128


def own_answers(ledger: Ledger) -> dict[str, Answer]:
    """Give by item id the expert's latest labels, under whichever task. None is held out, or given in bulk."""
    people = ledger.state.people
    barred = item_ids(one for one in ledger.questions() if one.is_held_out) | ledger.held_out_ids()
    latest = by_item(one for one in ledger.usable_by_people() if people.who(one) == people.expert)
    unaided = {key: one for key, one in latest.items() if not one.is_in_bulk and one.purpose != "initial"}
    own = {key: one for key, one in unaided.items() if key not in barred}
    shown_texts = {one.item.text for key, one in own.items() if is_shown(key)}
    return {key: one for key, one in own.items() if is_shown(key) or one.item.text not in shown_texts}


def agrees(task: Task, given: str | None, own: Answer) -> bool:
    """Say whether the LLM's label is the expert's in every part. An unusable reply is not."""
    return given is not None and task.credit(given, str(own.label)) == 1


def wording(ledger: Ledger) -> tuple[int, str]:
    """Give what tells one wording of the task from another."""
    return ledger.tasks.now, ledger.state.task["instruction"]


def agreement_checks(ledger: Ledger) -> list[AgreementCheck]:
    """List the run's checks, oldest first, with today's names for the labels."""
    assert ledger.home
    with RunFolder(ledger.home / PILOT).reading_or_blank() as pilot:
        checks = [msgspec.convert(row.value, AgreementCheck) for row in pilot.saved_rows(_CHECK)]
    tasks = ledger.tasks
    for check in checks:
        version, _ = check.wording
        check.labels = {key: label and tasks.today(label, version) for key, label in check.labels.items()}
        check.examples = {key: tasks.all_today(shots, version) for key, shots in check.examples.items()}
    return checks


def latest_labels(ledger: Ledger, checks: list[AgreementCheck]) -> tuple[str, dict[str, str | None]]:
    """Give an LLM's name and its labels: those of the last check, or else those that the rounds have bought."""
    if checks:
        return checks[-1].llm, checks[-1].labels
    name = ledger.llm_name()
    return name or "", labels_by_item(ledger.by_llm(name))


def effect_of_edit(task: Task, checks: list[AgreementCheck], own: dict[str, Answer]) -> EditEffect | None:
    """Compare the last check with the same LLM's last under another wording, on texts that had the same examples."""
    if not checks:
        return None
    new = checks[-1]
    earlier = [check for check in checks if check.identity == new.identity and check.wording != new.wording]
    if not earlier:
        return None
    old = earlier[-1]
    paired = [key for key, shots in new.examples.items() if old.examples.get(key) == shots]
    unseen = [key for key in paired if key in own and not is_shown(key)]
    before = {key for key in unseen if agrees(task, old.labels[key], own[key])}
    after = {key for key in unseen if agrees(task, new.labels[key], own[key])}
    low, high = paired_interval(len(after - before), len(before - after), len(unseen))
    change = Estimate((len(after) - len(before)) / max(1, len(unseen)), low, high)
    return EditEffect(len(unseen), len(before), len(after), change, _verdict(change, len(unseen)))


def _verdict(change: Estimate, texts: int) -> Literal["better", "worse", "same", "unclear"]:
    if texts < _LEAST_PAIRS:
        return "unclear"
    if change.low > 0:
        return "better"
    if change.high < 0:
        return "worse"
    return "same" if max(change.high, -change.low) <= _NEGLIGIBLE else "unclear"
