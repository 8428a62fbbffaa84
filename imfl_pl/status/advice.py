"""What a run advises: from its report's findings, and from what its labels and random checks do not cover."""

import math
from collections import Counter
from collections.abc import Iterator

from imfl_pl.errors import STUDENT, Message, counted, filled, joined, listed, plainly
from imfl_pl.items import SOURCES, item_ids
from imfl_pl.ledger.findings import stopped_by
from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.freshness import (
    changes_outdating_answers,
    changes_since,
    changes_to_learn,
    in_words,
    pool_changes,
    standing_evaluation,
)
from imfl_pl.ledger.handover import notice_of
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import Finding, Report
from imfl_pl.ledger.results import Certified
from imfl_pl.status.splits import about_splits

_ROUGH_BELOW = 100  # texts
_DISPLACED = "The newest model did clearly worse than an earlier or a simpler one, so that one is used."
_OUTDONE = "The newest model seems clearly worse than an earlier or a simpler one. Evaluate it before you rely on it."
# Each finding, what the user can do about it, and what the run has done if it was told to act on it.
_FINDINGS: dict[Finding, tuple[str, str, str]] = {
    "useless_llm": (
        Message(
            "Warning: the LLM is adding nothing. So far its answers do not help to foretell the person's.",
            "The LLM is adding nothing. So far its answers do not help to foretell yours.",
        ),
        Message(
            "Try another annotator or clearer guidelines, or set `budget.stop_useless_llm` to stop paying for it.",
            "Try another LLM or clearer guidelines, or go on without it.",
        ),
        Message("It is no longer asked, because `budget.stop_useless_llm` is true.", "It is no longer asked."),
    ),
    "settled": (
        filled("The {}'s predictions have settled.", STUDENT),
        Message(
            "More labels at this pace are unlikely to change much; `budget.stop_when_settled` ends a run here.",
            "More labels at this pace are unlikely to change much. To stop here, lower the budget to what is given.",
        ),
        Message("No new round is begun, because `budget.stop_when_settled` is true.", "No new round is begun."),
    ),
}


def advice(ledger: Ledger) -> list[str]:
    """List all that the run has to say, a paragraph each."""
    with ledger.snapshot():
        report = ledger.last_report()
        return [*about_rounds(ledger, report), *about_evaluating(ledger, report), *about_certifying(ledger)]


def about_rounds(ledger: Ledger, report: Report) -> list[str]:
    """List what the rounds have found, and what their labels and random checks do not cover."""
    lines: list[str] = []
    for finding, (found, to_do, done) in _FINDINGS.items():
        if finding not in report.findings:
            continue
        if finding == "useless_llm" and ledger.llm_name() is None:
            columns = Message("`data.llm_columns`", "your file's columns of LLMs' answers")
            lines.append(
                filled("{} That holds for the best of {}, so the run gives them little weight.", found, columns)
            )
        else:
            lines.append(joined([found, done if stopped_by(ledger, finding) else to_do]))
    if report.llm_is_untested:
        lines.append(
            "There is too little evidence to say whether the LLM helps. That takes more texts which both it and the "
            "person have answered, of more than one label."
        )
    left_out = texts_left_out(ledger)
    if left_out:
        lines.append(about_all_texts(ledger, left_out))
    fit = ledger.last_fit()
    shortfall = _DISPLACED if fit and notice_of(fit) else _OUTDONE
    lines += [Message(line, shortfall) for line in report.shortfalls]
    if fit and (ledger.closed_rounds() or ledger.labels()):
        lines += [*_about_the_student(fit, ledger), *about_random_checks(ledger)]
    return [*lines, *about_splits(ledger)]


def texts_left_out(ledger: Ledger) -> int:
    """Count the texts that an LLM which was to answer all has stopped short of, unless people have since done them."""
    cut = ledger.state.llm_cut_short
    if not cut:
        return 0
    done = item_ids(answer for answer in ledger.by_people(cut.get("last_answer", 0)) if answer.was_sought_out)
    done -= item_ids(ledger.asked_for_inputs())
    return max(0, cut["texts"] - len(done - ledger.answered_by_the_llm()))


def about_all_texts(ledger: Ledger, texts: int) -> str:
    """Say why the LLM has left out so many texts of the pool."""
    cut = ledger.state.llm_cut_short
    assert cut is not None
    if cut["reason"] == "cap":
        return Message(
            f"`budget.max_usd` did not stretch to the whole pool, so the LLM has answered a random part and left out "
            f"{texts:,} texts. To have it answer those, raise the cap and run `imfl fit` again.",
            f"The cap did not stretch to the whole file, so the LLM has answered a random part and left out "
            f"{counted(texts, 'text')}. To have it answer those, raise the cap.",
        )
    return Message(
        f"The LLM added nothing on the person's texts, so it was not asked about the other {texts:,}. To have "
        "it answer those all the same, set `budget.stop_useless_llm` to false.",
        f"The LLM added nothing on the texts that you labelled, so it was not asked about the other {texts:,}.",
    )


def counts_by_label(ledger: Ledger) -> dict[str, dict[str, int]]:
    """Count the texts that have each label or tag, by the source of their standing answer."""
    counts = Counter((name, answer.source) for answer in ledger.labels().values() for name in _names(answer.label))
    return {name: {source: counts[name, source] for source in SOURCES} for name in ledger.fixed_labels()}


def _about_the_student(fit: Fit, ledger: Ledger) -> Iterator[str]:
    changes = changes_to_learn(fit, ledger)
    if changes:
        since = in_words(changes)
        yield Message(
            f"The student is out of date, since {since}. `imfl fit` trains it again.",
            f"The model is out of date, since {plainly(since)}.",
        )
    labels = ledger.labels()
    taught = {name for key in ledger.trainable_ids() & labels.keys() for name in _names(labels[key].label)}
    taught.update(part for answer in ledger.of_split_labels() for part in answer.parts)  # which `about_splits` covers
    missing = [name for name in ledger.fixed_labels() if name not in taught]
    if not taught:
        yield filled(
            "No text has a label to train on, so the {} is untrained. Raise the budget, and label some.", STUDENT
        )
    elif missing:
        yield filled(
            "There are no examples of {} to train on, so the {} has not learnt to give {}. {}",
            listed(missing),
            STUDENT,
            "it" if len(missing) == 1 else "them",
            Message(
                "Buy more labels, or add examples with `imfl import`.", "Search for examples, or label more texts."
            ),
        )


def about_random_checks(ledger: Ledger) -> Iterator[str]:
    """Say why the figures from the texts that the rounds set aside may not hold."""
    questions = ledger.questions()
    first_pick = next((question.id for question in questions if question.purpose == "train"), math.inf)
    for purpose in ("holdout", "audit"):
        first = next((question for question in questions if question.purpose == purpose and question.is_human), None)
        if first is None:
            continue
        changes = pool_changes(ledger.state.when_drawn(purpose).scope, ledger.state.scope)
        changes += changes_outdating_answers(ledger.tasks.version_of("questions", first.id), ledger)
        if changes:
            since = joined((change.words for change in changes), " and before ")
            yield Message(
                f"The {purpose} is older than the data: it was drawn before {since}, so its figures say nothing "
                "about what is new. `imfl evaluate` measures the student on the pool as it is.",
                f"The random texts that measure the model were set aside before {since.plain}, so they say nothing "
                "about what is new. An evaluation measures the model on your file as it is.",
            )
        if first.chance is None and first.id > first_pick:
            yield Message(
                f"An earlier release drew the {purpose} from the texts that picking had left over. Those are the easy "
                "ones, so its figures are too high for new texts.",
                "An earlier release set only easy texts aside to measure the model, so those figures are too high.",
            )


def about_evaluating(ledger: Ledger, report: Report) -> Iterator[str]:
    """Quote the standing evaluation, or else say why there should be one."""
    standing = standing_evaluation(ledger)
    if standing:
        yield " ".join(["Evaluated:", standing.finding, *standing.warnings])
        return
    earlier = ledger.evaluations()
    is_rough = report.measured_on != "test set" and (not report.student or report.student.items < _ROUGH_BELOW)
    if earlier:
        yield f"Since the last evaluation {in_words(changes_since(earlier[-1], ledger))}. Run `imfl evaluate` again."
    elif is_rough and ledger.state.progress[0] == "done" and ledger.fit_count() and ledger.trainable_ids():
        yield "Before you rely on the student, have `imfl evaluate` measure it on a larger random sample."


def about_certifying(ledger: Ledger) -> Iterator[str]:
    """Quote the last certificate of the pool and of each other file, and name the files that have none yet."""
    for saved in ledger.certificates():
        yield _about_a_certificate(saved, ledger)
    for one in ledger.uncertified_inputs():
        yield f"The checks of {one.name} have begun. To go on with them, run `imfl certify` with that --input again."


def _about_a_certificate(saved: Certified, ledger: Ledger) -> str:
    output = saved.output
    again = "Run `imfl certify` again."
    if saved.input:
        output += f" (from {saved.input.name})"
        again = "Run `imfl certify` with that --input again."
    changes = changes_since(saved, ledger)
    if changes:
        return f"The certificate of {output} is out of date, since {in_words(changes)}. {again}"
    if saved.missed_goal:
        return f"{saved.missed_goal} is not proved for {output}. {saved.statement}"
    return f"Certified in {output}: {saved.statement}"


def _names(label: str | None) -> set[str]:
    """Give the names that a label stands for. A label of tags names several."""
    return {str(label), *str(label).split("; ")}
