"""The whole of `imfl certify`, for a program to call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lightning.pytorch import Callback, LightningModule

from imfl_pl.checks.certification.certificate import Certificate, certificate_of
from imfl_pl.checks.certification.engine import Certifying, Request
from imfl_pl.checks.certification.final_file import write_final_file
from imfl_pl.datamodule import ActiveDataModule, require_pieces
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import basis_now
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.ledger.results import Certified
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR, working_on
from imfl_pl.rounds.schedule import BudgetStep
from imfl_pl.stats.intervals import require_share
from imfl_pl.status.status import is_waiting
from imfl_pl.tables.write import check_output


def certify(
    model: LightningModule,
    data: ActiveDataModule,
    *,
    accuracy: float,
    output: str | Path,
    confidence: float = 0.9,
    max_human: int | None = None,
    max_llm: int | None = None,
    callbacks: Sequence[Callback] = (),
    run_dir: str | Path = DEFAULT_RUN_DIR,
    seed: int | None = None,
    reworded: bool = False,
    on_checked: Callable[[], None] | None = None,
) -> Certificate | None:
    """Write a finished run's pool with a final label in every row. Returns None while it waits for answers.

    The other arguments are those that `fit_rounds` had. `Annotation` says who labels, and `BudgetDecay` has the cap.

    Args:
        accuracy: The share of the rows that must have the label which the person would give.
        output: The file to write.
        confidence: The probability with which the statement holds, and the level of the shares' intervals.
        max_human: The most texts to ask the person about, on top of the run's rounds.
        max_llm: The most texts to ask the LLM about, on top of the rounds. Unset: 20,000 for an LLM that is free or
            has a cap, and none for any other.

    Raises:
        InputError: A file or a setting is wrong, or the run is not finished.
        RunStopped: It cannot go on for now. Calling again resumes it.
    """
    request = Request(accuracy, confidence, max_human, max_llm)
    output = Path(output).expanduser()
    require_pieces(model, data)
    check_request(request, RunFolder(run_dir), output)
    file = OutputFile(RunFolder(run_dir), output, data.sources.paths)
    if not data.task.labels:
        raise InputError(
            f"`data.task` is {type(data.task).__name__}, whose answers are written and not chosen, so they cannot be "
            "certified. `imfl evaluate` measures the student, and `imfl predict` answers every row."
        )
    annotation = next((one for one in callbacks if isinstance(one, AnnotationStep)), AnnotationStep())
    max_usd = next((one.max_usd for one in callbacks if isinstance(one, BudgetStep)), None)
    with working_on(run_dir, data, seed, reworded) as run:
        engine = Certifying(run, model, annotation, max_usd, request)
        ledger = run.ledger
        engine.start(on_checked)
        file.check()  # again, since the run may read another recording now
        engine.run_rounds()
        if is_waiting(ledger):
            return None
        with ledger.snapshot():
            basis = basis_now(ledger)
            proof, final = engine.proof()
        certificate = certificate_of(engine, proof, final)
        write_final_file(engine.book, proof, final, file)
        basis = replace(basis, file=Stamp.of(output, ledger.home))
        missed_goal = None if certificate.is_reached else accuracy
        ledger.add_result(Certified(basis, str(output), certificate.statement, missed_goal))
        return certificate


def check_request(request: Request, folder: RunFolder, output: Path) -> None:
    if request.accuracy != 1:
        require_share("--accuracy", request.accuracy)
    require_share("--confidence", request.confidence)
    require_at_least("--max_human", request.max_human, 0)
    require_at_least("--max_llm", request.max_llm, 0)
    check_output(output)
    folder.require()
