"""What is logged after each round."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from imfl_pl.ledger.fits import Fit
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.ledger.report import Report
from imfl_pl.logs.run_logs import RunLogs
from imfl_pl.pool.pool import LabelledSet
from imfl_pl.rounds.run import Run
from imfl_pl.status.advice import advice
from imfl_pl.status.report_lines import report_lines
from imfl_pl.students.prediction import Prediction
from imfl_pl.tasks import Task

_PROMPTS_SHOWN = 3
_REPORT_ROWS = 10
_MOST_NAMED_LABELS = 20


def draw_round(run: Run, logs: RunLogs, steps: int, fit: Fit, predictions: Sequence[Prediction]) -> None:
    """Log the figures of a round whose fit took so many `steps`.

    The run's own folder also gets its first prompts, its report, and the `predictions` for the evaluation set. Those
    hold the user's texts, which another logger might send elsewhere.
    """
    ledger = run.ledger
    report = ledger.last_report()
    logs.log_round(fit.round, ledger.spent("human"), steps, _scalars(ledger, report), fit.metrics)
    writer = logs.own.experiment
    if predictions:
        _draw_predictions(run.task, writer, run.evaluation_set(fit.last_answer), predictions, fit.round)
    for number, (prompt, reply) in enumerate(ledger.exchanges(fit.round, _PROMPTS_SHOWN), 1):
        writer.add_text(f"llm/prompt_{number}", f"{_verbatim(prompt)}\n\nReply:\n\n{_verbatim(reply)}", fit.round)
    lines = [*report_lines(report, _REPORT_ROWS), *advice(ledger)]
    if lines:
        writer.add_text("report", _verbatim("\n".join(lines)), fit.round)
    writer.flush()


def _scalars(ledger: Ledger, report: Report) -> dict[str, float]:
    spending = ledger.spending()
    values: dict[str, float | None] = {}
    for source, budget in ledger.state.budget.labels.items():
        values[f"budget_left/{source}"] = budget - ledger.spent(source)
    values |= {
        "llm/usd": spending.usd,
        "llm/tokens": spending.input_tokens + spending.output_tokens,
        "report/llm_gain": report.llm_gain,
        "report/stability": report.stability,
    }
    for name, estimate in {"llm": report.llm, "student": report.student}.items():
        if estimate:
            values |= {f"audit/{name}_{part}": getattr(estimate, part) for part in ("accuracy", "low", "high")}
    return {tag: value for tag, value in values.items() if value is not None}


def _draw_predictions(
    task: Task, writer: SummaryWriter, test: LabelledSet, predictions: Sequence[Prediction], number: int
) -> None:
    marked = list(zip(test.items, test.labels, predictions, strict=True))
    decided = [(task.decisions(true), task.decisions(one.label)) for _, true, one in marked]
    confidence = np.array([one.probability for one in predictions])
    right = np.array([true == ours for true, ours in decided])
    for tag, values in {"all": confidence, "right": confidence[right], "wrong": confidence[~right]}.items():
        if len(values):
            writer.add_histogram(f"confidence/{tag}", values, number, bins=np.linspace(0, 1.0001, 21).tolist())
    for place, (item, true, one) in enumerate(marked[:_PROMPTS_SHOWN], 1):
        parts = (_verbatim(item.text), "Student:", _verbatim(one.label), "Gold:", _verbatim(true))
        writer.add_text(f"student/answer_{place}", "\n\n".join(parts), number)
    if task.labels:
        pairs = Counter(pair for true, ours in decided for pair in zip(true, ours, strict=True))
        writer.add_figure("confusion_matrix", _confusion_figure(pairs, f"Round {number}"), number, close=False)


def _confusion_figure(pairs: Counter[tuple[str, str]], title: str) -> Any:
    """Draw the confusion matrix of some counts of (true, predicted)."""
    from matplotlib.figure import Figure

    labels = sorted({label for pair in pairs for label in pair})
    counts = np.array([[pairs[true, ours] for ours in labels] for true in labels])
    side = 5 if len(labels) <= _MOST_NAMED_LABELS // 2 else 8
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(counts, cmap="Blues")
    axes.set(xlabel="predicted", ylabel="true", title=title)
    if len(labels) <= _MOST_NAMED_LABELS:
        names = [label[:24] for label in labels]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for row, column in np.argwhere(counts):
            count = counts[row, column]
            axes.text(column, row, str(count), ha="center", color="white" if count > counts.max() / 2 else "black")
    return figure


def _verbatim(text: str) -> str:
    """Indent a text, since TensorBoard reads Markdown, in which an indented block stays as it is."""
    return textwrap.indent(text or "(none)", "    ", lambda line: True)
