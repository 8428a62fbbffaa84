"""A run's student as its ledger describes it. Nothing here loads torch, so bad input is refused at once."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from imfl_pl.console import remark, say
from imfl_pl.errors import InputError
from imfl_pl.items import Answer, content_id
from imfl_pl.pool.saved_sample import sample_texts
from imfl_pl.run import Ledger, RunFolder
from imfl_pl.run.freshness import changes_since, in_words
from imfl_pl.run.handover import every_student, handed_over, notice_of, student_after
from imfl_pl.tasks import MultipleChoice, Task, build_task

_ENCODERS = ("EmbeddingProbe", "TunedEncoder")


class SavedStudent:
    """The one that the run hands over, or a `round`'s own. One of the user's own can be used only if `is_given`."""

    _columns: Mapping[str, Any]
    _learnt: Sequence[str]
    _peoples: Mapping[str, Sequence[Answer]]

    def __init__(self, run_dir: str | Path, is_given: bool = False, round: int | None = None) -> None:
        self.folder = RunFolder(run_dir)
        with self.folder.reading() as ledger:
            fits = ledger.fits()
            if ledger.state.selection:
                raise InputError(f"{run_dir} holds selected examples and no student. Prompt with them by `imfl icl`.")
            if not fits:
                raise InputError(f"{run_dir} has no trained student yet. Finish a round with `imfl fit` first.")
            if round is not None and round not in (rounds := sorted({fit.round for fit in fits})):
                raise InputError(f"--round is {round}, and {run_dir} has students of these rounds only: {rounds}.")
            fits = [fit for fit in fits if round is None or fit.round <= round]
            self.fit = student_after(fits) if round is None else fits[-1]
            self._earlier_fits = [fit for fit in every_student(fits) if fit != self.fit]
            self.notice = notice_of(fits[-1]) if round is None else None  # why this is not the last student
            if not ledger.trainable_ids(self.fit.last_answer):
                raise InputError(
                    f"The student of {run_dir} was trained on no label, so it could only guess. Label some texts, "
                    "raising the budget if need be, and run `imfl fit` again."
                )
            self.task = build_task(self.fit.student["task"]).also_known_as(ledger.tasks.former_names)
            self._columns, self._stated = ledger.state.columns, ledger.state.file_format
            self._rows_digest = ledger.state.rows_digest
            self._learnt = list(ledger.learnt_texts(self.fit.last_answer).values())
            self._peoples = _labels_of_people(ledger)
        if not is_given and self.fit.student["init_args"] is None:
            raise InputError(
                f"{run_dir} was trained with your own {self.fit.student['class_path']}, which only your code can "
                "build. From Python, use `imfl_pl.Predictor(run_dir, model)`."
            )

    @property
    def temperature(self) -> float:
        return float(self.fit.student.get("temperature", 1.0))

    @property
    def fields(self) -> list[str]:
        """The columns that `texts_of` joined into each text. None were if it had one, or a task has its own way."""
        columns = self._columns["text"]
        is_joined = len(columns) > 1 and type(self.task).texts in (Task.texts, MultipleChoice.texts)
        return list(columns) if is_joined else []

    def pool_texts(self, count: int) -> list[str]:
        """Random ones. Raises `ValueError` or `OSError` if the run's copy of the pool cannot be read."""
        return sample_texts(self.folder, self._rows_digest, count)

    def say_if_displaced(self) -> None:
        if self.notice:
            remark(self.notice)

    def say_if_behind(self) -> None:
        """Before it is used. An earlier round's student is meant to be behind."""
        self.say_if_displaced()
        with self.folder.reading() as ledger:
            last = ledger.fits()[-1]
            changes = changes_since(last, ledger) if self.fit in (last, handed_over(ledger)) else []
        if changes:
            say(f"Since this student was trained, {in_words(changes)}. For one that has learnt that, run `imfl fit`.")

    def require_an_encoder(self) -> None:
        if self._kind not in _ENCODERS:
            raise InputError(
                f"--model writes {' or '.join(_ENCODERS)}, and this run has {self._kind}. "
                "Export a LoRAModule with --merged, or with --adapter."
            )

    def require_a_language_model(self) -> None:
        if self.notice and self.fit.is_a_probe:
            raise InputError(f"A probe has no adapter. Export it with --model. {self.notice}")
        if "rank" not in (self.fit.student["init_args"] or {}) or self._kind in _ENCODERS:
            raise InputError(
                f"Only a LoRAModule can be exported as an adapter or merged, and this run has {self._kind}."
                + " Export it with --model." * (self._kind in _ENCODERS)
            )

    @property
    def _kind(self) -> str:
        return str(self.fit.student["class_path"].rpartition(".")[2])


def _labels_of_people(ledger: Ledger) -> dict[str, list[Answer]]:
    """By content id. A text has several where context tells its rows apart."""
    found: dict[str, list[Answer]] = {}
    for answer in ledger.labels().values():
        if answer.source == "human":
            found.setdefault(content_id(answer.item.text), []).append(answer)
    return found
