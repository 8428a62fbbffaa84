"""The one rule for when a result is out of date. Every command, the model card and the page ask it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from imfl_pl.errors import STUDENT, Message, filled, joined, listed, shown
from imfl_pl.items import item_ids, labels_by_item
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.inputs import POOL
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.results import Basis, Certified, CertifiedInput, Download, Evaluated, Scope
from imfl_pl.ledger.stamps import Stamp

Kind = Literal[
    "retrained",
    "labels added",
    "labels renamed",
    "labels split",
    "guidelines",
    "expert",
    "answers",
    "unlearnt",
    "pool",
    "file",
    "evaluation",
    "earlier release",
]
Result = Fit | Evaluated | Certified | Download
_ROWS_CHANGED = Message("the pool's rows changed", "your file's rows changed")
_PERSON_HAS = Message("the person has", "people have")
_CLEARLY = 2.5  # standard errors
_ENOUGH_TO_STAND = 100  # texts, from which a sample of the pool goes before any labelled file


@dataclass(frozen=True)
class Change:
    """One reason why a result is out of date. `words` can follow "since"."""

    kind: Kind
    words: str


def basis_now(ledger: Ledger, file: Stamp | None = None, is_of_the_pool: bool = True) -> Basis:
    """Note what a result that is made now rests on."""
    scope = ledger.state.scope if is_of_the_pool else None
    return Basis(ledger.fit_count(), ledger.last_answer(), ledger.tasks.now, ledger.state.people.expert, scope, file)


def changes_since(result: Result, ledger: Ledger) -> list[Change]:
    """List what has changed of all that a result rests on. A result with no such change is current."""
    rules: dict[type, Callable[[Any, Ledger], Iterator[Change]]] = {
        Fit: _of_a_student,
        Evaluated: _of_an_evaluation,
        Certified: _of_a_certificate,
        Download: _of_a_download,
    }
    with ledger.snapshot():
        return list(rules[type(result)](result, ledger))


def in_words(changes: Sequence[Change]) -> Message:
    return joined((change.words for change in changes), " and ")


def current_evaluations(ledger: Ledger) -> list[Evaluated]:
    """List those that still hold, the strongest first, so that a weaker one never displaces a fair one."""
    fits = ledger.fit_count()
    newest_first = reversed(ledger.evaluations())
    return _strongest_first(
        [saved for saved in newest_first if saved.basis.fits == fits and not changes_since(saved, ledger)]
    )


def _strongest_first(evaluations: Sequence[Evaluated]) -> list[Evaluated]:
    """Order them by how far they can be trusted. Of two that are alike in that, the earlier in the list goes first."""
    fair = [saved for saved in evaluations if not saved.is_of_leftovers]

    def strength(saved: Evaluated) -> tuple[bool, bool, bool, int]:
        size = len(saved.right)
        # A file on which the student does clearly better than elsewhere may hold its own predictions.
        is_doubtful = not saved.is_of_the_pool and any(is_clearly_higher(saved, other) for other in fair)
        return not saved.is_of_leftovers, not is_doubtful, saved.is_of_the_pool and size >= _ENOUGH_TO_STAND, size

    return sorted(evaluations, key=strength, reverse=True)


def is_clearly_higher(saved: Evaluated, other: Evaluated) -> bool:
    """Say whether its accuracy is above the other's by more than chance, in a z-test of two shares."""
    pooled = fmean([*saved.right, *other.right])
    spread = math.sqrt(pooled * (1 - pooled) * (1 / len(saved.right) + 1 / len(other.right)))
    return fmean(saved.right) - fmean(other.right) > _CLEARLY * spread


def standing_evaluation(ledger: Ledger) -> Evaluated | None:
    """Give the evaluation that the run quotes, if any is current."""
    return next(iter(current_evaluations(ledger)), None)


def quoted_finding(ledger: Ledger) -> str:
    """Give the accuracy that the run quotes, in words, or "" if it has none."""
    standing = standing_evaluation(ledger)
    return standing.finding if standing else ""


def would_stand(saved: Evaluated, ledger: Ledger) -> bool:
    """Say whether a new evaluation is at least as strong as every current one."""
    return _strongest_first([saved, *current_evaluations(ledger)])[0] is saved


def pool_changes(then: Scope | None, now: Scope | None) -> list[Change]:
    """List how the pool differs from what it was. One that is not known differs in nothing."""
    if not (then and now):
        return []
    if then["texts"] != now["texts"]:
        return [Change("pool", joined([_ROWS_CHANGED, f"(from {then['texts']:,} texts to {now['texts']:,})"]))]
    if then["ids"] != now["ids"] or ("rows" in then and then["rows"] != now.get("rows")):
        return [Change("pool", _ROWS_CHANGED)]
    return []


def task_changes(version: int, ledger: Ledger) -> Iterator[Change]:
    """Yield how today's task differs from one of its versions."""
    changes = ledger.tasks.changes_since(version)
    if changes.added_alone:
        yield Change("labels added", f"{listed(changes.added_alone)} joined the labels")
    for label, parts in changes.split.items():
        yield Change("labels split", f"{shown(label)} was split into {listed(parts)}")
    if changes.renamed:
        yield Change("labels renamed", f"the task renamed, merged or dropped {listed(changes.renamed)}")
    if changes.has_new_guidelines:
        yield Change("guidelines", "the guidelines changed")


def changes_to_learn(fit: Fit, ledger: Ledger) -> list[Change]:
    """List the task's changes that a student lacks. New guidelines teach nothing until someone answers under them."""
    return [change for change in task_changes(fit.task_version, ledger) if change.kind != "guidelines"]


def changes_outdating_answers(version: int, ledger: Ledger) -> list[Change]:
    """List the task's changes after which the expert might answer otherwise. Answers follow a renamed label."""
    return [change for change in task_changes(version, ledger) if change.kind != "labels renamed"]


def expert_changes(then: str, ledger: Ledger) -> Iterator[Change]:
    """Yield the change of expert, if any. A person who labelled alone, under no name, is the first who was named."""
    people = ledger.state.people
    if people.today(then or people.first) != people.expert:
        yield Change("expert", f"{people.expert} became the expert")


def _of_a_student(fit: Fit, ledger: Ledger) -> Iterator[Change]:
    yield from changes_to_learn(fit, ledger)
    unlearnt = ledger.unlearnt_by(fit)
    if unlearnt:
        yield Change("unlearnt", joined([_PERSON_HAS, f"labelled or corrected {len(unlearnt):,} of the texts"]))


def _of_an_evaluation(saved: Evaluated, ledger: Ledger) -> Iterator[Change]:
    basis = saved.basis
    yield from _of_the_fit(basis, ledger)
    general = list(_of_any_result(basis, ledger))
    yield from general
    if saved.is_of_the_pool and not general:
        truths = labels_by_item(ledger.truths().values())
        marked = dict(zip(saved.ids, saved.truths, strict=True))
        changed = len(ledger.tasks.all_today(marked, basis.task).items() - truths.items())
        if changed:
            yield Change(
                "answers", joined([Message("the person has", "you have"), f"changed {changed:,} of its labels"])
            )
    if basis.file and basis.file.state(ledger.home) == "edited":  # its figures outlive a file that is only deleted
        yield Change("file", f"{basis.file.place(ledger.home)} has changed")


def _of_a_certificate(saved: Certified, ledger: Ledger) -> Iterator[Change]:
    basis = saved.basis
    general = list(_of_any_result(basis, ledger))
    if saved.input:
        general += [*expert_changes(basis.expert, ledger), *_of_the_input(saved.input, ledger)]
    yield from general
    if not general:
        changed = _answered_since(saved, ledger)
        if changed:
            what = f"answered or corrected {len(changed):,} more of the texts"
            yield Change("answers", joined([Message("the person", "you"), what]))
    yield from _of_the_written_file(basis, ledger)


def _of_the_input(read: CertifiedInput, ledger: Ledger) -> Iterator[Change]:
    """Yield an edit of the file. Its certificate outlives one that is deleted, or that next month's has replaced."""
    if read.file is None or read.file.state(ledger.home) != "edited":
        return
    later = [other.file.path for other in ledger.state.inputs[read.number :] if other.file]
    if read.file.path not in later:
        yield Change("pool", f"{read.name} changed")


def _answered_since(saved: Certified, ledger: Ledger) -> set[str]:
    """Give the items of a certificate's file whose answer is new. The checks of another file leave it as it is."""
    last = saved.basis.last_answer
    then = ledger.known_labels(last)
    now = ledger.known_labels()
    keys = {key for key, _ in labels_by_item(then.values()).items() ^ labels_by_item(now.values()).items()}
    changed = [now.get(key) or then[key] for key in keys]
    changed += [answer for answer in ledger.by_people(after=last) if answer.is_in_bulk]
    if not (changed and ledger.state.inputs):
        return item_ids(changed)
    number = saved.input.number if saved.input else POOL
    questions = [answer.question for answer in changed]
    checks = [question for question in questions if question.purpose == "certificate"]
    others = [question.item for question in questions if question.purpose != "certificate"]
    return item_ids(ledger.asked_for_file(number, checks)) | ledger.ids_in_file(number, others)


def _of_a_download(saved: Download, ledger: Ledger) -> Iterator[Change]:
    """Yield what outdates a download. Predictions show the people's labels, and a card quotes the evaluation."""
    basis = saved.basis
    yield from _of_the_fit(basis, ledger)
    yield from _of_any_result(basis, ledger)
    if ledger.by_people(after=basis.last_answer):
        yield Change("answers", "the person has answered more texts")
    if saved.finding != quoted_finding(ledger):
        yield Change("evaluation", "the evaluation changed")
    yield from _of_the_written_file(basis, ledger)


def _of_the_fit(basis: Basis, ledger: Ledger) -> Iterator[Change]:
    if basis.fits != ledger.fit_count():
        yield Change("retrained", filled("the {} has been trained again", STUDENT))


def _of_any_result(basis: Basis, ledger: Ledger) -> Iterator[Change]:
    """Yield the changes of the task, and for a result about the pool also those of its rows and of the expert."""
    state = ledger.state
    if not basis.is_sound:
        yield Change("earlier release", "imfl_pl has changed how it counts initial labels, old answers and repeats")
    yield from task_changes(basis.task, ledger)
    if basis.scope is None:
        return
    yield from expert_changes(basis.expert, ledger)
    changes = pool_changes(basis.scope, state.scope)
    if changes:
        yield from changes
    elif state.pool_file and state.pool_file.state(ledger.home) == "edited":
        yield Change("pool", Message("the pool's file changed", "your file changed"))


def _of_the_written_file(basis: Basis, ledger: Ledger) -> Iterator[Change]:
    found = basis.file.state(ledger.home) if basis.file else "same"
    if found != "same":
        yield Change("file", "that file has been edited" if found == "edited" else "that file is no longer there")
