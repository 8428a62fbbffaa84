"""What a run advises: from its report's findings, and from what its labels and random checks do not cover."""

from collections import Counter
from collections.abc import Iterator

from imfl_pl.errors import listed
from imfl_pl.items import SOURCES, Question
from imfl_pl.ledger.findings import (
    forget_llm as forget_llm,
    forget_settling as forget_settling,
    stopped_by as stopped_by,
)
from imfl_pl.ledger.freshness import (
    changes_outdating_answers,
    changes_since,
    changes_to_learn,
    in_words,
    pool_changes,
    standing_evaluation,
)
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import Finding, Report

_ROUGH_BELOW = 100  # texts
# Each finding, what the user can do about it, and what the run has done if it was told to act on it.
_FINDINGS: dict[Finding, tuple[str, str, str]] = {
    "useless_llm": (
        "Warning: the LLM is adding nothing. So far its answers do not help to foretell the person's.",
        "Try another annotator or clearer guidelines, or set `budget.stop_useless_llm` to stop paying for it.",
        "It is no longer asked, because `budget.stop_useless_llm` is true.",
    ),
    "settled": (
        "The student's predictions have settled.",
        "More labels at this pace are unlikely to change much; `budget.stop_when_settled` ends a run here.",
        "No new round is begun, because `budget.stop_when_settled` is true.",
    ),
}


def advice(ledger: Ledger) -> list[str]:
    with ledger.snapshot():
        report = ledger.outputs.report or Report(0)
        return [*about_rounds(ledger, report), *about_evaluating(ledger, report), *about_certifying(ledger)]


def about_rounds(ledger: Ledger, report: Report) -> list[str]:
    lines = []
    for finding, (found, to_do, done) in _FINDINGS.items():
        if finding == "useless_llm" and finding in report.findings and ledger.llm_name() is None:
            lines.append(f"{found} That holds for the best of `data.llm_columns`, so the run gives them little weight.")
        elif finding in report.findings:
            lines.append(f"{found} {done if stopped_by(ledger, finding) else to_do}")
    if report.llm_is_untested:
        lines.append(
            "There is too little evidence to say whether the LLM helps. That takes more texts which both it and the "
            "person have answered, of more than one label."
        )
    if ledger.state.llm_cut_short:
        lines.append(about_all_texts(ledger))
    return [*lines, *report.shortfalls, *_gaps(ledger)]


def about_all_texts(ledger: Ledger) -> str:
    """Say why the LLM has stopped short of the whole pool."""
    cut = ledger.state.llm_cut_short
    assert cut is not None
    if cut["reason"] == "cap":
        return (
            f"`budget.max_usd` did not stretch to the whole pool, so the LLM has answered a random part and left out "
            f"{cut['texts']:,} texts. To have it answer those, raise the cap and run `imfl fit` again."
        )
    return (
        f"The LLM added nothing on the person's texts, so it was not asked about the other {cut['texts']:,}. To have "
        "it answer those all the same, set `budget.stop_useless_llm` to false."
    )


def fixed_labels(ledger: Ledger) -> list[str]:
    return ledger.fixed_labels()


def counts_by_label(ledger: Ledger) -> dict[str, dict[str, int]]:
    """How many texts have each label or tag, by the source of their standing answer."""
    counts = Counter((name, a.source) for a in ledger.labels().values() for name in _names(a.label))
    return {name: {source: counts[name, source] for source in SOURCES} for name in fixed_labels(ledger)}


def _gaps(ledger: Ledger) -> Iterator[str]:
    fit = ledger.last_fit()
    if not fit or not (ledger.closed_rounds() or ledger.labels()):
        return
    changes = changes_to_learn(fit, ledger)
    if changes:
        yield f"The student is out of date, since {in_words(changes)}. `imfl fit` trains it again."
    labels = ledger.labels()
    trainable = ledger.trainable_ids()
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
    for purpose in ("holdout", "audit"):
        drawn = [question for question in questions if (question.purpose, question.source) == (purpose, "human")]
        if drawn and (since := _changes_since_drawn(drawn[0], ledger)):
            yield (
                f"The {purpose} is older than the data: it was drawn before {since}, so its figures say nothing "
                "about what is new. `imfl evaluate` measures the student on the pool as it is."
            )
        if drawn and drawn[0].chance is None and drawn[0].id > first_pick:
            yield (
                f"An earlier release drew the {purpose} from the texts that picking had left over. Those are the easy "
                "ones, so its figures are too high for new texts."
            )


def _changes_since_drawn(first: Question, ledger: Ledger) -> str:
    """Of the audit or the holdout, whose answers follow a label that is renamed."""
    changes = pool_changes(ledger.state.when_drawn(first.purpose).scope, ledger.state.scope)
    changes += changes_outdating_answers(ledger.tasks.version_of("questions", first.id), ledger)
    return " and before ".join(change.words for change in changes)


def about_evaluating(ledger: Ledger, report: Report) -> Iterator[str]:
    standing = standing_evaluation(ledger)
    if standing:
        yield " ".join([f"Evaluated: {standing.finding}", *standing.warnings])
    elif earlier := ledger.evaluations():
        yield f"Since the last evaluation {in_words(changes_since(earlier[-1], ledger))}. Run `imfl evaluate` again."
    else:
        is_rough = report.measured_on != "test set" and (not report.student or report.student.items < _ROUGH_BELOW)
        if is_rough and ledger.state.progress[0] == "done" and ledger.last_fit() and ledger.trainable_ids():
            yield "Before you rely on the student, have `imfl evaluate` measure it on a larger random sample."


def about_certifying(ledger: Ledger) -> Iterator[str]:
    saved = ledger.last_certificate()
    if not saved:
        return
    changes = changes_since(saved, ledger)
    if changes:
        yield f"The certificate of {saved.output} is out of date, since {in_words(changes)}. Run `imfl certify` again."
    elif saved.missed_goal:
        yield f"{100 * saved.missed_goal:g}% is not proved for {saved.output}. {saved.statement}"
    else:
        yield f"Certified in {saved.output}: {saved.statement}"


def _names(label: str | None) -> set[str]:
    """A label of tags names several."""
    return {str(label), *str(label).split("; ")}
