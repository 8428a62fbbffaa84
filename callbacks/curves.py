"""One TensorBoard run for all the rounds."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from torch.utils.tensorboard import SummaryWriter

from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.items import SOURCES
from imfl_pl.ledger import Fit
from imfl_pl.metrics import Scores, confusion

_PROMPTS_SHOWN = 3
_MOST_NAMED_LABELS = 20


class ContinuingLogger(TensorBoardLogger):
    """Each Trainer counts steps from 0. This logger adds the steps of the earlier fits."""

    def __init__(self, folder: Path, earlier_steps: int) -> None:
        super().__init__(folder.parent, name="", version=folder.name, default_hp_metric=False)
        self.earlier_steps = earlier_steps

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        super().log_metrics({k: v for k, v in metrics.items() if k != "epoch"}, self.earlier_steps + (step or 0))


class Curves:
    def __init__(self, data: ActiveDataModule) -> None:
        self.data = data

    def draw_round(self, fit: Fit, scores: Scores | None, truth: Sequence[int], loggers: Sequence[Logger]) -> None:
        ledger = self.data.ledger
        spending, budget = ledger.spending(), ledger.get("budget")
        by_round = {f"by_round/{name}": value for name, value in fit.metrics.items()}
        by_round |= {f"budget_left/{source}": budget[source] - ledger.spent(source) for source in SOURCES}
        by_round |= {"llm/usd": spending.usd, "llm/tokens": spending.input_tokens + spending.output_tokens}
        for logger in loggers:
            if not isinstance(logger, ContinuingLogger):
                logger.log_metrics(by_round, step=fit.round)
        # TensorBoard stops reading a file once a newer one appears, so an open logger's own writer is used.
        ours = next((logger for logger in loggers if isinstance(logger, ContinuingLogger)), None)
        writer = ours.experiment if ours else SummaryWriter(self.data.folder.curves)
        for tag, value in by_round.items():
            writer.add_scalar(tag, value, fit.round)
        for name, value in fit.metrics.items():
            writer.add_scalar(f"by_human_labels/{name}", value, ledger.spent("human"))
        if scores is not None:
            self._draw_scores(writer, scores, truth, fit.round)
        for number, (prompt, reply) in enumerate(ledger.exchanges(fit.round, _PROMPTS_SHOWN), 1):
            writer.add_text(f"llm/prompt_{number}", f"{_verbatim(prompt)}\n\nReply:\n\n{_verbatim(reply)}", fit.round)
        writer.flush() if ours else writer.close()

    def _draw_scores(self, writer: SummaryWriter, scores: Scores, truth: Sequence[int], number: int) -> None:
        from matplotlib.figure import Figure

        confidence, predicted = scores.probabilities.max(-1)
        right = predicted == torch.tensor(truth)
        for tag, values in {"all": confidence, "right": confidence[right], "wrong": confidence[~right]}.items():
            if len(values):
                writer.add_histogram(f"confidence/{tag}", values, number, bins=torch.linspace(0, 1.0001, 21).tolist())
        labels, counts = self.data.task.labels, confusion(scores, truth)
        figure = Figure(figsize=(5, 5), layout="constrained")
        axes = figure.subplots()
        axes.imshow(counts.numpy(), cmap="Blues")
        axes.set(xlabel="predicted", ylabel="true", title=f"Round {number}")
        if len(labels) <= _MOST_NAMED_LABELS:
            names = [label[:24] for label in labels]
            axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
            axes.set_yticks(range(len(names)), names, parse_math=False)
            for row, column in counts.nonzero().tolist():
                count = int(counts[row, column])
                axes.text(column, row, str(count), ha="center", color="white" if count > counts.max() / 2 else "black")
        writer.add_figure("confusion_matrix", figure, number, close=False)


def _verbatim(text: str) -> str:
    """TensorBoard reads Markdown, in which an indented block stays as it is."""
    return textwrap.indent(text or "(none)", "    ", lambda line: True)
