"""The whole of `imfl certify`: asking the LLM and then the person until the goals are proved, and writing the file.

Each module of `goals/` says how its stated figure arises.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from imfl_pl.checks.certification.certificate import Certificate, certificate_of
from imfl_pl.checks.certification.certifying import Certifying
from imfl_pl.checks.certification.final_file import write_final_file
from imfl_pl.checks.certification.goals.recall import label_named
from imfl_pl.checks.certification.new_file import say_if_unlike
from imfl_pl.checks.certification.request import Recall, Request
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.errors import InputError, Message
from imfl_pl.launch import was_launched
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import basis_now
from imfl_pl.ledger.output_file import OutputFile
from imfl_pl.ledger.progress import is_waiting
from imfl_pl.ledger.stamps import Stamp
from imfl_pl.loop.fit import Fits
from imfl_pl.pool.input_file import InputFile
from imfl_pl.rounds.input_run import InputRun
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.tuning import prepare_student
from imfl_pl.sequences import as_list
from imfl_pl.tables.table import FileFormat, require_no_flags_of_a_file
from imfl_pl.tables.write import check_output


def certify(
    model: LightningModule,
    data: ActiveDataModule,
    make_trainer: Callable[[], Trainer] | None = None,
    *,
    output: str | Path,
    input: Any = None,
    text_columns: Sequence[str] = (),
    stated: FileFormat | None = None,
    accuracy: float | None = None,
    recall: str | Mapping[str, float] | None = None,
    margin: float | None = None,
    by: str | None = None,
    confidence: float = 0.9,
    max_human: int | None = None,
    max_llm: int | None = None,
    callbacks: Sequence[Callback] = (),
    run_dir: str | Path = DEFAULT_RUN_DIR,
    seed: int | None = None,
    reworded: bool = False,
    on_checked: Callable[[], None] | None = None,
    load_weights: bool = False,
) -> Certificate | None:
    """Write a finished run's pool, or an `input`, with a final label in every row. Returns None while it waits.

    The other arguments are those that `fit_rounds` had. `Annotation` says who labels, and `BudgetDecay` has the cap.

    Args:
        output: The file to write.
        input: Another file, a DataFrame or a list of texts, to certify by itself with all that the run has learnt.
        text_columns: Those of the `input`. Unset: the run's.
        stated: The format of the `input`, where it cannot be worked out and is not the pool's.
        accuracy: The share of the rows that must have the label which the person would give.
        recall: In place of `accuracy`, a label and the share of its rows to find, as in `{"relevant": 0.95}`.
        margin: Go on until each label's share is known within this, in place of `accuracy` or beside it.
        by: A column of the file. The shares are also given for each of its values, and the `margin` holds for those.
        confidence: The probability with which the statement holds, and the level of the shares' intervals.
        max_human: The most texts to ask the person about, on top of the run's rounds.
        max_llm: The most texts to ask the LLM about, on top of the rounds. Unset: 20,000 for an LLM that is free or
            has a cap, and none for any other.
        load_weights: Whether the `model` must hold the student's weights afterwards.

    Raises:
        InputError: A file or a setting is wrong, or the run is not finished.
        RunStopped: It cannot go on for now. Calling again resumes it.
    """
    output = Path(output).expanduser()
    fits = Fits(model, data, make_trainer, callbacks)
    to_find = None if recall is None else Recall.of(recall)
    request = Request(accuracy, to_find, margin, by, confidence, max_human, max_llm)
    other_file = _input_file(input, text_columns, stated)
    check_output(output)
    folder = RunFolder(run_dir)
    if not was_launched():  # or this may be a helper, which reads no file of the run's
        folder.require()
    if not data.task.labels:
        words = (
            f"`data.task` is {type(data.task).__name__}, whose answers are written and not chosen, so they cannot be "
            "certified. `imfl evaluate` measures the student, and `imfl predict` answers every row."
        )
        raise InputError(Message(words, "Answers that are written, and not chosen, cannot be certified."))
    if to_find:  # so that a mistyped label is refused before a model loads, or a new file is recorded
        label_named(to_find.label, data.task)

    def lead(run: Run) -> Certificate | None:
        file = OutputFile(folder, output, [*data.sources.paths, input])
        if load_weights:
            prepare_student(fits.model, run)
        if make_trainer or load_weights:
            fits.join(run)
            fits.ready_to_check(run)
        engine = Certifying(run, fits.model, fits.all_callbacks, request)
        if isinstance(run, InputRun) and run.is_new:
            say_if_unlike(run)
        engine.start(on_checked)
        certificate = _conclude(engine, file)
        if load_weights:
            fits.load_student(run)
        return certificate

    return fits.work(run_dir, seed, reworded, lead, other_file)


def _input_file(source: Any, text_columns: Sequence[str], stated: FileFormat | None) -> InputFile | None:
    if source is not None:
        return InputFile(source, as_list(text_columns), stated)
    require_no_flags_of_a_file(bool(text_columns), stated)
    return None


def _conclude(engine: Certifying, file: OutputFile) -> Certificate | None:
    """Ask until the goal is reached, and then write the file and save the statement."""
    ledger = engine.ledger
    request = engine.request
    read = engine.run.as_certified if isinstance(engine.run, InputRun) else None
    engine.state.begin_again_if_refuted(request.risk)
    file.check()  # again, since the run may read another recording now
    engine.run_rounds()  # which repeats `acquire` and `annotate`, until it `is_done` or waits for the person
    if is_waiting(ledger):
        return None
    with ledger.snapshot():
        basis = basis_now(ledger, is_of_the_pool=read is None)
        proof = engine.state.proof()
    certificate = certificate_of(engine, proof)
    write_final_file(engine.state, proof, file, request.is_about_shares)
    basis = replace(basis, file=Stamp.of(file.path, ledger.home))
    pending = engine.pending(proof)
    missed_goal = pending.outcome(proof).wanted if pending else ""
    ledger.add_result(replace(certificate.record(basis, str(file.path), missed_goal), input=read))
    return certificate
