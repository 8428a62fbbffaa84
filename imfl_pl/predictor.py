"""Using a run's newest student."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule

from imfl_pl import weights
from imfl_pl.console import say
from imfl_pl.embeddings import Embedder
from imfl_pl.errors import InputError
from imfl_pl.items import Item, content_id
from imfl_pl.metrics import Prediction, predict
from imfl_pl.pool import labelled_set, read_items, read_labelled
from imfl_pl.run_folder import RunFolder
from imfl_pl.students import LoRAModule, Student
from imfl_pl.tables import FileFormat, Table, check_output, read_like, read_table, write_table
from imfl_pl.tasks import build_task


class Predictor:
    """The student of the run's last fit. Its weights load on first use, after the input has been checked.

    Args:
        run_dir: The run's folder.
        model: For a run with your own LightningModule: an instance, into which the weights are loaded.
    """

    def __init__(self, run_dir: str | Path, model: LightningModule | None = None) -> None:
        self.folder = RunFolder(run_dir)
        with self.folder.reading() as ledger:
            fit = ledger.last_fit()
            if fit is None:
                raise InputError(f"{run_dir} has no trained student yet. Finish a round with `imfl fit` first.")
            self.task = build_task(fit.student["task"]).also_known_as(ledger.get("renamed"))
            self._columns, self._stated = ledger.get("columns"), FileFormat(**ledger.get("format"))
            self._labelled = {content_id(answer.question.item.text) for answer in ledger.labels().values()}
        if model is None and fit.student["init_args"] is None:
            raise InputError(
                f"{run_dir} was trained with your own {fit.student['class_path']}, which only your code can build. "
                "From Python, use `imfl_pl.Predictor(run_dir, model)`."
            )
        self._fit, self._model, self._is_loaded = fit, model, False

    @property
    def model(self) -> LightningModule:
        if self._model is None:
            module, _, name = self._fit.student["class_path"].rpartition(".")
            self._model = getattr(importlib.import_module(module), name)(**self._fit.student["init_args"])
        if not self._is_loaded:
            if isinstance(self._model, Student):
                self._model.prepare(self.task, Embedder(self._fit.student["encoder"]))
            self._model.configure_model()
            weights.restore(self._model, self.folder.path / self._fit.checkpoint)
            self._is_loaded = True
        return self._model

    def predict(self, texts: Sequence[str]) -> list[tuple[str, float]]:
        """Each text's likeliest label, and its probability. A multiple-choice text ends with its options."""
        distinct = list(dict.fromkeys(texts))
        answers = [(one.label, one.probability) for one in self._predict(distinct)]
        by_text = dict(zip(distinct, answers, strict=True))
        return [by_text[text] for text in texts]

    def predict_file(
        self, source: Any, output: str | Path, text_columns: Sequence[str] = (), stated: FileFormat | None = None
    ) -> int:
        """Write every row of `source` with `prediction` and `confidence` added. A row with no text gets neither."""
        check_output(Path(output))
        self.folder.refuse_to_overwrite(Path(output))
        if Path(output).resolve() == Path(str(source)).resolve():
            raise InputError(f"{output} is the input file. Write to another path.")
        columns = text_columns or self._columns["text"]
        named = dict.fromkeys(columns, "--text_column")
        table = read_items(lambda needed: self._read(source, needed, stated), named, self.task)
        texts = self.task.texts(table, columns)
        if not all(texts) or table.blank_rows:
            say(f"{texts.count(''):,} rows have no text to predict; {table.blank_rows:,} blank ones are dropped.")
        predictions = iter(self.predict([text for text in texts if text]))
        rows = []
        for row, text in zip(table.rows, texts, strict=True):
            label, confidence = next(predictions) if text else (None, None)
            rows.append(
                [*(row.get(column, "") for column in table.columns), label, confidence and round(confidence, 6)]
            )
        names = list(table.columns)
        for added in ("prediction", "confidence"):
            names = [f"{name} (input)" if name.startswith(added) and added in names else name for name in names]
            names.append(added)
        write_table(Path(output), names, rows)
        return len(rows)

    def test(
        self, source: Any, text_columns: Sequence[str] = (), label_column: str = "", stated: FileFormat | None = None
    ) -> dict[str, float]:
        """The metrics on a labelled file."""
        columns = text_columns or self._columns["text"]
        table, label = read_labelled(
            lambda needed: self._read(source, needed, stated),
            dict.fromkeys(columns, "--text_column"),
            self.task,
            label_column or self._columns["label"],
        )
        test = labelled_set(table, columns, label, self.task)
        if len(test.items) < len(table.rows):
            say(f"{len(table.rows) - len(test.items):,} rows lack a text or a label and are left out.")
        if seen := sum(item.id in self._labelled for item in test.items):
            say(f"{seen:,} of these {len(test.items):,} texts were labelled in this run, so the metrics flatter it.")
        return self.task.metrics([one.label for one in self._predict([item.text for item in test.items])], test.labels)

    def save_pretrained(self, folder: str | Path, merged: bool = False) -> None:
        """Write the LoRA student as a peft adapter, or merged into a model that plain transformers loads."""
        target = Path(folder)
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{target} already exists. Give a new or an empty folder.")
        if "rank" not in (settings := self._fit.student["init_args"] or {}):
            raise InputError(f"Only a LoRAModule can be exported, and this run has {self._fit.student['class_path']}.")
        # A module of its own, since merging changes the weights. In bf16 it would also round the adapter away.
        model = LoRAModule(**settings | ({"precision": "fp32", "load_in_4bit": False} if merged else {}))
        model.prepare(self.task, Embedder(self._fit.student["encoder"]))
        model.configure_model()
        weights.restore(model, self.folder.path / self._fit.checkpoint)
        model.save_pretrained(target, merged)

    def _read(self, source: Any, needed: dict[str, str], stated: FileFormat | None) -> Table:
        needed = {name: setting.replace("data.label_column", "--label_column") for name, setting in needed.items()}
        if stated and stated != FileFormat():
            return read_table(source, needed, stated, "test")
        return read_like(source, needed, self._stated, "test")

    def _predict(self, texts: Sequence[str]) -> list[Prediction]:
        return predict(self.model, [Item(content_id(text), text) for text in texts], self.task)
