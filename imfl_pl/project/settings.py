"""The LightningCLI behind the commands that take a config: stacked configs and overrides in, the run's parts out."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, Namespace
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities.exceptions import MisconfigurationException

import imfl_pl.students  # noqa: F401  # jsonargparse finds a short class name among the classes already imported
from imfl_pl.annotators import Annotator
from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from imfl_pl.cli import DONE, WAITING
from imfl_pl.cli.status import print_status
from imfl_pl.console import is_muted
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.device import choose
from imfl_pl.errors import InputError
from imfl_pl.experiments import Setup
from imfl_pl.icl import Prompting, Selection
from imfl_pl.items import Source
from imfl_pl.loop.fit import default_trainer
from imfl_pl.loop.rounds_cli import without_parser_deprecations
from imfl_pl.project.cap_setting import CapSetting, with_null_as_no_cap
from imfl_pl.project.config_stack import expanded, located
from imfl_pl.project.named_keys import keys_of_other_servers
from imfl_pl.project.parser_errors import as_input_error
from imfl_pl.project.trainer_defaults import TRAINER_DEFAULTS
from imfl_pl.prompting.models import frozen_model
from imfl_pl.selection import Selector
from imfl_pl.status.status import Status

_CALLBACKS: dict[str, type[Callback]] = {"budget": BudgetDecay, "acquisition": Acquisition, "annotation": Annotation}
_FILE_KEYS = ["data.pool", "data.test", "data.initial_labels"]
_FILE_KEYS += ["annotation.llm.init_args.path", "method.init_args.policy"]
_MODEL_KEYS = ("data.encoder", "model.init_args.name", "annotation.llm.init_args.name", "method.init_args.model")
_OTHER_TASKS = "method.init_args.other_tasks"
_USAGE = "%(prog)s --config FILE [--config FILE ...] [--run_dir DIR] [--KEY VALUE ...] [--print_config]"
_EPILOG = (
    "Later configs and flags overrule earlier ones. --config takes a path or a shipped name, such as method/paper. "
    "With only --run_dir, the run's own saved config is used. A part's options are listed by, for example, "
    "--model.help LoRAModule or --annotation.llm.help OpenAIAnnotator."
)


class Settings(LightningCLI):
    def __init__(self, command: str, description: str | None, arguments: Sequence[str], model: str = "") -> None:
        """`model` is the student to assume where the arguments name none."""
        words, self._config_folders = expanded(arguments)
        try:
            with without_parser_deprecations():
                super().__init__(
                    LightningModule,
                    ActiveDataModule,
                    subclass_mode_model=True,
                    args=["--model", model] * bool(model) + with_null_as_no_cap(words),
                    run=False,
                    seed_everything_default=0,
                    save_config_callback=None,
                    auto_configure_optimizers=False,
                    load_from_checkpoint_support=False,
                    parser_kwargs={
                        "prog": f"imfl {command}",
                        "description": description,
                        "usage": _USAGE,
                        "epilog": _EPILOG,
                        "exit_on_error": False,
                    },
                )
        except (ArgumentError, ValueError, TypeError) as error:
            raise as_input_error(error, command) from None
        self.cap = CapSetting(words, self._config_folders, self.run_dir)
        self.parts["budget"].max_usd = self.cap.named(self.parts["budget"].max_usd)
        choose("cpu" if self.config["trainer.accelerator"] == "cpu" else None)  # also for commands that train nothing

    @property
    def run_dir(self) -> Path:
        return Path(self.config["run_dir"] or Path("lightning_logs", Path(str(self.config["data.pool"])).stem))

    @property
    def parts(self) -> dict[str, Any]:
        return {key: self.config_init[key] for key in _CALLBACKS}

    @property
    def setup(self) -> Setup:
        rest = {"make_trainer": self.make_trainer, "config": yaml.safe_load(self.as_yaml())}
        return Setup(self.model, self.datamodule, **self.parts, **rest, selection=self.selection)

    @property
    def prompting(self) -> Prompting:
        return self.config_init["icl"]

    @property
    def frozen(self) -> Annotator | None:
        return frozen_model(self.model, self.parts["annotation"].llm, self.prompting.use)

    @property
    def selection(self) -> Selection | None:
        method, count, labeller = (self.config_init[key] for key in ("method", "count", "labeller"))
        return method and Selection(method, count, self.frozen, labeller, self.prompting, self.parts["budget"].max_usd)

    def play(self, rounds: Callable[..., Status], *parts: Any, **more: Any) -> int:
        """Call `fit_rounds` or `select_examples` on the run's folder, and print its status. Returns the exit code."""
        more |= {"run_dir": self.run_dir, "seed": self.seed, "reworded": self.config["reworded"]}
        with contextlib.redirect_stdout(sys.stderr):  # Lightning's own bars and summaries are progress too
            status = rounds(*parts, **more, on_checked=self.save_config)
        if not is_muted():
            print_status(status, self.run_dir)
        return WAITING if status.state == "waiting" else DONE

    def save_config(self) -> None:
        """Keep the settings with the run, which must be open."""
        run = self.datamodule.run
        run.folder.save_config(self.as_yaml())
        self.cap.note(run.ledger, saved=self.config["budget.max_usd"])

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add_run_options(parser)
        # Unset, so that a value which happens to be Lightning's default still overrules the student's or ours.
        parser.set_defaults({f"trainer.{key}": None for key in TRAINER_DEFAULTS})
        for key, callback in _CALLBACKS.items():
            parser.add_class_arguments(callback, key)
        parser.add_class_arguments(Prompting, "icl")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(args)
        for key in keys_of_other_servers(args):
            self.config.pop(key)
        # Each fit is seeded by its run, so Lightning is told not to seed the process.
        self.seed = self.config["seed_everything"]
        self.config["seed_everything"] = False
        if isinstance(self.seed, bool) or not 0 <= self.seed < 2**32:
            raise InputError(
                f"`seed_everything` is {self.seed}. Set it to a whole number from 0, so that runs can resume."
            )

    def before_instantiate_classes(self) -> None:
        """Make paths absolute, for the saved config."""
        self.config["seed_everything"] = self.seed
        for key in (*_FILE_KEYS, *_MODEL_KEYS):
            value = self.config.get(key)
            if isinstance(value, str):
                self.config[key] = located(value, self._config_folders, key in _FILE_KEYS)
        others = self.config.get(_OTHER_TASKS)
        if others:
            self.config[_OTHER_TASKS] = [located(path, self._config_folders, may_be_a_file=True) for path in others]

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        """There is none yet: `make_trainer` builds one for each fit."""

    def make_trainer(self) -> Trainer:
        # A parser of its own makes new callbacks, loggers and strategies each time. Lightning cannot reuse them.
        parser = _trainer_parser()
        try:
            given = vars(parser.instantiate(Namespace(trainer=self.config["trainer"].clone()))["trainer"])
            chosen = {key: value for key, value in given.items() if value is not None}
            return default_trainer(self.model, self.datamodule, **chosen)
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise InputError(f"`trainer`: {error}") from None

    def as_yaml(self) -> str:
        config = self.config.clone()
        config["run_dir"] = None
        config["reworded"] = False
        return self.parser.dump(config, skip_unset=False)


def add_run_options(parser: LightningArgumentParser) -> None:
    add = parser.add_argument
    add("--run_dir", type=str | None, help="The run's folder. Unset: the pool's name, in lightning_logs.")
    add("--reworded", type=bool, default=False, help="Confirms that a changed instruction asks the same question.")
    add("--method", type=Selector | None, help="How `imfl select` picks, such as FastVoteK.")
    add("--count", type=int | None, help="Examples that it picks. Unset: the method's own number.")
    add("--labeller", type=Source, default="human", help="Who labels them: human or llm.")


@functools.cache
def _trainer_parser() -> LightningArgumentParser:
    parser = LightningArgumentParser()
    parser.add_lightning_class_args(Trainer, "trainer")
    return parser
