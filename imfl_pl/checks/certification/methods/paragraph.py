"""The methods paragraph: who and what labelled a file, how the texts were drawn, and what that proves."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from imfl_pl.checks.certification.final_file import label_sources
from imfl_pl.checks.certification.goals.base import Proved
from imfl_pl.checks.certification.methods.codebook import about_the_codebook
from imfl_pl.checks.certification.methods.models import about_the_models
from imfl_pl.checks.certification.methods.people import about_the_people
from imfl_pl.checks.certification.percents import percent, percent_down, percent_up
from imfl_pl.checks.certification.state import CertificateState, FileProof
from imfl_pl.errors import counted
from imfl_pl.ledger.inputs import POOL
from imfl_pl.rounds.run import Run
from imfl_pl.stats.unchecked import unchecked_accuracy, unchecked_at_least


def methods_paragraph(state: CertificateState, proof: FileProof, outcomes: Sequence[Proved], confidence: float) -> str:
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
        *(outcome.method for outcome in outcomes),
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
    asked = set(run.checks("certificate"))
    own = sum(answer.question in asked for answer in ledger.by_people())
    trained = "this file" if run.file_number == POOL else "another file"
    yield (
        f"The counts of answers below cover the whole project, which has several files: its training rounds were on "
        f"{trained}, and {counted(own, 'answer')} went to certifying this one."
    )


def _about_the_rows(state: CertificateState, proof: FileProof) -> Iterator[str]:
    checked = int(proof.rows @ proof.is_answered)
    unchecked = state.filled_rows - checked
    if not unchecked:
        yield "In the final file, every row has the expert's own answer."
        return
    words = f"The expert's {counted(checked, 'row')} and the model's {unchecked:,}"
    kept = unchecked - proof.rows @ (label_sources(state, proof) == "model")
    if kept:
        words += f" (of which {kept:,} keep a label that a person had given)"
    yield f"{words} make up the {state.filled_rows:,} labels of the final file."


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
