"""The commands that prompt a frozen model: `select` picks its examples, and `icl` uses them."""

from collections.abc import Sequence
from pathlib import Path

from imfl_pl.cli.checks import LabelledColumns
from imfl_pl.cli.rounds import ending
from imfl_pl.cli.showing import as_progress, show, show_json
from imfl_pl.cli.studies import METHODS, settings_of
from imfl_pl.console import say, unsaid
from imfl_pl.errors import InputError
from imfl_pl.project.config import Config
from imfl_pl.project.status_text import ShownStatus
from imfl_pl.status.status import summarise
from imfl_pl.tables.read import read_input
from imfl_pl.tables.table import FileFormat


def select(overrides: list[str]) -> int:
    """Pick the examples for a frozen model's prompt and have them labelled, or resume doing so."""
    settings = settings_of(Config.of_arguments(overrides, "select"))
    from imfl_pl.icl import select_examples

    selection = settings.selection
    if selection is None:
        raise InputError(f"--method is not set. FastVoteK is a good start; all are: {', '.join(METHODS)}.")
    with as_progress():
        status = select_examples(
            selection,
            settings.datamodule,
            settings.annotation,
            on_checked=settings.save_config,
            **settings.run_arguments,
        )
    return ending(ShownStatus.of(status, settings.run_dir))


def icl(
    run: str | None = None,
    *,
    input: str | None = None,
    output: str | None = None,
    show_prompt: Sequence[str] | None = None,
    named: LabelledColumns,
    stated: FileFormat,
    overrides: list[str],
) -> None:
    """Prompt a frozen model with labelled examples. With no --input, print its metrics on the run's test set.

    The arguments of `imfl fit` apply too, on top of the run's own config. The prompt is set by --icl.retrieval,
    .shots, .nearest_last, .max_tokens, .calibrate, .channel, .samples, .temperature, .reasoning and .use, which
    `imfl select --help` explains. The examples are the run's, if there is one, and `data.initial_labels`.

    Args:
        run: The run's folder.
        input: Texts to predict. If they have labels, the metrics are printed.
        output: The input's rows, with `prediction` and `confidence` added.
        show_prompt: Print the prompt for a text, or for one of the pool's, and ask nothing.
    """
    if output and not input:
        raise InputError("--output needs --input.")
    if named.unmarked and not input:
        raise InputError("--unmarked needs --input; for the test set, give --data.task.unmarked.")
    config = Config.of_run(run, overrides, "icl") if run else Config.of_arguments(overrides, "icl")
    if input and Path(input).is_file():
        _check_columns(input, named, stated, config)
    settings = settings_of(config)
    from imfl_pl.icl import prompted_model

    run_dir = settings.run_dir
    parts = (settings.frozen, settings.datamodule, settings.prompting)
    with prompted_model(*parts, run_dir=run_dir, seed=settings.seed, max_usd=settings.budget.max_usd) as model:
        say(f"Prompting {model.title} with {len(model.examples):,} labelled examples (run folder: {run_dir}).")
        status = summarise(model.run.ledger)
        if status.selection and status.state != "done":
            say(f"The selection is not finished. `imfl select --run_dir {run_dir}` goes on with it.")
        if show_prompt is not None:
            show(model.prompt(" ".join(show_prompt)))
        elif not input:
            test = model.run.evaluation_set()
            if not test.items:
                raise InputError("There is no test set to measure on. Give --input, or set `data.test`.")
            show_json(model.measure(test))
        else:
            reading = named.with_format(stated)
            is_marked = not output or named.label_column or model.has_labels(input, **reading)
            if output:
                say(f"Wrote {model.predict_file(input, output, named.text_column, stated):,} rows to {output}.")
            if is_marked:
                show_json(model.test(input, **reading))


def _check_columns(input: str, named: LabelledColumns, stated: FileFormat, config: Config) -> None:
    """Refuse a column that a flag names and the file lacks, before torch loads."""
    needed = dict.fromkeys(named.text_column, "--text_column")
    if named.label_column:
        needed[named.label_column] = "--label_column"
    if needed:
        with unsaid():
            read_input(input, needed, stated, config.file_format())
