"""The commands that measure a finished run: `evaluate`, `certify`, `validate` and `test`.

No function here has the name of one in `imfl_pl`, which jsonargparse would look up there, and so load torch.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from imfl_pl.cli.showing import WAITING, as_progress, show, show_json
from imfl_pl.console import is_muted, say
from imfl_pl.errors import InputError, listed
from imfl_pl.project.config import Config
from imfl_pl.project.project import Project
from imfl_pl.stats.intervals import require_share
from imfl_pl.tables.table import FileFormat, require_no_flags_of_a_file
from imfl_pl.tasks.form import Unmarked


@dataclass(frozen=True)
class LabelledColumns:
    """How a labelled file differs from the run's own.

    Args:
        text_column: Unset: the run's.
        label_column: Unset: the run's, or else `label`.
        unmarked: For tags, what a row with none is.
    """

    text_column: Sequence[str] = ()
    label_column: str = ""
    unmarked: Unmarked | None = None

    @property
    def are_given(self) -> bool:
        return any(vars(self).values())

    def with_format(self, stated: FileFormat) -> dict[str, Any]:
        """Give the arguments by which a predictor reads the file."""
        return {
            "text_columns": self.text_column,
            "label_column": self.label_column,
            "stated": stated,
            "unmarked": self.unmarked,
        }


def evaluate_run(
    run_dir: str,
    *,
    items: int | None = None,
    confidence: float = 0.9,
    input: str | None = None,
    html: str | None = None,
    with_texts: bool = False,
    json: bool = False,
    ask_llm: bool | None = None,
    named: LabelledColumns,
    stated: FileFormat,
    overrides: list[str],
) -> int | None:
    """Measure a run's student on random texts that the person labels, or on a labelled file.

    It prints a summary, and writes a page to send. Any --config FILE or --KEY VALUE is added to the run's own config,
    for instance to change who labels.

    Args:
        run_dir: The run's folder.
        items: How many texts. Unset: as last time, and at first 200.
        confidence: The level of the intervals.
        input: A file of texts with their labels, in place of a random sample.
        html: The page. Unset: evaluation.html in the run's folder.
        with_texts: List on the page the texts that it got wrong.
        json: Print one JSON object instead of the summary.
        ask_llm: Ask the run's LLM about the texts, to measure it too. Unset: only one that is free.
    """
    require_share("--confidence", confidence)
    project = Project.of_config(Config.of_run(run_dir, overrides, "evaluate"))
    options: dict[str, Any] = {"confidence": confidence, "html": html, "with_texts": with_texts, "ask_llm": ask_llm}
    with as_progress():
        if input is None:
            require_no_flags_of_a_file(named.are_given, stated)
            evaluation = project.evaluate(items=items, **options)
        else:
            unused = [] if ask_llm else overrides
            if items is not None:
                unused = ["--items", *unused]
            if unused:
                raise InputError(
                    f"--input measures on every row of the file and asks nobody, so leave out {listed(unused)}."
                )
            evaluation = project.evaluate_on(input, **options, **named.with_format(stated))
    if evaluation is None:
        return _waiting(project, json)
    _show_result(evaluation, json)
    if json:
        for line in [*(f"Warning: {warning}" for warning in evaluation.warnings), *evaluation.notes]:
            say(line)
    say(f"Wrote the page {evaluation.html}.")
    return None


def certify_run(
    run_dir: str,
    *,
    output: str,
    input: str | None = None,
    accuracy: float | None = None,
    recall: str | None = None,
    margin: float | None = None,
    by: str | None = None,
    confidence: float = 0.9,
    max_human: int | None = None,
    max_llm: int | None = None,
    json: bool = False,
    text_column: Sequence[str] = (),
    stated: FileFormat,
    overrides: list[str],
) -> int | None:
    """Write the pool's file or a new one with a label in every row, and a guarantee on its accuracy, shares or recall.

    It asks the LLM where that helps, and the person as little as it can. Any --config FILE or --KEY VALUE is added to
    the run's own config, as in --budget.max_usd 5.

    Args:
        run_dir: The run's folder.
        output: The file to write: .csv, .tsv, .xlsx, .json, .jsonl or .parquet.
        input: A new file to certify by itself, with all that the run has learnt. Unset: the pool's.
        accuracy: The share of rows that must be right, as in 0.95.
        recall: In place of --accuracy, a label and the share of its rows to find, as in relevant=0.95.
        margin: Go on until each label's share is known within this, as in 0.02. Alone, or beside another goal.
        by: A column. The shares are also given for each of its values, and --margin holds for those.
        confidence: That the guarantee holds.
        max_human: Ask the person about at most so many texts, on top of the rounds.
        max_llm: The same for the LLM. A paid one needs this or a cap.
        json: Print one JSON object instead of the summary.
        text_column: That of --input. Unset: the run's.
    """
    project = Project.of_config(Config.of_run(run_dir, overrides, "certify"))
    with as_progress():
        certificate = project.certify(
            accuracy,
            output=output,
            input=input,
            text_columns=text_column,
            stated=stated,
            recall=recall,
            margin=margin,
            by=by,
            confidence=confidence,
            max_human=max_human,
            max_llm=max_llm,
        )
    if certificate is None:
        return _waiting(project, json)
    say(f"Wrote {output}. For a methods paragraph, run `imfl status {run_dir} --methods`.")
    _show_result(certificate, json)
    return None


def validate(run_dir: str, *, round: int | None = None) -> None:
    """Measure a run's student on its validation texts, and print the metrics as JSON.

    Those are the texts that `data.validation_fraction` kept. If there are none, the audit serves, or else the test set.

    Args:
        run_dir: The run's folder.
        round: Use that round's student. Unset: the one that the run hands over.
    """
    predictor = Project.open(run_dir).predictor(round)
    predictor.say_if_displaced()
    show_json(predictor.validate())


def test(
    run_dir: str, *, input: str | None = None, round: int | None = None, named: LabelledColumns, stated: FileFormat
) -> None:
    """Measure a run's student on its test set or a labelled file, and print the metrics as JSON.

    Args:
        run_dir: The run's folder.
        input: Texts with their gold labels. Unset: the run's test set, or else its holdout.
        round: Use that round's student. Unset: the one that the run hands over.
    """
    if input is None:
        require_no_flags_of_a_file(named.are_given, stated)
    predictor = Project.open(run_dir).predictor(round)
    predictor.say_if_displaced()
    show_json(predictor.test(input, **named.with_format(stated)))


def _show_result(result: Any, as_json: bool) -> None:
    if as_json:
        show_json({"state": "done"} | asdict(result))
    else:
        show(result)


def _waiting(project: Project, as_json: bool) -> int:
    if is_muted():  # one of several processes, which reads no file of the run's
        return WAITING
    place = project.status().waiting_on
    if as_json:
        show_json({"state": "waiting", "waiting_on": place})
    else:
        show(f"{project.run_dir}: waiting on {place}")
    return WAITING
