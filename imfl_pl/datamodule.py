"""The DataModule: the `data` settings of a run, and the batches of each fit, validation, test and prediction."""

import contextlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.trainer.states import TrainerFn, TrainerStatus
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.utils.data import DataLoader

from imfl_pl.console import unsaid
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.encoders.recipe import RecipeOptions
from imfl_pl.errors import InputError, require_at_least
from imfl_pl.items import Example
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.ledger import Ledger
from imfl_pl.loaders import Loaders
from imfl_pl.logs.run_logs import RunLogs
from imfl_pl.pool import continuity
from imfl_pl.pool.input_file import InputFile
from imfl_pl.pool.sources import Sources
from imfl_pl.pool.text_limits import DEFAULT_ENCODER
from imfl_pl.rounds.acquire import AcquisitionStep
from imfl_pl.rounds.annotate import AnnotationStep
from imfl_pl.rounds.fit_plan import FitPlan, TrainingOptions
from imfl_pl.rounds.input_run import InputRun
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR
from imfl_pl.rounds.run import Run
from imfl_pl.rounds.schedule import BudgetStep
from imfl_pl.sequences import as_list
from imfl_pl.serving import Served, SettleWeights
from imfl_pl.students.compiled import keep_logging_uncompiled
from imfl_pl.students.prediction import HOW_TO_SCORE
from imfl_pl.tables.table import FileFormat, Quotes
from imfl_pl.targets import Targets
from imfl_pl.tasks import Task

_LOADERS = {"validate": "val_dataloader", "test": "test_dataloader", "predict": "predict_dataloader"}
_HOW_TO_GIVE_DATA = """Give it one in place of your own data loaders:

    task = Classification("Which team should answer this ticket?", ["billing", "shipping"])
    data = ActiveDataModule("texts.csv", task, collate=your_collate)"""


class ActiveDataModule(LightningDataModule):
    """Reads the pool and the test set, and serves the labels that the ledger holds so far.

    Args:
        pool: The texts: a file, a hub id (owner/name:config@split) or, from Python, a `datasets.Dataset`, a DataFrame
            or a list of texts, which is saved in the run.
        task: The question and its labels.
        test: Labelled texts to measure each round on. They are taken out of the pool.
        test_fraction: Instead of `test`, the share of the pool's labelled rows to hold out.
        text_column: The column, or columns, that the models and the person read.
        label_column: Gold labels. Only the test set, the simulated person and `imfl pilot` read them.
        id_column: Your own ids. Without it, an id is a hash of the text.
        context_columns: Columns that only the person sees.
        initial_labels: People's labels that you already have: a file, or another run's folder. They cost no budget.
        separator: Overrules the detected separator: one character, tab, or none for a text on each line.
        encoding: Overrules the detected encoding.
        columns: Names for the columns of a file with no header.
        worksheet: The worksheet of the pool, where a workbook has several, or its list in a JSON file.
        encoder: The sentence-transformers model for clustering, retrieval, `EmbeddingProbe` and `TunedEncoder`.
        train_on: `all` the labels so far, or as in the paper only those of the last `round`.
        targets: Turns answers into targets and weights. The default is `Fused` with the strategy `Review`, and
            the paper's `TwoMeans` with a named one. Other tasks learn the LLM's labels only as far as it earns that.
        collate: For your own module: makes a batch of a list of `Example`.
        batch_size: Examples in a step of one process. The default is the student's own, else 16.
        validation_fraction: The share of labels kept for a module's `validation_step`. Unset: 0.15 for a module of
            yours that has one, and for a shipped one where a callback monitors a `val_` metric.
        reinitialise: Start every fit from the student's first weights, and not from the last fit's.
        encoder_prefix: What the encoder reads before each text. Unset: what its authors ask for, where that is known.
        encoder_pieces: A text that is too long for the encoder is read in up to so many pieces. Unset: 4.
        encoder_int8: Run the encoder in 8 bits. Unset: for three measured encoders, on a CPU where that is faster.
        llm_columns: Columns of the pool that hold LLMs' answers or probabilities. They are evidence, and cost nothing.
        llm_probability_of: Of two labels, the one whose probability those columns hold. Unset: 1, yes or true, and
            else the one that the person's answers show.
        header_row: The number of the pool's row that names the columns, or 0 if none does. Unset: it is found.
        first_row: The number of the pool's first row of texts, where the header takes several.
        quotes: `standard` if a CSV file's quotation marks enclose cells, and `none` if they are all part of the texts.
        keep_html: Leave the markup in texts that are HTML. Unset: a new run reads only their words.
    """

    run: Run  # once it has been opened
    run_logs: RunLogs | None = None  # while the rounds, or one call of a Trainer, last
    run_folder: RunFolder | None = None  # of the run that it has last been used with
    _served: Served | None = None  # from `setup` until the stage's loader is made
    _loads_weights = False
    _logs_are_its_own = False  # since no loop of rounds has given it any

    def __init__(
        self,
        pool: Any,
        task: Task,
        test: Any = None,
        test_fraction: float | None = None,
        text_column: str | list[str] = "text",
        label_column: str | None = None,
        id_column: str | None = None,
        context_columns: list[str] | None = None,
        initial_labels: Any = None,
        separator: str | None = None,
        encoding: str | None = None,
        columns: list[str] | None = None,
        worksheet: str | None = None,
        encoder: str = DEFAULT_ENCODER,
        train_on: Literal["all", "round"] = "all",
        targets: Targets | None = None,
        collate: Callable[[list[Example]], Any] | None = None,
        batch_size: int | None = None,
        validation_fraction: float | None = None,
        reinitialise: bool = False,
        encoder_prefix: str | None = None,
        encoder_pieces: int | None = None,
        encoder_int8: bool | None = None,
        llm_columns: str | list[str] | None = None,
        llm_probability_of: str | None = None,
        header_row: int | None = None,
        first_row: int | None = None,
        quotes: Quotes | None = None,
        keep_html: bool | None = None,
    ) -> None:
        super().__init__()
        # Ours is empty for such a module, and in a bare fit Lightning says this before any hook of ours has run.
        warnings.filterwarnings("ignore", "You passed in a `val_dataloader` but have no")
        require_at_least("data.batch_size", batch_size, 1)
        if not 0 <= (validation_fraction or 0) < 1:
            raise InputError(f"`data.validation_fraction` is {validation_fraction}. Set it between 0 and 1.")
        if pool is None:
            raise InputError("`data.pool` is not set. Give the file that holds the texts.")
        self.sources = Sources(
            pool,
            test,
            test_fraction,
            initial_labels,
            as_list(text_column),
            label_column,
            id_column,
            context_columns or [],
            FileFormat(separator, encoding, columns, worksheet, header_row, first_row, quotes),
            as_list(llm_columns),
            llm_probability_of,
            keep_html,
        )
        self.embedder = Embedder(encoder, options=RecipeOptions(encoder_prefix, encoder_pieces, encoder_int8))
        self.task = task
        self.train_on = train_on
        self.targets = targets
        self.collate = collate
        self.batch_size = batch_size
        self.validation_fraction = validation_fraction
        self.reinitialise = reinitialise
        self.plan = FitPlan(RunFolder(DEFAULT_RUN_DIR))  # of the present fit

    @property
    def training_options(self) -> TrainingOptions:
        return TrainingOptions(self.train_on, self.targets, self.validation_fraction, self.reinitialise)

    @property
    def is_as_published(self) -> bool:
        """Say whether the user has asked for the paper's method as it stands."""
        return self.training_options.is_as_published

    def open(
        self, folder: RunFolder, ledger: Ledger, seed: int, reworded: bool = False, input: InputFile | None = None
    ) -> Run:
        """Read the files and check them against what the run has recorded. Nothing is written.

        An `input` is read in the place of the pool.
        """
        continuity.check_task(self.task, ledger, reworded)
        parts = (folder, ledger, seed, self.sources, self.task, self.embedder)
        self.run = InputRun(*parts, input) if input else Run(*parts)
        self.plan = FitPlan(folder, seed)
        self.task = self.run.task
        self.run_folder = folder
        return self.run

    def use_run(self, run_dir: str | Path, load_weights: bool = True) -> None:
        """Have `Trainer.validate`, `test` and `predict` work on this run. After `fit_rounds`, they do so anyway.

        With `load_weights`, each first gives the module the weights of the run's student, unless it has a `ckpt_path`.
        """
        self.run_folder = RunFolder(run_dir)
        self.run_folder.require()
        self._loads_weights = load_weights

    def prepare_data(self) -> None:
        """Take over the loggers of a bare Trainer. This is the only hook from before they begin a new version."""
        trainer = self.trainer
        if trainer is None or self.run_logs:
            return
        if trainer.state.fn == TrainerFn.FITTING:
            _require_a_step(trainer)
            self.run_logs = RunLogs(bare_run_folder(trainer))
            self.run_logs.take_over(trainer)
        elif trainer.state.status == TrainerStatus.RUNNING:
            self.run_logs = RunLogs(self._folder_to_serve)
            self.run_logs.take_over_to_measure(trainer)
        self._logs_are_its_own = bool(self.run_logs)

    def setup(self, stage: str) -> None:
        if stage not in _LOADERS:
            return
        if is_overridden(_LOADERS[stage], self, ActiveDataModule):  # a subclass has texts of its own
            self._serve(None)
        else:
            self._served = self._serve(stage)

    def teardown(self, stage: str) -> None:
        if self.run_logs and self._logs_are_its_own:
            self.run_logs.close()
            self.run_logs = None
            self._logs_are_its_own = False

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("")

    def train_dataloader(self) -> DataLoader[Example]:
        return self._loaders.to_train(self.plan)

    def val_dataloader(self) -> DataLoader[Example] | list[Any]:
        if self.trainer and self.trainer.state.fn == TrainerFn.VALIDATING:
            return self._served_loader("validate")
        return self._loaders.to_measure(self.plan.validation) if self.plan.validation else []

    def test_dataloader(self) -> DataLoader[Example]:
        return self._served_loader("test")

    def predict_dataloader(self) -> DataLoader[Example]:
        return self._served_loader("predict")

    @property
    def _folder_to_serve(self) -> RunFolder:
        return self.run_folder or (bare_run_folder(self.trainer) if self.trainer else RunFolder(DEFAULT_RUN_DIR))

    @property
    def _loaders(self) -> Loaders:
        return Loaders(self.trainer, self.batch_size, self.collate or list)

    def _serve(self, stage: Any) -> Served:
        """Read the run, and have the Trainer settle the module's weights once it has built the module."""
        trainer: Any = self.trainer
        module = trainer.lightning_module if trainer else None
        with unsaid() if trainer and not trainer.is_global_zero else contextlib.nullcontext():
            served = Served(stage, self._folder_to_serve, self.sources, self.task, self.embedder, module)
        if trainer:
            keep_logging_uncompiled(module)
            trainer.callbacks = [SettleWeights(served, self._loads_weights), *trainer.callbacks]
        self.task = served.task
        return served

    def _served_loader(self, stage: str) -> DataLoader[Example]:
        served = self._served or self._serve(stage)  # a subclass may have overridden `setup`
        self._served = None
        return self._loaders.to_measure(served.examples)


def bare_run_folder(trainer: Trainer) -> RunFolder:
    """Give the folder of the run that a bare `Trainer.fit` works on."""
    return RunFolder(Path(trainer.default_root_dir, DEFAULT_RUN_DIR))


def require_pieces(model: LightningModule, data: object) -> None:
    """Refuse a model or a data module that cannot take part in a run."""
    if not isinstance(data, ActiveDataModule):
        found = "none" if data is None else f"a {type(data).__name__}"
        raise InputError(f"A run needs an ActiveDataModule, and got {found}. {_HOW_TO_GIVE_DATA}")
    if not isinstance(model, LightningModule):
        raise InputError(
            f"A run needs a LightningModule, and got a {type(model).__name__}. Wrap a network that gives logits in "
            "`imfl_pl.TextClassifier(network, tokenizer)`."
        )
    if not hasattr(model, "score_items"):
        raise InputError(f"{type(model).__name__} cannot score items. {HOW_TO_SCORE}")


def _require_a_step(trainer: Any) -> None:
    if not any(isinstance(one, AcquisitionStep | AnnotationStep | BudgetStep) for one in trainer.callbacks):
        raise InputError(
            "An ActiveDataModule has labels only in a run, and this Trainer has none of the callbacks that get them. "
            "Call `imfl_pl.fit_rounds(model, data, make_trainer)`, or add `imfl_pl.callbacks.Annotation()` to it."
        )
