"""Trying the model on a typed text, and foreseeing a certificate's work. Both are errands, which change nothing."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from imfl_pl.checks.certification.request import Request
from imfl_pl.console import unsaid
from imfl_pl.errors import InputError
from imfl_pl.items import Item
from imfl_pl.ledger.freshness import basis_now
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.page.handlers import Fields, Json, field
from imfl_pl.page.site import Site
from imfl_pl.page.views.texts import item_view
from imfl_pl.project.config import Config
from imfl_pl.tables.table import Table
from imfl_pl.tasks import Task

if TYPE_CHECKING:
    from imfl_pl.predict.predictor import Predictor
    from imfl_pl.stats.forecast import Forecast

MOST_CHARACTERS = 20_000  # of a typed text, in all its boxes
_MOST_OTHERS = 2  # labels that are shown beside the likeliest


class _TypedRow(Table):
    def place(self, index: int) -> str:
        return self.name


def try_text(site: Site, person: str, fields: Fields) -> Json:
    ledger = site.ledger
    text = _text_of(field(fields, "cells", dict), ledger, site.task)
    return site.errands.result(fields, _predict, site.folder.path, ledger.fit_count(), text)


def forecast(site: Site, person: str, fields: Fields) -> Json:
    accuracy = field(fields, "accuracy", int | float)
    Request(accuracy)
    if not (site.task.labels and site.ledger.fit_count()):
        raise InputError("Only chosen labels can be certified, and only once a model has been trained.")
    basis = repr(basis_now(site.ledger))
    low, high = site.errands.result(fields, _texts_for, site.config.current(), basis, accuracy)
    return {"low": low, "high": high}


def boxes(ledger: Ledger, task: Task) -> list[Json]:
    """List the columns of which the run makes a text. Each gets a box."""
    texts = [{"column": name, "is_text": True} for name in ledger.state.columns["text"]]
    return texts + [{"column": name, "is_text": False} for name in task.input_columns]


def _text_of(cells: dict[str, object], ledger: Ledger, task: Task) -> str:
    """Read what was typed as the run reads a row of its file."""
    row = {box["column"]: str(cells.get(box["column"], "")) for box in boxes(ledger, task)}
    length = sum(map(len, row.values()))
    if length > MOST_CHARACTERS:
        raise InputError(f"The text has {length:,} characters. Shorten it to {MOST_CHARACTERS:,}.")
    table = _TypedRow("What you typed", list(row))
    table.add(1, row)
    (text,) = task.words_in(table, ledger.state.columns["text"])
    if not text:
        raise InputError("Type a text first.")
    return text


def _predict(run_dir: Path, fits: int, text: str) -> Json:
    """Give the model's answer, and for one choice among several its next likeliest, under today's names."""
    student = _student(run_dir, fits)
    task = student.task
    with unsaid():
        (prediction,) = student.predictions([text])
    chances = {prediction.label: prediction.probability}
    if task.takes_one_choice and prediction.distributions is not None:
        of_each = dict(zip(task.labels, task.soft_target(prediction.distributions), strict=True))
        others = sorted(set(task.choices(text)) - chances.keys(), key=lambda label: (-of_each[label], label))
        chances |= {label: of_each[label] for label in others[:_MOST_OTHERS]}
    with student.folder.reading() as ledger:
        names = {label: ledger.tasks.today(label, student.fit.task_version) for label in chances}
    for choice in item_view(Item("", text), task).get("choices", []):
        if "words" in choice:
            names[choice["value"]] = f"{choice['value']}. {choice['words']}"
    return {"answers": [{"label": names[label], "confidence": float(chance)} for label, chance in chances.items()]}


@functools.lru_cache(maxsize=1)
def _student(run_dir: Path, fits: int) -> "Predictor":
    """Keep the model loaded until the run has had more `fits`."""
    from imfl_pl.predict.predictor import Predictor

    return Predictor(run_dir)


def _texts_for(config: Config, basis: str, accuracy: float) -> tuple[int, int]:
    return _forecast(config, basis).texts_for(accuracy)


@functools.lru_cache(maxsize=1)
def _forecast(config: Config, basis: str) -> "Forecast":
    """Keep the slow part, which is the same for every accuracy, until the run has another `basis`."""
    from imfl_pl.project.project import Project

    with unsaid():
        return Project.of_config(config).forecast()
