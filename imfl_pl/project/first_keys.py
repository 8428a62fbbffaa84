"""The settings that `Project(texts, question, labels)` stands for. They are those that `imfl init` would choose."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from imfl_pl.console import say
from imfl_pl.errors import InputError, listed, shown
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.pool.text_limits import Checked, sample_to_check
from imfl_pl.project import guessing
from imfl_pl.project.config import Config, flat
from imfl_pl.project.first_config import ENCODER_STUDENTS, chosen_encoder, student_for
from imfl_pl.project.own_parts import needs_own_code
from imfl_pl.sequences import as_list
from imfl_pl.tables.cells import texts_of
from imfl_pl.tables.read import read_table
from imfl_pl.tasks import Task
from imfl_pl.tasks.base import config_of
from imfl_pl.words import html_as_text


def task_keys(question: str | Task, labels: Sequence[str] | Mapping[str, str] | None, kind: str) -> dict[str, Any]:
    """Describe a task. `kind` is its class, where `question` is only the instruction."""
    if isinstance(question, Task):
        return dict(flat(config_of(question), "data.task"))
    if isinstance(labels, str) or (labels is None and kind == "Classification"):
        raise InputError(f'`labels` is {shown(labels)}. Give a list of them, as in ["billing", "shipping"].')
    keys: dict[str, Any] = {"data.task": kind, "data.task.instruction": question}
    if labels is not None:
        if any(map(pd.isna, labels)):
            raise InputError(f"`labels` has a missing value among {listed(labels)}. Leave it out, as `dropna` does.")
        keys["data.task.tags" if kind == "Tags" else "data.task.labels"] = list(map(str, labels))
    if isinstance(labels, Mapping):
        keys["data.task.descriptions"] = {str(label): meaning for label, meaning in labels.items()}
    return keys


def default_keys(config: Config, has_a_student: bool = False) -> dict[str, Any]:
    """Choose the columns of texts and ids, the encoder and the student, where `config` has not. A run keeps its own."""
    saved = Config().on_top_of(RunFolder(config.run_dir).config_path).given
    data = config.section("data")
    columns = as_list(data.get("text_column") or saved.get("data.text_column"))
    others = [name for key, names in data.items() if "_column" in key for name in as_list(names)]
    table = read_table(data["pool"], {}, config.file_format())
    if not columns:
        if "header_row" not in data:
            guessing.require_a_header(table)
        could_be = guessing.could_be_the_text(table, others)
        columns = guessing.text_columns(table, could_be)
        if not columns:
            raise InputError(f"Which of {listed(could_be)} holds the texts? Name it as `data.text_column`.")
        say(f"The texts are those of the column {listed(columns)}.")
    cells = texts_of(table, columns)
    texts = list(filter(None, cells)) or [""]  # a wrong column is refused when the run reads it
    sample = list(map(html_as_text, sample_to_check(texts)))
    keys: dict[str, Any] = {"data.text_column": columns}
    keys["data.id_column"] = saved.get("data.id_column") if saved else guessing.id_column(table, cells) or None
    if "data.encoder" not in config.given:
        keys["data.encoder"] = saved.get("data.encoder") or chosen_encoder(
            Checked(sample, len(texts)), "`data.encoder`"
        )
    if has_a_student or "model" in config.given:
        return keys
    if "model" in saved:
        return keys | {key: value for key, value in saved.items() if key.partition(".")[0] == "model"}
    if saved:
        raise needs_own_code(config.run_dir)
    student = student_for(None, config.given["data.task"].endswith(("Classification", "Tags")), sample)
    if student in ENCODER_STUDENTS:
        return keys | {"model": student}
    return keys | {"model": "LoRAModule", "model.name": student}
