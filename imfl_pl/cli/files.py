"""The commands that write a run's results to files, or read them back: `export`, `import` and `predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from imfl_pl.cli.showing import show
from imfl_pl.console import say
from imfl_pl.errors import InputError, listed, shown
from imfl_pl.project.config import Config
from imfl_pl.project.project import ModelFormat, Project
from imfl_pl.stats.intervals import require_share
from imfl_pl.tables.table import FileFormat
from imfl_pl.tables.whole import require_empty


def export(
    run_dir: str,
    *,
    output: str | None = None,
    all: bool = False,
    disagreements: bool = False,
    answers: bool = False,
    model: str | None = None,
    format: Literal["onnx", "sentence-transformers"] | None = None,
    adapter: str | None = None,
    merged: str | None = None,
    round: int | None = None,
) -> None:
    """Write a run's labels, or its model.

    Args:
        run_dir: The run's folder.
        output: The file for the labels: .csv, .tsv, .xlsx, .json, .jsonl or .parquet.
        all: Write every row of the pool, labelled or not, with your columns.
        disagreements: Write only the texts on which the people differ, with each answer.
        answers: Write every answer and note of each person and LLM, by name, with its time and how it was given.
        model: A folder for the probe or the tuned encoder, as a model that needs no part of this package.
        format: That of --model. Unset: onnx, which needs no torch.
        adapter: A folder for the LoRA student, as a standard peft adapter.
        merged: A folder for the LoRA student, as a model that plain transformers loads.
        round: Use that round's student. Unset: the one that the run hands over.
    """
    wanted: dict[ModelFormat, str | None] = {format or "onnx": model, "adapter": adapter, "merged": merged}
    folders = {kind: folder for kind, folder in wanted.items() if folder}
    if not (output or folders):
        raise InputError("give --output, --model, --adapter or --merged.")
    if answers and not output:
        raise InputError("--answers needs --output, the file to write them to.")
    if format and not model:
        raise InputError("--format is that of --model. Give that too, or leave it out.")
    if round is not None and not folders:
        raise InputError("--round chooses a model, and not labels. Leave it out.")
    project = Project.open(run_dir)
    for folder in folders.values():
        require_empty(Path(folder))
    if folders:
        from imfl_pl.predict.saved_student import SavedStudent  # which the labels need not wait for

        student = SavedStudent(run_dir, round=round)
        if model:
            student.require_an_encoder()
        if adapter or merged:
            student.require_a_language_model()
    if output:
        count = project.export_labels(output, all, disagreements, answers)
        say(f"Wrote {count:,} rows to {output}.")
        if disagreements and count:
            say("Put the right label in each row's `label`, and give the file to `imfl import` with --reviewed.")
    for kind, folder in folders.items():
        say(project.export(folder, kind, round))


def import_(
    run_dir: str,
    *,
    input: str,
    reviewed: bool = False,
    annotator: str | None = None,
    text_column: Sequence[str] = (),
    stated: FileFormat,
) -> None:
    """Read corrections from an edited export or predictions. They cost no budget; `imfl fit` trains on them.

    Args:
        run_dir: The run's folder.
        input: An export, predictions, or a file of ids and labels.
        reviewed: Every row counts as checked, changed or not.
        annotator: Who made the corrections. Unset: the login name.
        text_column: Unset: the run's.
    """
    project = Project.open(run_dir)
    result = project.import_labels(
        input, annotator=annotator, stated=stated, reviewed=reviewed, text_columns=text_column
    )
    for one in result.corrections:
        show(f"{one.item.id}  {one.old or '(no label)'} -> {one.new}  {shown(one.item.text)}")
    summary = f"Labels changed: {len(result.corrections)}."
    if reviewed:
        summary += f" Confirmed: {result.confirmed}."
    if result.notes:
        summary += f" Notes saved: {result.notes}."
    if (result.corrections or result.confirmed) and not project.status().selection:
        summary += " Run `imfl fit` to train on them."
    show(summary)
    if result.unrecorded:
        show(f"{result.unrecorded:,} unchanged rows are not recorded. If you checked them all, add --reviewed.")


def predict(
    run_dir: str,
    *,
    input: str | None = None,
    output: str,
    probabilities: bool = False,
    min_precision: float | None = None,
    confidence: float | None = None,
    ask_llm: float | None = None,
    round: int | None = None,
    text_column: Sequence[str] = (),
    stated: FileFormat,
    overrides: list[str],
) -> None:
    """Label a file with a run's student. Every row is kept, in order, with `prediction` and `confidence` added.

    With --ask_llm, any --config FILE or --KEY VALUE is added to the run's own config, as in --budget.max_usd 5.

    Args:
        run_dir: The run's folder.
        input: The texts. Unset: the pool's file.
        output: The file to write: .csv, .tsv, .xlsx, .json, .jsonl or .parquet.
        probabilities: Add a column p_NAME for each label.
        min_precision: Leave unsure predictions empty, so that at least this share of the others is right. It needs
            `imfl evaluate`.
        confidence: With which --min_precision holds. Unset: 0.9.
        ask_llm: Ask the run's LLM about at most this share of the rows, as in 0.3, and weigh its answers in.
        round: Use that round's student. Unset: the one that the run hands over.
        text_column: Unset: the run's.
    """
    if overrides and ask_llm is None:
        raise InputError(f"unrecognized arguments: {listed(overrides)}. `imfl predict --help` lists the flags.")
    if confidence is not None:
        require_share("--confidence", confidence)
        if min_precision is None:
            say("--confidence is that of --min_precision, and does nothing without it. Every prediction is kept.")
    count = Project.of_config(Config.of_run(run_dir, overrides, "predict")).predict_file(
        input,
        output,
        round=round,
        ask_llm=ask_llm,
        text_columns=text_column,
        stated=stated,
        probabilities=probabilities,
        min_precision=min_precision,
        confidence=confidence or 0.9,
    )
    say(f"Wrote {count:,} rows to {output}.")
