"""The methods paragraph: who and what labelled a file, how the texts were drawn, and what that proves."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from imfl_pl.checks.certification.final_file import label_sources
from imfl_pl.checks.certification.goals.base import Proved
from imfl_pl.checks.certification.methods.codebook import about_the_codebook, in_a_row
from imfl_pl.checks.certification.methods.models import about_the_models
from imfl_pl.checks.certification.methods.people import about_the_people
from imfl_pl.checks.certification.percents import percent, percent_down, percent_up
from imfl_pl.checks.certification.state import CertificateState, FileProof
from imfl_pl.errors import counted
from imfl_pl.items import Question
from imfl_pl.ledger.inputs import POOL
from imfl_pl.rounds.run import Run
from imfl_pl.stats.unchecked import unchecked_accuracy, unchecked_at_least


def methods_paragraph(
    state: CertificateState, proof: FileProof, outcomes: Sequence[Proved], missed_goal: str, confidence: float
) -> str:
    """Write it from the ledger. Its answers and models are the whole run's, and its rows are this file's."""
    run = state.run
    ledger = run.ledger
    texts = counted(int((proof.rows > 0).sum()), "distinct text")
    software = f"imfl_pl {version('imfl_pl')} (seed {run.seed})"
    sentences = [
        f"We labelled {counted(state.filled_rows, 'row')} ({texts}) with {software}.",
        *_about_other_files(run),
        *about_the_codebook(run.task, ledger.tasks),
        *about_the_people(ledger),
        *about_the_models(run),
        *_about_the_checks(run, missed_goal),
        *(outcome.method for outcome in outcomes if len(proof.unchecked)),
        *_about_the_rows(state, proof),
        *(f"{outcome.statement} {outcome.assumption}" for outcome in outcomes),
        *_about_the_model_alone(state, proof, confidence),
        "These figures take the expert's answers as the truth.",
    ]
    return " ".join(filter(None, sentences))


def _about_other_files(run: Run) -> Iterator[str]:
    """Say which of the run's answers were asked for this file, where the run has worked on others too."""
    ledger = run.ledger
    if not ledger.state.inputs:
        return
    own = len(_answered_checks(run))
    trained = "this file" if run.file_number == POOL else "another file"
    yield (
        f"The counts of answers below cover the whole project, which has several files: its training rounds were on "
        f"{trained}, and {counted(own, 'answer')} went to certifying this one."
    )


def _answered_checks(run: Run) -> list[Question]:
    """List the questions of this file's certificates that a person has answered, under any version of the task."""
    answered = {answer.question for answer in run.ledger.with_split().by_people()}
    return [question for question in run.checks("certificate") if question in answered]


def _about_the_checks(run: Run, missed_goal: str) -> Iterator[str]:
    """Count them as they were asked, since they may have been for an earlier goal, or all of one kind."""
    checks = run.ledger.asking_for_the_truth(_answered_checks(run))
    drawn = sum(question.chance is not None for question in checks)
    picked = len(checks) - drawn
    parts = []
    if picked:
        parts.append(
            f"{counted(picked, 'text')} that a model picked (as doubtful, or as likely to have a label sought)"
        )
    if drawn:
        parts.append(f"{counted(drawn, 'text')} drawn at random with known chances")
    yield f"To certify this file under the final codebook, the expert checked {in_a_row(parts or ['no further text'])}."
    if missed_goal:
        yield f"The checks stopped at a limit on their number, short of their aim ({missed_goal.lower()})."


def _about_the_rows(state: CertificateState, proof: FileProof) -> Iterator[str]:
    checked = int(proof.rows @ proof.is_answered)
    unchecked = state.filled_rows - checked
    if not unchecked:
        yield "In the final file, every row has the expert's own answer."
    else:
        words = f"The expert's {counted(checked, 'row')} and the model's {unchecked:,}"
        kept = unchecked - proof.rows @ (label_sources(state, proof) == "model")
        if kept:
            words += f" (of which {kept:,} keep a label that a person had given)"
        yield f"{words} make up the {state.filled_rows:,} rows of the final file."
    empty = int(proof.rows @ state.is_empty(proof.final))
    if empty:
        yield f"It has no label in {counted(empty, 'row')} whose text the expert skipped, or was expected to skip."


def _about_the_model_alone(state: CertificateState, proof: FileProof, confidence: float) -> Iterator[str]:
    if not len(proof.unchecked):
        return
    level = percent(confidence)
    estimate = unchecked_accuracy(proof, state.sample, proof.final != state.labels_before_checks, confidence)
    least = unchecked_at_least(proof, 1 - confidence)
    if estimate:
        yield (
            f"By the weighted errors of the random checks, the model's rows alone are about {estimate.value:.1%} right "
            f"({level} interval {percent_down(estimate.low)} to {percent_up(estimate.high)})."
        )
    else:
        yield "The accuracy of the model's rows alone was not measured."
    if least:
        yield f"The proof implies that, with {level} confidence, at least {percent_down(least)} of them are right."
