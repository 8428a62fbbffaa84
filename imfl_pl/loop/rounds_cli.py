"""A LightningCLI whose `fit` runs all the rounds."""

import contextlib
import copy
import warnings
from collections.abc import Iterator
from typing import Any

from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback
from lightning.pytorch.loggers import Logger

from imfl_pl.callbacks.steps import RoundCallback
from imfl_pl.errors import InputError
from imfl_pl.loop.fit import fit_rounds
from imfl_pl.rounds.opening import DEFAULT_RUN_DIR
from imfl_pl.status.status import Status

_SHARED_BY_FITS = (LightningModule, LightningDataModule, Logger, RoundCallback)


class RoundsCLI(LightningCLI):
    """Use it in place of `LightningCLI`, or as the base of your subclass. After `fit`, `status` has the result."""

    status: Status
    _config_saver: SaveConfigCallback | None = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        with without_parser_deprecations():
            super().__init__(*arguments, **options)

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_core_arguments_to_parser(parser)
        parser.add_argument("--run_dir", type=str, default=DEFAULT_RUN_DIR, help="The run's folder.")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """Give each Trainer its own copy of the callbacks and the strategy, which would remember the fit before."""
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
                trainer.callbacks[place] = self._config_saver = self._config_saver or callback
        return trainer

    def fit(self, model: LightningModule, datamodule: Any = None, ckpt_path: Any = None, **unused: Any) -> None:
        """Run all the rounds, each with a Trainer of its own."""
        if ckpt_path:
            raise InputError("`ckpt_path` is set, but a run resumes from its `run_dir`. Leave it out.")
        run_dir = (self.config[self.subcommand] if self.subcommand else self.config)["run_dir"]
        self.status = fit_rounds(model, datamodule, self.instantiate_trainer, run_dir=run_dir)


@contextlib.contextmanager
def without_parser_deprecations() -> Iterator[None]:
    """Hush the warnings about Lightning's calls of jsonargparse by deprecated names, which no user can act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="lightning")
        yield
