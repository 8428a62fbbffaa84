"""Using a run's student. torch is imported where it is first needed, so that a wrong file is refused at once."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from imfl_pl.console import say
from imfl_pl.device import running_on
from imfl_pl.encoders.limit import encoder_limit
from imfl_pl.errors import InputError, listed
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.pool.saved_rows import recorded_sources
from imfl_pl.pool.sources import Sources
from imfl_pl.pool.text_limits import TextLimit, sample_to_check
from imfl_pl.predict.decisions import likeliest
from imfl_pl.predict.file_columns import LLMColumnReader
from imfl_pl.predict.file_predictor import CheckedFile, FilePredictor, checked_texts
from imfl_pl.predict.promise import Promise, promise_about
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.sequences import take
from imfl_pl.stats.threshold import Threshold
from imfl_pl.status.label_scores import estimate
from imfl_pl.tables.spool import batched
from imfl_pl.tables.table import FileFormat
from imfl_pl.tables.whole import require_empty, write_whole_folder

if TYPE_CHECKING:
    from lightning.pytorch import LightningModule

    from imfl_pl.predict.unswayed import Unswayed
    from imfl_pl.rounds.held_texts import Stage
    from imfl_pl.students.prediction import Prediction


class Predictor(SavedStudent, FilePredictor):
    """Predicts with the student that the run hands over. A shipped one loads once the input has been checked.

    Args:
        run_dir: The run's folder.
        model: For a run with your own LightningModule: an instance, into which the weights are loaded at once.
        round: Use this round's own student instead.
        callbacks: For `ask_llm`, those that `fit_rounds` had: `Annotation` has the LLM, and `BudgetDecay` the cap. A
            run that was made by `imfl fit` needs none, since its config is saved.
    """

    def __init__(
        self,
        run_dir: str | Path,
        model: LightningModule | None = None,
        round: int | None = None,
        callbacks: Sequence[object] = (),
    ) -> None:
        super().__init__(run_dir, model is not None, round)
        self.callbacks = callbacks
        self._unswayed: Unswayed | None = None
        self._said: set[str] = set()
        if model is None:
            return
        from imfl_pl.students.compiled import unwrapped

        model = unwrapped(model)
        if self.is_a_rival_probe:
            Predictor(run_dir, model, self.fit.round)  # the module gets its own weights, and the probe predicts
            self.say_if_displaced()
        else:
            self.load_into(model)
            self.model = model

    @overload
    def predict(self, texts: Sequence[str], *, ask_llm: float | None = ...) -> list[tuple[str, float]]: ...

    @overload
    def predict(
        self, texts: Sequence[str], min_precision: float | None, confidence: float = ...
    ) -> list[tuple[str | None, float]]: ...

    def predict(
        self,
        texts: Sequence[str],
        min_precision: float | None = None,
        confidence: float = 0.9,
        *,
        ask_llm: float | None = None,
    ) -> Sequence[tuple[str | None, float]]:
        """Give each text's likeliest label, and its probability. A multiple-choice text ends with its options.

        With `min_precision`, the label is None where the evaluation cannot vouch for it. With `ask_llm`, the run's
        LLM is asked about at most that share of the texts, and its answers are weighed with the student's.
        """
        texts = checked_texts(texts, self.task)
        if ask_llm is not None:
            return [likeliest(self.task, chances) for chances in self._with_llm(texts, ask_llm, min_precision)]
        if min_precision is None:
            return [(one.label, one.probability) for one in self.predictions(texts, in_full=False)]
        promise = self._promise(sample_to_check(texts), min_precision, confidence)
        return [(label, one.probability) for label, one in self._kept(texts, promise)]

    def probabilities(self, texts: Sequence[str], *, ask_llm: float | None = None) -> list[dict[str, float]]:
        """For each text, give the probability of every label, tag or option. `ask_llm` is as for `predict`."""
        self._require_labels()
        if ask_llm is None:
            return [self._by_label(one.distributions) for one in self.predictions(texts)]
        return [self._by_label(chances) for chances in self._with_llm(checked_texts(texts, self.task), ask_llm)]

    def validate(self) -> dict[str, float]:
        """Give the metrics on the texts that were kept for validation, or else on the audit, or else as `test` does."""
        return self._measure_held("validate")

    def test(self, source: Any = None, *arguments: Any, **options: Any) -> dict[str, float]:
        """Give the metrics on a labelled file or DataFrame, or with no `source` on the run's test set or holdout."""
        return self._measure_held("test") if source is None else super().test(source, *arguments, **options)

    def _measure_held(self, stage: Stage) -> dict[str, float]:
        from imfl_pl.rounds.held_texts import held_texts
        from imfl_pl.rounds.run import Run

        with self.folder.reading() as ledger:
            run = Run(self.folder, ledger, 0, self.sources, self.task, copy.copy(self.embedder))
            test, words = held_texts(run, self.fit, stage)
        given = self._marked(test)
        right = estimate([float(ours == true) for ours, true in zip(given, test.labels, strict=True)])
        say(f"These figures are of {words}." + (f" The student is right on {right}." if self.task.labels else ""))
        return self.task.metrics(given, test.labels)

    @functools.cached_property
    def sources(self) -> Sources:
        """The files that the run last read."""
        with self.folder.reading() as ledger:
            sources = recorded_sources(ledger)
        if sources is None:
            raise InputError(f"{self.folder.path} has no record of its files. Name one with --input, or fit once more.")
        return sources

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what loads again on first use. A module of the user's own cannot, and so travels along."""
        loaded = {"embedder", "pool_reference"}
        if self.record.init_args is not None:
            loaded.add("model")
        return {name: value for name, value in vars(self).items() if name not in loaded} | {"_unswayed": None}

    def unswayed(self, ledger: Ledger) -> Unswayed | None:
        """Give the person's labels beside opinions that have not learnt them. They are worked out once."""
        from imfl_pl.predict.unswayed import unswayed_opinions

        if self._unswayed is None:
            self._unswayed = unswayed_opinions(self, ledger)
        return self._unswayed

    def _with_llm(self, texts: Sequence[str], share: float, min_precision: float | None = None) -> list[np.ndarray]:
        self.check_asking(share, min_precision)
        from imfl_pl.predict.with_llm import Part, RowsToPredict, weighed_rows

        rows = RowsToPredict(
            lambda: (Part(some, [""] * len(some)) for some in batched(texts)), len(texts), sample_to_check(texts)
        )
        with weighed_rows(self, self.callbacks, self.unswayed, rows, share) as results:
            return [chances for chances, _ in results]

    def threshold(self, min_precision: float, confidence: float = 0.9) -> Threshold:
        """Find from which probability on, with this `confidence`, so many are right. It takes a current evaluation."""
        return self._promise([], min_precision, confidence).threshold

    def _promise(self, texts: Sequence[str], min_precision: float, confidence: float) -> Promise:
        promise = promise_about(self, texts, min_precision, confidence)
        for line in promise.remarks:
            if line not in self._said:
                self._said.add(line)
                say(line)
        return promise

    def _kept(self, texts: Sequence[str], promise: Promise | None) -> Iterator[tuple[str | None, Prediction]]:
        """Give each text's prediction beside its label, which is None unless the `promise` keeps it."""
        for text, one in zip(texts, self.predictions(texts), strict=True):
            is_kept = promise is None or promise.keeps(text, one.probability)
            yield one.label if is_kept else None, one

    def predict_file(
        self,
        source: Any,
        output: str | Path,
        text_columns: Sequence[str] = (),
        stated: FileFormat | None = None,
        probabilities: bool = False,
        min_precision: float | None = None,
        confidence: float = 0.9,
        ask_llm: float | None = None,
    ) -> int:
        """Write every row of `source` with `prediction` and `confidence` added. A row with no text gets neither.

        `probabilities` adds a column `p_NAME` for each label, and `min_precision` leaves unsure predictions empty.
        `ask_llm` is as for `predict`, and adds the column `predicted_by`. So do the run's `data.llm_columns`, which
        are weighed in where the file has them. The last column, `exported_prediction`, is a copy for `imfl import`.
        A `source` of None is the pool's own file.
        """
        if source is None:
            pool = self.sources
            source = pool.pool
            text_columns = text_columns or pool.text_columns
            stated = pool.stated if stated in (None, FileFormat()) else stated
        if probabilities:
            self._require_labels()
        if ask_llm is not None:
            self.check_asking(ask_llm, min_precision)
        file = self._checked_file(source, output, text_columns, stated)
        promise = None if min_precision is None else self._promise(file.sample, min_precision, confidence)
        self.say_if_behind()
        labels = self._labels_on_offer(file) if probabilities else []
        if ask_llm is not None or self._weighs_columns(file, min_precision):
            count = self._write_with_llm(file, labels, ask_llm)
        elif labels or promise:
            count = self._write_in_full(file, labels, promise)
        else:
            count = self._write(file, self.predict)
        if not (promise and promise.covers_the_rows):
            self._say_if_unlike(file)
        return count

    def _write_in_full(self, file: CheckedFile, labels: Sequence[str], promise: Promise | None) -> int:
        """Write the predictions that the `promise` keeps, and the probabilities of the `labels`."""
        kept = 0

        def answer(texts: Sequence[str]) -> Iterator[list[Any]]:
            nonlocal kept
            for label, one in self._kept(texts, promise):
                kept += label is not None
                yield [label, one.probability, *self._chances_of(labels, one.distributions)]

        count = self._write(file, answer, [f"p_{label}" for label in labels])
        if promise and promise.threshold.least is not None:
            say(f"Kept {kept:,} of {file.with_text:,} predictions{promise.threshold.promise}")
        return count

    def _weighs_columns(self, file: CheckedFile, min_precision: float | None) -> bool:
        """Say whether the file has columns of LLMs' answers that can be weighed in. If they cannot, it says why."""
        with self.folder.reading() as ledger:
            columns = LLMColumnReader(self.task, ledger, file.table).authors
        if columns and (why := self.why_not_weighed(min_precision)):
            say(f"The LLMs' answers under {listed(columns)} are not weighed in, since {why}.")
            return False
        return bool(columns)

    def _write_with_llm(self, file: CheckedFile, labels: Sequence[str], share: float | None) -> int:
        """Write the predictions with LLMs' answers weighed in, and the probabilities of the `labels`."""
        from imfl_pl.predict.with_llm import rows_of_file, weighed_rows

        weighed = 0
        with weighed_rows(self, self.callbacks, self.unswayed, rows_of_file(self, file), share) as results:

            def answer(texts: Sequence[str]) -> Iterator[list[Any]]:
                nonlocal weighed
                for chances, is_weighed in itertools.islice(results, len(texts)):
                    weighed += is_weighed
                    source = "student+llm" if is_weighed else "student"
                    yield [*likeliest(self.task, chances), source, *self._chances_of(labels, chances)]

            count = self._write(file, answer, ["predicted_by", *(f"p_{label}" for label in labels)])
        say(f"An LLM's answer was weighed in for {weighed:,} of the {file.with_text:,} rows.")
        return count

    def text_limit(self) -> TextLimit | None:
        from imfl_pl.students import Student

        model = self.model
        if not isinstance(model, Student):
            return None
        limit = model.text_limit() or encoder_limit(model.embedder.name, model.embedder.recipe)
        return replace(limit, advice="What was cut did not count for their predictions.")

    def save_pretrained(self, folder: str | Path, merged: bool = False) -> None:
        """Write the LoRA student as a peft adapter, or merged into a model that plain transformers loads."""
        from imfl_pl.students import LoRAModule

        require_empty(Path(folder))
        self.require_a_language_model()
        self.say_if_behind()
        settings = self.record.arguments
        # A module of its own, since merging changes the weights. In bf16 it would also round the adapter away.
        if merged:
            settings = settings | {"precision": "fp32", "load_in_4bit": False}
        model = LoRAModule(**settings)
        with running_on("cpu" if merged else None):  # in fp32 it may take several times the memory that the GPU has
            self.load_into(model)
        with write_whole_folder(Path(folder)) as partial:
            model.save_pretrained(partial, merged, self.temperature, self.fields)

    def _require_labels(self) -> None:
        if not self.task.labels:
            raise InputError(
                f"--probabilities gives one for each label, and the answers of {type(self.task).__name__} are written, "
                "so it has none. Leave it out: `confidence` is that of the answer."
            )

    def _by_label(self, distributions: np.ndarray | None) -> dict[str, float]:
        return dict(zip(self.task.labels, self.task.soft_target(np.asarray(distributions)), strict=True))

    def _chances_of(self, labels: Sequence[str], distributions: np.ndarray | None) -> list[float]:
        return take(self._by_label(distributions), labels) if labels else []

    def _labels_on_offer(self, file: CheckedFile) -> list[str]:
        """List the labels that get a column. Of a question's 26 possible letters, it is those that some row has."""
        if self.task.suits_a_probe:
            return self.task.labels
        offered: set[str] = set()
        for _, texts in file.batches("Reading"):
            offered.update(*map(self.task.choices, filter(None, texts)))
        return [label for label in self.task.labels if label in offered]

    def _say_if_unlike(self, file: CheckedFile) -> None:
        from imfl_pl.predict.unlike import Likeness

        try:
            pool = self.pool_reference
        except (OSError, ValueError, TypeError) as error:
            return say(f"{file.table.name} is not compared with the pool: {error}.")
        likeness = Likeness(pool, file.sample)
        if likeness.strange:
            numbered = (zip(batch.numbers, texts, strict=True) for batch, texts in file.batches("Reading"))
            say(likeness.notice(file.table.name, numbered))
