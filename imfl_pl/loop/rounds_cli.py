"""A LightningCLI whose `fit` runs all the rounds, and whose other subcommands use the run's student."""

import contextlib
import copy
import itertools
import json
import warnings
from argparse import ArgumentError
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.model_helpers import is_overridden

from imfl_pl.callbacks.steps import RoundCallback
from imfl_pl.console import say
from imfl_pl.datamodule import ActiveDataModule, require_pieces
from imfl_pl.errors import GO_ON, InputError
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.logs.rejoin import FolderLogger
from imfl_pl.loop.fit import fit_rounds
from imfl_pl.loop.saved_config import CLIConfig
from imfl_pl.predict.predictor import Predictor
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR
from imfl_pl.sequences import as_list
from imfl_pl.status.status import Status
from imfl_pl.students import Student
from imfl_pl.students.task_module import has_own_step

_SHARED_BY_FITS = (LightningModule, LightningDataModule, Logger, RoundCallback)
_FILE_FLAGS = {
    "input": "The texts for --output. Unset: the pool's file.",
    "output": "A file for the rows, with `prediction` and `confidence` added.",
}


class RoundsCLI(LightningCLI):
    """Use it in place of `LightningCLI`, or as the base of your subclass.

    After `fit`, `status` has the run's. After `validate`, `test` or `predict`, `result` has what the Trainer returned.
    """

    status: Status
    result: Any = None
    _our_flags: frozenset[str] = frozenset()
    _config_saver: SaveConfigCallback | None = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        with without_parser_deprecations():
            super().__init__(*arguments, **options)

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_core_arguments_to_parser(parser)
        parser.add_argument("--run_dir", type=str, default=DEFAULT_RUN_DIR, help="The run's folder.")

    def setup_parser(self, add_subcommands: bool, *arguments: Any, **options: Any) -> None:
        super().setup_parser(add_subcommands, *arguments, **options)
        if add_subcommands and "predict" in self.subcommands():
            for name, about in _FILE_FLAGS.items():
                with contextlib.suppress(ArgumentError):  # a subclass has a flag of that name, which stays its own
                    self._parser("predict").add_argument(f"--{name}", type=str | None, help=about)
                    self._our_flags |= {name}

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """Give each Trainer its own callbacks, strategy and optimiser, which would remember the fit before."""
        if hasattr(self, "trainer"):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*configure_optimizers` will be overridden")  # as was said at first
                self._add_configure_optimizers_method_to_model(self.subcommand)
        unused = (self.config_init, self.trainer_defaults)
        parts = []
        for value in [*self.config_init.values(), *self.trainer_defaults.values()]:
            parts += value if isinstance(value, list) else [value]
        shared = {id(part): part for part in parts if isinstance(part, _SHARED_BY_FITS)}
        self.config_init, self.trainer_defaults = copy.deepcopy(unused, shared)
        try:
            trainer: Any = super().instantiate_trainer(**kwargs)
        finally:
            self.config_init, self.trainer_defaults = unused
        for place, callback in enumerate(trainer.callbacks):
            if isinstance(callback, SaveConfigCallback):  # a second one would refuse to write over the first's file
                self._config_saver = self._config_saver or self._suited_to_the_run(callback, trainer)
                trainer.callbacks[place] = self._config_saver
        return trainer

    def fit(self, model: LightningModule, datamodule: Any = None, ckpt_path: Any = None, **unused: Any) -> None:
        """Run all the rounds, each with a Trainer of its own."""
        if ckpt_path:
            raise InputError("`ckpt_path` is set, but a run resumes from its `run_dir`. Leave it out.")
        config = self._described(model, datamodule)
        try:
            with config.raising_no_cap(self._folder):
                self.status = fit_rounds(
                    model, datamodule, self.instantiate_trainer, run_dir=self._folder.path, on_checked=config.save
                )
        except KeyboardInterrupt:
            raise SystemExit(f"Interrupted. {GO_ON}") from None

    def validate(self, model: LightningModule, datamodule: Any = None, **options: Any) -> None:
        """Measure the run's student on its validation texts."""
        self._measure("validate", "validation_step", model, datamodule, options)

    def test(self, model: LightningModule, datamodule: Any = None, **options: Any) -> None:
        """Measure the run's student on its test set."""
        self._measure("test", "test_step", model, datamodule, options)

    def predict(self, model: LightningModule, datamodule: Any = None, **options: Any) -> None:
        """Write the student's predictions to `--output`, or else run the Trainer if something there keeps them."""
        self._use_run(model, datamodule, options)
        files = {name: self._get(self.config, name) for name in self._our_flags}
        source = files.get("input")
        output = files.get("output")
        trainer: Any = self.trainer
        has_a_writer = any(isinstance(callback, BasePredictionWriter) for callback in trainer.callbacks)
        if not (source or output) and (has_a_writer or has_own_step(model, "predict_step")):
            self.result = trainer.predict(model, datamodule=datamodule, **options)
        elif options.get("ckpt_path"):
            raise InputError("`ckpt_path` is set, but a file of predictions is the run's own student's. Leave it out.")
        elif trainer.is_global_zero:
            output = output or self._folder.downloads / "predictions.csv"
            say(f"Wrote {self._predictor(model, datamodule).predict_file(source, output):,} rows to {output}.")

    @property
    def _folder(self) -> RunFolder:
        return RunFolder(self._get(self.config, "run_dir"))

    def _measure(self, stage: str, step: str, model: LightningModule, data: Any, options: dict[str, Any]) -> None:
        """Run the module's own step. One that has none is measured by its `score_items`, as `imfl` would."""
        self._use_run(model, data, options)
        if is_overridden(step, model) or options.get("ckpt_path"):
            self.result = getattr(self.trainer, stage)(model, datamodule=data, **options)
        elif self.trainer.is_global_zero:
            self.result = [getattr(self._predictor(model, data), stage)()]
            print(json.dumps(self.result[0], indent=2))

    def _use_run(self, model: LightningModule, data: Any, options: dict[str, Any]) -> None:
        require_pieces(model, data)
        if self._folder.has_a_ledger or not options.get("ckpt_path"):
            data.use_run(self._folder.path)

    def _predictor(self, model: LightningModule, data: ActiveDataModule) -> Predictor:
        predictor = Predictor(self._folder.path, None if isinstance(model, Student) else model)
        predictor.sources = data.sources  # since this command may name other files than the fit did
        return predictor

    def _suited_to_the_run(self, saver: SaveConfigCallback, trainer: Trainer) -> SaveConfigCallback:
        """Keep Lightning from refusing a run that goes on, whose first config it would find in the logger's folder."""
        is_resumed = self._folder.has_a_ledger
        if self.subcommand not in ("fit", None):
            saver.already_saved = True
        elif isinstance(trainer.logger, FolderLogger):
            saver.overwrite |= is_resumed
        else:  # the folder is then not the run's alone, or it holds the run's own config.yaml
            place = trainer.logger.save_dir if trainer.logger else trainer.default_root_dir
            saver.already_saved = is_resumed or not place or Path(place).resolve() == self._folder.path.resolve()
        return saver

    def _described(self, model: LightningModule, data: ActiveDataModule) -> CLIConfig:
        """Read the config as it was given, before any fit has used its objects."""
        parser = self._parser(self.subcommand)
        settings = self.config[self.subcommand] if self.subcommand else self.config
        given: dict[str, Any] = {"trainer": {}}
        with warnings.catch_warnings(), contextlib.suppress(TypeError, yaml.YAMLError):  # it may hold any object
            warnings.filterwarnings("ignore", r"\s*Unable to serialize")
            given = yaml.safe_load(parser.dump(settings, skip_unset=False, skip_link_targets=False))
        entries = as_list(given["trainer"].get("callbacks"))
        arguments = [entry.get("init_args", {}) if isinstance(entry, dict) else None for entry in entries]
        in_trainer = list(itertools.zip_longest(as_list(self._get(self.config_init, "trainer.callbacks")), arguments))
        others = [(self._get(self.config_init, key), given.get(key)) for key in parser.callback_keys]
        others += [(one, None) for one in as_list(self.trainer_defaults.get("callbacks"))]
        is_whole = (
            self.trainer_class is Trainer
            and type(data) is ActiveDataModule
            and bool(given["trainer"])
            and None not in arguments
            and all(isinstance(one, RoundCallback) for one, _ in others)
            and "configure_optimizers" not in vars(model)  # as it is where the config names the optimiser
            and not hasattr(parser, "_links_group")  # whose values only this parser can work out
        )
        return CLIConfig(given, model, data, in_trainer + others, is_whole)


@contextlib.contextmanager
def without_parser_deprecations() -> Iterator[None]:
    """Hush the warnings about Lightning's calls of jsonargparse by deprecated names, which no user can act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="lightning")
        yield
