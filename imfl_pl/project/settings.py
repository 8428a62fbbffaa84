"""The LightningCLI that builds a run's parts from its config."""

import copy
import functools
import inspect
from typing import Any

import yaml
from jsonargparse import ArgumentError, Namespace
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from imfl_pl.annotators import Annotator
from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.device import choose
from imfl_pl.errors import InputError
from imfl_pl.experiments import Setup
from imfl_pl.icl import Selection
from imfl_pl.items import Source
from imfl_pl.ledger.cap import keep_cap
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.loop.rounds_cli import without_parser_deprecations
from imfl_pl.loop.saved_config import STEPS, plain_settings
from imfl_pl.loop.trainer import default_trainer
from imfl_pl.project.cap_setting import CapSetting
from imfl_pl.project.config import CAP, Config, run_dir_for
from imfl_pl.project.named_keys import keys_of_other_servers
from imfl_pl.project.own_parts import OwnParts
from imfl_pl.project.parser_errors import as_input_error
from imfl_pl.prompting.few_shot import Prompting
from imfl_pl.prompting.models import frozen_model
from imfl_pl.selection import Selector

_FILE_KEYS = (
    "data.pool",
    "data.test",
    "data.initial_labels",
    "annotation.llm.init_args.path",
    "method.init_args.policy",
)
_MODEL_KEYS = ("data.encoder", "model.init_args.name", "annotation.llm.init_args.name", "method.init_args.model")
_OTHER_TASKS = "method.init_args.other_tasks"
_USAGE = "%(prog)s --config FILE [--config FILE ...] [--run_dir DIR] [--KEY VALUE ...] [--print_config]"
_DESCRIPTION = (
    "Later configs and flags overrule earlier ones. --config takes a path or a shipped name, such as method/paper. "
    "With only --run_dir, the run's own saved config is used. A part's options are listed by, for example, "
    "--model.help LoRAModule or --annotation.llm.help OpenAIAnnotator."
)


class Settings(LightningCLI):
    """The `model`, the `datamodule` and the three callbacks that a config names. Making them loads no weights.

    Args:
        stack: The configs and flags. If they ask for help, it is printed and the program exits.
        needs_a_student: If false, they need not name a `model`.
    """

    def __init__(self, stack: Config, needs_a_student: bool = True) -> None:
        self.stack = stack
        words = [word for layer in stack.layers for word in layer.words]
        try:
            with without_parser_deprecations():
                super().__init__(
                    LightningModule,
                    ActiveDataModule,
                    subclass_mode_model=True,
                    args=words if needs_a_student else ["--model=EmbeddingProbe", *words],
                    run=False,
                    seed_everything_default=0,
                    save_config_callback=None,
                    auto_configure_optimizers=False,
                    load_from_checkpoint_support=False,
                    parser_kwargs={
                        "prog": f"imfl {stack.command}",
                        "description": _DESCRIPTION,
                        "usage": _USAGE,
                        "exit_on_error": False,
                    },
                )
        except (ArgumentError, ValueError, TypeError) as error:
            raise as_input_error(error, stack) from None
        built = self.config_init
        self.budget: BudgetDecay = built["budget"]
        self.acquisition: Acquisition = built["acquisition"]
        self.annotation: Annotation = built["annotation"]
        self.prompting: Prompting = built["icl"]
        self.callbacks: list[Callback] = [self.budget, self.acquisition, self.annotation]
        self._own = OwnParts()
        self.reworded: bool = built["reworded"]
        self.run_dir = run_dir_for(self.config["run_dir"], self.config["data.pool"])
        self.cap = CapSetting(stack, self.run_dir)
        self.budget.max_usd = self.cap.named(self.budget.max_usd)
        choose("cpu" if self.config["trainer.accelerator"] == "cpu" else None)  # also for commands that train nothing

    @property
    def run_arguments(self) -> dict[str, Any]:
        """Those by which `fit_rounds` and its like open the run."""
        return {"run_dir": self.run_dir, "seed": self.seed, "reworded": self.reworded}

    @property
    def setup(self) -> Setup:
        parts = (self.model, self.datamodule, self.acquisition, self.annotation, self.budget)
        return Setup(*parts, self.make_trainer, yaml.safe_load(self.as_yaml()), self.selection)

    @property
    def frozen(self) -> Annotator | None:
        """The model that is prompted with examples."""
        return frozen_model(self.model, self.annotation.llm, self.prompting.use)

    @property
    def selection(self) -> Selection | None:
        method, count, labeller = (self.config_init[key] for key in ("method", "count", "labeller"))
        return method and Selection(method, count, self.frozen, labeller, self.prompting, self.budget.max_usd)

    def take(self, own: OwnParts) -> None:
        """Put a program's objects in the place of the config's. The config then says of a step what it can."""
        self._own = own
        if own.model is not None:
            self.model = own.model
        if own.collate:
            self.datamodule.collate = own.collate
        for key, step in own.steps().items():
            setattr(self, key, copy.copy(step))  # so that a job's `expert` does not stay in the user's object
            self.config[key].update(Namespace(plain_settings(step, key)))
        self.callbacks = [self.budget, self.acquisition, self.annotation, *own.callbacks]

    def save_config(self) -> None:
        """Keep the settings with the run, which must be open."""
        run = self.datamodule.run
        run.folder.save_config(self.as_yaml())
        self.cap.note(run.ledger, saved=self.config[CAP])

    def keep_named_cap(self) -> None:
        """Have a cap that this command names stay with the run, as the rounds do."""
        if self.budget.max_usd is not None:
            with RunFolder(self.run_dir).working() as ledger, ledger.transaction():
                keep_cap(ledger, self.budget.max_usd)
                self.cap.note(ledger)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add_run_options(parser)
        # Unset, so that a value which happens to be Lightning's default still overrules the student's or ours.
        parser.set_defaults({f"trainer.{key}": None for key in inspect.signature(Trainer).parameters})
        for key, kind in STEPS.items():
            parser.add_class_arguments(kind, key)
        parser.add_class_arguments(Prompting, "icl")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(args)
        for key in keys_of_other_servers(self.stack):
            self.config.pop(key)
        self.seed = self.config["seed_everything"]
        self.config["seed_everything"] = False  # each fit is seeded by its run, so Lightning must not seed the process
        if isinstance(self.seed, bool) or not 0 <= self.seed < 2**32:
            raise InputError(
                f"`seed_everything` is {self.seed}. Set it to a whole number from 0, so that runs can resume."
            )

    def before_instantiate_classes(self) -> None:
        """Make paths absolute, for the saved config."""
        self.config["seed_everything"] = self.seed
        for key in _FILE_KEYS + _MODEL_KEYS:
            if isinstance(self.config.get(key), str):
                self.config[key] = self.stack.located(self.config[key], key in _FILE_KEYS)
        if self.config.get(_OTHER_TASKS):
            self.config[_OTHER_TASKS] = list(map(self.stack.located, self.config[_OTHER_TASKS]))

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        """Build none yet, since `make_trainer` builds one for each fit."""

    def make_trainer(self) -> Trainer:
        if self._own.make_trainer:
            return self._own.make_trainer()
        # A parser of its own makes new callbacks, loggers and strategies each time. Lightning cannot reuse them.
        try:
            given = vars(_trainer_parser().instantiate(Namespace(trainer=self.config["trainer"].clone()))["trainer"])
            chosen = {key: value for key, value in given.items() if value is not None}
            return default_trainer(self.model, self.datamodule, **chosen)
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise InputError(f"`trainer`: {error}") from None

    def as_yaml(self) -> str:
        config = self.config.clone()
        config["run_dir"] = None
        config["reworded"] = False
        text = self.parser.dump(config, skip_unset=False)
        if self._own.model is None:
            return text
        # With no `model`, no command trains another in the place of the program's own.
        return yaml.safe_dump({key: value for key, value in yaml.safe_load(text).items() if key != "model"})


def add_run_options(parser: LightningArgumentParser) -> None:
    """Add the keys that stand at the top of a config."""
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
