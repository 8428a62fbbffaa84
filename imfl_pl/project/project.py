"""The front door. The command line, the page and a notebook all do their work through a `Project`.

What loads torch, pandas or Arrow is imported where it is needed, so that bad input is refused at once, and an export
of labels is quick.
"""

from __future__ import annotations

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from imfl_pl.console import each_remark_once, say
from imfl_pl.device import running_on
from imfl_pl.errors import InputError, listed
from imfl_pl.items import content_id
from imfl_pl.label_files.corrections import Imported, import_file
from imfl_pl.label_files.export import export_labels
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.project.config import Config, flat, run_dir_for
from imfl_pl.project.own_parts import OwnParts, needs_own_code
from imfl_pl.project.page_command import run_page
from imfl_pl.project.status_text import ShownStatus, ShownText
from imfl_pl.sequences import as_list
from imfl_pl.status.status import read_status
from imfl_pl.tasks import Task

if TYPE_CHECKING:
    from lightning.pytorch import Callback, LightningModule, Trainer
    from pandas import DataFrame

    from imfl_pl.annotators.functions import Labeller
    from imfl_pl.checks.evaluation.shown import ShownEvaluation
    from imfl_pl.predict.predictor import Predictor
    from imfl_pl.project.results import CertifiedRows
    from imfl_pl.project.settings import Settings
    from imfl_pl.stats.forecast import Forecast

ModelFormat = Literal["onnx", "sentence-transformers", "adapter", "merged"]
_TABLE_KEYS = ("data.pool", "data.test", "data.initial_labels")


@contextlib.contextmanager
def _job() -> Iterator[None]:
    """Leave the process as the job found it: its remarks and its choice of device end with it."""
    with each_remark_once(), running_on(None):
        yield


class Project:
    """Some texts, a question about them, and the run that labels them.

    Args:
        texts: A DataFrame, a path, a list of texts or a `datasets.Dataset`. Any but a path is saved in the run.
        question: What a label answers. Or a whole task, such as `Tags(...)`, which has its own labels.
        labels: The allowed answers. A dict also says what each of them means.
        run_dir: The run's folder. If it holds a run, that goes on under these settings. `open` keeps the saved ones.
        config: The keys of a YAML config, dotted or nested, as in `{"budget.human": 80}`.
        expert: A function from a text to its true label, or to None for a skip. With none, the config says who labels.
        llm: A function from a text to a label or a reply, in place of the config's `annotation.llm`.
        model: Your own LightningModule, as for `fit_rounds`. It holds the run's weights after `fit`.
        make_trainer: As for `fit_rounds`, in place of the config's `trainer`.
        callbacks: As for `fit_rounds`. A `BudgetDecay`, `Acquisition` or `Annotation`, here or in the Trainer, takes
            the place of that section of the config.
        collate: As for `ActiveDataModule`.

    Raises:
        InputError: The texts or a setting are wrong. Every method raises it too, before any money is spent.
    """

    config: Config
    expert: Labeller | None = None
    llm: Labeller | None = None
    _own = OwnParts()
    _frame: DataFrame | None = None  # the user's own, whose types its saved copy may not keep

    @_job()
    def __init__(
        self,
        texts: Any,
        question: str | Task,
        labels: Sequence[str] | Mapping[str, str] | None = None,
        run_dir: str | Path | None = None,
        config: Mapping[str, Any] | None = None,
        *,
        expert: Labeller | None = None,
        llm: Labeller | None = None,
        model: LightningModule | None = None,
        make_trainer: Callable[[], Trainer] | None = None,
        callbacks: Sequence[Callback] = (),
        collate: Callable[..., Any] | None = None,
    ) -> None:
        from imfl_pl.project import first_keys, frames

        is_a_path = isinstance(texts, str | Path)
        keys = self._without_objects(config, expert, llm, OwnParts(model, make_trainer, callbacks, collate))
        folder = RunFolder(run_dir_for(run_dir or keys.get("run_dir"), texts if is_a_path else "run"))
        keys = first_keys.task_keys(question, labels, keys.get("data.task", "Classification")) | keys
        if not is_a_path:
            texts = self._frame = frames.as_frame(texts)
        keys |= {"data.pool": texts, "run_dir": folder.path}
        keys = _with_tables_saved(keys, folder)
        defaults = first_keys.default_keys(Config().with_keys(keys), self._own.model is not None)
        self.config = Config().with_keys(defaults | keys)
        self.settings()  # which refuses a wrong key now

    @classmethod
    def open(
        cls,
        run_dir: str | Path,
        config: Mapping[str, Any] | None = None,
        *,
        expert: Labeller | None = None,
        llm: Labeller | None = None,
        model: LightningModule | None = None,
        make_trainer: Callable[[], Trainer] | None = None,
        callbacks: Sequence[Callback] = (),
        collate: Callable[..., Any] | None = None,
    ) -> Self:
        """Open a run, with any `config` on top of the one that it has saved. Objects are not saved with it."""
        project = cls.of_config(Config.of_run(run_dir))
        keys = project._without_objects(config, expert, llm, OwnParts(model, make_trainer, callbacks, collate))
        project.config = project.config.with_keys(_with_tables_saved(keys, project._folder))
        return project

    @classmethod
    def of_config(cls, config: Config) -> Self:
        """Make the project that a command line describes."""
        project = cls.__new__(cls)
        project.config = config
        return project

    @functools.cached_property
    def run_dir(self) -> Path:
        """The run's folder."""
        return self.config.run_dir

    @property
    def _folder(self) -> RunFolder:
        return RunFolder(self.run_dir)

    def __repr__(self) -> str:
        return f"<Project in {self.run_dir}>"

    def status(self) -> ShownStatus:
        """Say where the run stands. It is safe while another process works on it."""
        return ShownStatus.of(read_status(self.run_dir), self.run_dir)

    @_job()
    def plan(self) -> str:
        """Describe what was read, the quotas, a prompt and the cost to expect. It spends and writes nothing."""
        settings = self.settings()
        from imfl_pl.project.plan import plan_text

        return ShownText(plan_text(settings))

    @_job()
    def fit(self, expert: Labeller | None = None, llm: Labeller | None = None) -> ShownStatus:
        """Run the rounds, or resume them, until they are done or wait for a sheet to be filled in.

        `expert` answers in this call only. `llm` stays the project's LLM, for evaluating and certifying too.
        """
        self.llm = llm or self.llm
        settings = self.settings(expert)
        from imfl_pl.loop.fit import fit_rounds

        if settings.selection:
            say("`method` is for `imfl select`, and does nothing here. A fit picks by `acquisition.strategy`.")

        def on_checked() -> None:
            settings.save_config()
            self.on_checked(settings)

        status = fit_rounds(
            settings.model,
            settings.datamodule,
            settings.make_trainer,
            callbacks=settings.callbacks,
            on_checked=on_checked,
            load_weights=self._own.model is not None,
            **settings.run_arguments,
        )
        return ShownStatus.of(status, settings.run_dir)

    def label(self, port: int | None = None, browser: bool = True) -> ShownStatus:
        """Run the rounds with the labelling page, until you interrupt the call. It prints the page's link."""
        if self._own:
            raise InputError("The page runs in another process, so its `model` and `trainer` must be the config's.")
        if self.llm:
            raise InputError("The page runs in another process, so its LLM must be the config's `annotation.llm`.")
        run_page(self.config, port, browser)
        self.config = Config.of_run(self.run_dir)  # on the page, labels and people can be added
        return self.status()

    @_job()
    def evaluate(
        self, expert: Labeller | None = None, *, ask_llm: bool | None = None, **options: Any
    ) -> ShownEvaluation | None:
        """Measure the student on random texts that the expert labels. Returns None while it waits for a sheet.

        The `options` are `items`, `confidence`, `html` and `with_texts`, as for `imfl_pl.evaluate`.
        """
        settings = self.settings(expert)
        from imfl_pl.checks.evaluation.evaluate import evaluate

        if ask_llm:
            settings.keep_named_cap()
        return evaluate(
            settings.model,
            settings.datamodule,
            settings.make_trainer,
            callbacks=settings.callbacks,
            on_checked=lambda: self.on_checked(settings),
            load_weights=self._own.model is not None,
            ask_llm=ask_llm,
            **settings.run_arguments,
            **options,
        )

    @_job()
    def evaluate_on(self, labelled: Any, *, ask_llm: bool | None = None, **options: Any) -> ShownEvaluation:
        """Measure the student on a labelled DataFrame or file. The `options` are those of `imfl_pl.evaluate_file`."""
        from imfl_pl.checks.evaluation.labelled_file import evaluate_file

        callbacks = self._callbacks_to_ask_with() if ask_llm else []
        file = _as_file(labelled, self._folder)
        return evaluate_file(self.run_dir, file, self._own_module(), ask_llm=ask_llm, callbacks=callbacks, **options)

    @_job()
    def certify(
        self,
        accuracy: float | None = None,
        expert: Labeller | None = None,
        *,
        input: Any = None,
        output: str | Path | None = None,
        **options: Any,
    ) -> CertifiedRows | None:
        """Label every row, so that at least the share `accuracy` is right. Returns None while it waits for a sheet.

        The rows are the pool's, or those of an `input`: a DataFrame, a path or a list of texts, which is certified by
        itself. They are the result's `table`, and are written to `output` if you name one. The `options` are
        those of `imfl_pl.certify`, where the way to the bound begins. They name other goals, as in `margin=0.02,
        by="region"` or `recall={"relevant": 0.95}`, and the `confidence`, `max_human` and `max_llm`.
        """
        settings = self.settings(expert, needs_a_student=False, reads_the_pool=input is None)
        from imfl_pl.checks.certification.certify import certify
        from imfl_pl.project import frames
        from imfl_pl.project.results import CertifiedRows
        from imfl_pl.tables.frames import TEXT, is_a_column

        def on_checked() -> None:
            settings.cap.note(settings.datamodule.run.ledger)
            self.on_checked(settings)

        frame = self._frame
        name = "final"
        if input is not None:
            frame = None if isinstance(input, str | Path) else frames.as_frame(input)
            if is_a_column(input):
                options["text_columns"] = [TEXT]
            input = _as_file(input if frame is None else frame, self._folder)
            name += "-" + content_id(str(Path(input).expanduser().absolute()))[-8:]
        file = output or self._folder.downloads / f"{name}.parquet"
        certificate = certify(
            settings.model,
            settings.datamodule,
            self._own.make_trainer,
            input=input,
            accuracy=accuracy,
            output=file,
            callbacks=settings.callbacks,
            on_checked=on_checked,
            **settings.run_arguments,
            **options,
        )
        if certificate is None:
            return None
        rows = CertifiedRows(certificate, Path(file), settings.datamodule, frame)
        if output is None:
            rows.table  # noqa: B018  # read now, since the next certificate will replace that file
        return rows

    @_job()
    def forecast(self) -> Forecast:
        """Foresee how many texts `certify` will ask about, as in `forecast().texts_for(0.95)`.

        It asks nobody, spends nothing and leaves the ledger as it is.
        """
        settings = self.settings(needs_a_student=False)
        from imfl_pl.checks.certification.forecast import forecast

        with self._folder.reading() as ledger, ledger.snapshot():
            return forecast(settings.datamodule.open(self._folder, ledger, settings.seed), settings.model)

    def predict(self, texts: Any, **options: Any) -> DataFrame:
        """Give the rows of a DataFrame, a list or a file, with `prediction` and `confidence` added.

        The `options` are those of `predict_file`.
        """
        from imfl_pl.project import frames
        from imfl_pl.tables.frames import TEXT, as_parquet, is_a_column
        from imfl_pl.tables.read import read_like, read_long

        if is_a_column(texts):
            options["text_columns"] = [TEXT]
        needed = dict.fromkeys(options.get("text_columns") or as_list(self.config.given.get("data.text_column")), "")
        stated = options.pop("stated", None)
        read = functools.partial(
            read_long if stated else read_like, needed=needed, stated=stated or self.config.file_format()
        )
        frame = frames.as_frame(texts, read)
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, "frame.parquet")
            output = Path(scratch, "predictions.parquet")
            source.write_bytes(as_parquet(frame))
            self.predict_file(source, output, **options)
            return frames.with_predictions(frame, output)

    @_job()
    def predict_file(
        self,
        source: str | Path | None,
        output: str | Path,
        *,
        round: int | None = None,
        ask_llm: float | None = None,
        **options: Any,
    ) -> int:
        """Write a file's rows with their predictions, in bounded memory. Returns how many there are.

        `round` names another student than the one handed over. The rest is as for `Predictor.predict_file`.
        """
        predictor = self.predictor(round)
        try:
            if ask_llm is not None:
                predictor.check_asking(ask_llm, options.get("min_precision"))
                predictor.callbacks = self._callbacks_to_ask_with()
            return predictor.predict_file(source, output, ask_llm=ask_llm, **options)
        finally:
            if round is not None and self._own.model is not None:
                self.predictor()  # which gives the user's module the run's weights back

    def export(self, folder: str | Path, format: ModelFormat | None = None, round: int | None = None) -> str:
        """Write the student to a new folder, as a model that needs no part of this package. Returns an account of it.

        By default, an encoder is written as `onnx`, and a language model as an `adapter`.
        """
        from imfl_pl.predict.predictor import Predictor

        predictor = Predictor(self.run_dir, round=round)
        format = format or ("onnx" if predictor.is_an_encoder else "adapter")
        if format != "adapter" and format != "merged":
            from imfl_pl.predict.shipping.export import export_model

            agreement = export_model(self.run_dir, folder, format, round)
            return ShownText(f"Wrote the model to {folder}. {agreement} README.md there says how to use it.")
        predictor.save_pretrained(folder, format == "merged")
        about = f"Wrote the model to {folder}. Its prompt and labels are in imfl.json there."
        if predictor.fields:
            about += f"\nIt reads the columns {listed(predictor.fields)} as one text. imfl.json says how to join them."
        return ShownText(about)

    def export_labels(
        self, output: str | Path, all_rows: bool = False, disputed: bool = False, answers: bool = False
    ) -> int:
        """Write the run's labels to a file, as `imfl_pl.export_labels` does. Returns the number of rows."""
        return export_labels(self.run_dir, output, all_rows, disputed, answers)

    def import_labels(self, edited: Any, **options: Any) -> Imported:
        """Record the corrections in an edited export, or in any table of ids or texts with a `label`.

        With `reviewed=True`, the unchanged rows count as checked too. `annotator` says who checked them.
        """
        return import_file(self.run_dir, _as_file(edited, self._folder), **options)

    def predictor(self, round: int | None = None) -> Predictor:
        """Give the `Predictor` of the student that the run hands over, or of that `round`'s own.

        Your own `model` gets that student's weights.
        """
        from imfl_pl.predict.predictor import Predictor

        return Predictor(self.run_dir, self._own_module(), round)

    def settings(
        self, expert: Labeller | None = None, needs_a_student: bool = True, reads_the_pool: bool = True
    ) -> Settings:
        """Build the run's Lightning parts anew, with the project's functions in place of the config's annotators."""
        from imfl_pl.project.quick_check import quick_check

        config = self._fresh_config()
        is_saved = str(self._folder.config_path) in config.files
        if needs_a_student and is_saved and self._own.model is None and "model" not in config.given:
            raise needs_own_code(self.run_dir)
        if reads_the_pool:
            quick_check(config)
        return self._built(config, expert or self.expert, needs_a_student)

    def on_checked(self, settings: Settings) -> None:
        """Let a subclass act once a job has opened the run and checked its settings, before any work."""

    def _callbacks_to_ask_with(self) -> Sequence[object]:
        """Build the parts with which the LLM is asked about new texts. The pool's file is not needed for that."""
        settings = self._built(self._fresh_config(), None, needs_a_student=False)
        settings.keep_named_cap()
        return settings.callbacks

    def _own_module(self) -> LightningModule | None:
        """Give the run's module if it is the user's own, and the program has given it or the config names it."""
        with self._folder.reading() as ledger:
            last = ledger.last_fit()
        if last is None or last.student.init_args is not None:
            return None
        if self._own.model is None and "model" in self.config.given:
            return self._built(self._fresh_config(), None, needs_a_student=True).model
        return self._own.model

    def _fresh_config(self) -> Config:
        config = replace(self.config)  # whose files may have changed since they were last read
        if "data.pool" not in config.given and self._folder.ledger_path.is_file() and not config.files:
            raise InputError(
                f"{self.run_dir} has no config.yaml to say who labels, as a run that `fit_rounds` made has none. Give "
                "a config with --config. From Python, give that call's `callbacks` to `imfl_pl.evaluate`, `certify` or "
                "`Predictor`."
            )
        return config

    def _built(self, config: Config, expert: Labeller | None, needs_a_student: bool) -> Settings:
        from imfl_pl.annotators.functions import as_expert, as_llm
        from imfl_pl.project.settings import Settings

        settings = Settings(config, "model" in config.given or (needs_a_student and self._own.model is None))
        settings.take(self._own)
        if expert:
            settings.annotation.move_to(as_expert(expert))
        if self.llm:
            settings.annotation.llm = as_llm(self.llm)
        return settings

    def _without_objects(
        self, config: Mapping[str, Any] | None, expert: Labeller | None, llm: Labeller | None, own: OwnParts
    ) -> dict[str, Any]:
        """Flatten a program's config. The objects in it cannot be saved, so the project keeps them."""
        keys = dict(flat(config or {}))
        objects = {
            key: keys.pop(key)
            for key in ("annotation.human", "annotation.llm", "model", "data.collate")
            if not isinstance(keys.get(key), str | None)
        }
        self.expert = expert or objects.get("annotation.human")
        self.llm = llm or objects.get("annotation.llm")
        self._own = replace(
            own, model=objects.get("model", own.model), collate=objects.get("data.collate", own.collate)
        )
        self._own.require_no_rival(keys)
        return keys


def _with_tables_saved(keys: Mapping[str, Any], folder: RunFolder) -> dict[str, Any]:
    """Replace each table among a config's values by the path of its copy in the run."""
    tables = [key for key in _TABLE_KEYS if keys.get(key) is not None]
    return {**keys, **{key: _as_file(keys[key], folder) for key in tables}}


def _as_file(table: Any, folder: RunFolder) -> str | Path:
    if isinstance(table, str | Path):
        return table
    from imfl_pl.project.frames import save_table

    return save_table(table, folder)
