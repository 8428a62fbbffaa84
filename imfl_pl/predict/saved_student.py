"""A run's saved student. torch and the weights load on first use, so that bad input is refused at once."""

import functools
import pkgutil
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imfl_pl.console import remark, say
from imfl_pl.device import running_on
from imfl_pl.errors import STUDENT, InputError, Message, filled
from imfl_pl.items import Answer, Item, content_id
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.freshness import changes_since, changes_to_learn, in_words
from imfl_pl.ledger.handover import handed_over, notice_of, student_after
from imfl_pl.pool.saved_sample import sample_texts
from imfl_pl.pool.text_limits import MOST_CHECKED
from imfl_pl.predict.file_predictor import checked_texts
from imfl_pl.sequences import grouped, take
from imfl_pl.tasks import MultipleChoice, Task

if TYPE_CHECKING:
    from lightning.pytorch import LightningModule

    from imfl_pl.encoders.embeddings import Embedder
    from imfl_pl.predict.unlike import Reference
    from imfl_pl.students.prediction import Prediction

_ENCODERS = ("EmbeddingProbe", "TunedEncoder")


class SavedStudent:
    """Describes and runs the student that the run hands over, or else a `round`'s own.

    A module of the user's own is refused unless it `is_given`, since only their code can build it.
    """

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
                words = f"{run_dir} has no trained student yet. Finish a round with `imfl fit` first."
                raise InputError(Message(words, "There is no model yet. Label the first round's texts."))
            if round is None:
                fit = student_after(fits)
                self.notice = notice_of(fits[-1])  # why this is not the last student
            else:
                by_round = {fit.round: fit for fit in fits}
                if round not in by_round:
                    raise InputError(
                        f"--round is {round}, and {run_dir} has students of these rounds only: {sorted(by_round)}."
                    )
                fit = by_round[round]
                self.notice = None
            self._learnt = list(ledger.learnt_texts(fit.last_answer).values())
            if not self._learnt:
                words = (
                    f"The student of {run_dir} was trained on no label, so it could only guess. Label some texts, "
                    "raising the budget if need be, and run `imfl fit` again."
                )
                raise InputError(
                    Message(words, "The model has learnt no label. Raise the budget, and label some texts.")
                )
            self.fit = fit
            self.record = record = fit.student
            self.task = ledger.state.build_task(record.task)
            self._columns = ledger.state.columns
            self._stated = ledger.state.file_format
            self._rows_digest = ledger.state.rows_digest
            # A text has several where context tells its rows apart.
            self._peoples = grouped(ledger.human_labels().values(), lambda answer: content_id(answer.item.text))
        if not is_given and record.init_args is None:
            raise InputError(
                f"{run_dir} was trained with your own {record.class_path}, which only your code can "
                "build. Use your RoundsCLI's own subcommand, or from Python `imfl_pl.Predictor(run_dir, model)`."
            )
        self.temperature = float(record.temperature)
        self.is_an_encoder = record.class_name in _ENCODERS
        self.is_a_rival_probe = self.notice and fit.is_a_probe  # which has displaced the last fit's own student
        self._checkpoint = self.folder.path / fit.checkpoint

    @functools.cached_property
    def model(self) -> "LightningModule":
        """The student itself, with its weights."""
        from imfl_pl.students import weights

        weights.require_whole(self._checkpoint)
        model = pkgutil.resolve_name(self.record.class_path)(**self.record.arguments)
        self.load_into(model)
        return model

    def load_into(self, model: "LightningModule") -> None:
        """Give a new instance of the student its task and its weights."""
        from imfl_pl.students import Student, weights

        with running_on(self.record.accelerator):
            if isinstance(model, Student):
                model.prepare(self.task, self.embedder)
                model.read_as(self.record.identity[-1] or {})
            model.configure_model()
            weights.restore(model, self._checkpoint)

    def predictions(self, texts: Sequence[str], in_full: bool = True) -> "list[Prediction]":
        """Predict each text, with every label's probability. Unless `in_full`, unlikely labels' may be estimates."""
        from imfl_pl.students.prediction import predict

        texts = checked_texts(texts, self.task)
        items = [Item(content_id(text), text) for text in dict.fromkeys(texts)]
        with running_on(self.record.accelerator):
            found = predict(self.model, items, self.task, None if in_full else self.temperature)
        by_text = {item.text: one.at_temperature(self.temperature) for item, one in zip(items, found, strict=True)}
        return take(by_text, texts)

    @functools.cached_property
    def embedder(self) -> "Embedder":
        """The run's encoder, which reads as it did when the student was trained."""
        from imfl_pl.encoders.embeddings import Embedder
        from imfl_pl.encoders.recipe import Recipe

        return Embedder(self.record.encoder, Recipe(**self.record.recipe))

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
        """Draw random texts of the pool. Raises `ValueError` or `OSError` if the run's copy cannot be read."""
        return sample_texts(self.folder, self._rows_digest, count)

    @functools.cached_property
    def pool_reference(self) -> "Reference":
        """The words of the pool, to compare other texts with. It can fail as `pool_texts` does."""
        from imfl_pl.predict.unlike import Reference  # which loads scikit-learn

        return Reference.of(self.pool_texts(MOST_CHECKED))

    def say_if_displaced(self) -> None:
        """Say why this is not the run's last student, if it is not."""
        if self.notice:
            remark(self.notice)

    def say_if_behind(self) -> None:
        """Say what the run has gained since the student was trained. An earlier round's is meant to be behind."""
        self.say_if_displaced()
        with self.folder.reading() as ledger:
            last = ledger.fits()[-1]
            changes = changes_since(last, ledger) if self.fit in (last, handed_over(ledger)) else []
        if changes:
            how = Message("run `imfl fit`", "train it again")
            say(
                filled(
                    "Since this {} was trained, {}. For one that has learnt that, {}.", STUDENT, in_words(changes), how
                )
            )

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
        """Raise `InputError` unless `export_model` can write this student."""
        if not self.is_an_encoder:
            raise InputError(
                f"--model writes {' or '.join(_ENCODERS)}, and this run has {self.record.class_name}. "
                "Export a LoRAModule with --merged, or with --adapter."
            )

    def require_a_language_model(self) -> None:
        """Raise `InputError` unless this student has an adapter to export."""
        if self.is_a_rival_probe:
            raise InputError(f"A probe has no adapter. Export it with --model. {self.notice}")
        why = f"Only a LoRAModule can be exported as an adapter or merged, and this run has {self.record.class_name}."
        if self.is_an_encoder:
            raise InputError(f"{why} Export it with --model.")
        if "rank" not in self.record.arguments:
            raise InputError(Message(why, "This run has a model of your own, which only your own code can export."))
