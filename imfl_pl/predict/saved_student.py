"""A run's student as its ledger describes it. Nothing here loads torch, so bad input is refused at once."""

import functools
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imfl_pl.console import remark, say
from imfl_pl.errors import InputError
from imfl_pl.items import Answer, content_id
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import changes_since, changes_to_learn, in_words
from imfl_pl.ledger.handover import handed_over, notice_of, student_after
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.saved_sample import sample_texts
from imfl_pl.tasks import MultipleChoice, Task
from imfl_pl.tasks.base import build_task

if TYPE_CHECKING:
    from imfl_pl.encoders.embeddings import Embedder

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
            self.notice = notice_of(fits[-1]) if round is None else None  # why this is not the last student
            if not ledger.trainable_ids(self.fit.last_answer):
                raise InputError(
                    f"The student of {run_dir} was trained on no label, so it could only guess. Label some texts, "
                    "raising the budget if need be, and run `imfl fit` again."
                )
            self.task = build_task(self.fit.student.task).also_known_as(ledger.tasks.former_names)
            self._columns = ledger.state.columns
            self._stated = ledger.state.file_format
            self._rows_digest = ledger.state.rows_digest
            self._learnt = list(ledger.learnt_texts(self.fit.last_answer).values())
            self._peoples = _labels_of_people(ledger)
        if not is_given and self.fit.student.init_args is None:
            raise InputError(
                f"{run_dir} was trained with your own {self.fit.student.class_path}, which only your code can "
                "build. From Python, use `imfl_pl.Predictor(run_dir, model)`."
            )

    @property
    def temperature(self) -> float:
        return float(self.fit.student.temperature)

    @functools.cached_property
    def embedder(self) -> "Embedder":
        """The run's encoder, which reads as it did when the student was trained."""
        from imfl_pl.encoders.embeddings import Embedder
        from imfl_pl.encoders.recipe import Recipe

        return Embedder(self.fit.student.encoder, Recipe(**self.fit.student.recipe))

    @property
    def is_an_encoder(self) -> bool:
        return self._kind in _ENCODERS

    def is_labelled(self, key: str) -> bool:
        """Say whether a person has labelled the text with this content id."""
        return key in self._peoples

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

    def check_asking(self, share: float, min_precision: float | None = None) -> None:
        """Raise `InputError` if the run's LLM cannot be asked about that share of some texts."""
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= share <= 1:
            raise InputError(f"--ask_llm is {share!r}. Give a share of the rows from 0 to 1, such as 0.3.")
        why = self.why_not_weighed(min_precision)
        if why:
            raise InputError(f"--ask_llm cannot be used, since {why}.")

    def why_not_weighed(self, min_precision: float | None = None) -> str | None:
        """Say what keeps an LLM's answers from being weighed with this student's, and what to do."""
        if not self.task.labels:
            return (
                f"the answers of {type(self.task).__name__} are written, and two of those cannot be weighed. "
                "`imfl evaluate` says whether the LLM is better than the student"
            )
        if min_precision is not None:
            return "--min_precision rests on an evaluation of the student alone. Leave that out to weigh an LLM in"
        with self.folder.reading() as ledger:
            if self.fit != handed_over(ledger):
                return "only the handed-over student is weighed with an LLM. Leave out --round, or make a new Predictor"
            changes = changes_to_learn(self.fit, ledger)
            if changes:
                return f"{in_words(changes)} after the student was trained. Train it again with `imfl fit`"
        return None

    def require_an_encoder(self) -> None:
        if not self.is_an_encoder:
            raise InputError(
                f"--model writes {' or '.join(_ENCODERS)}, and this run has {self._kind}. "
                "Export a LoRAModule with --merged, or with --adapter."
            )

    def require_a_language_model(self) -> None:
        if self.notice and self.fit.is_a_probe:
            raise InputError(f"A probe has no adapter. Export it with --model. {self.notice}")
        if "rank" not in self.fit.student.arguments or self._kind in _ENCODERS:
            raise InputError(
                f"Only a LoRAModule can be exported as an adapter or merged, and this run has {self._kind}."
                + " Export it with --model." * (self._kind in _ENCODERS)
            )

    @property
    def _kind(self) -> str:
        return str(self.fit.student.class_name)


def _labels_of_people(ledger: Ledger) -> dict[str, list[Answer]]:
    """By content id. A text has several where context tells its rows apart."""
    found: dict[str, list[Answer]] = {}
    for answer in ledger.labels().values():
        if answer.is_human:
            found.setdefault(content_id(answer.item.text), []).append(answer)
    return found
