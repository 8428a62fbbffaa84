"""The config that a user's own program leaves in its run, so that the commands of `imfl` work there too.

What only that program can build is left out. The config then has no `model`, so no command trains in its place.
"""

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import yaml

from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from imfl_pl.console import say
from imfl_pl.credentials import holds_a_secret
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.ledger.cap import SAVED_CONFIG, named_by_config
from imfl_pl.ledger.folder import RunFolder
from imfl_pl.ledger.moved_paths import with_absolute_paths
from imfl_pl.sequences import as_list
from imfl_pl.tables.table import FORMAT_KEYS
from imfl_pl.tasks.base import config_of

STEPS = {"budget": BudgetDecay, "acquisition": Acquisition, "annotation": Annotation}
_NOT_PLAIN = {
    "budget": [],
    "acquisition": ["strategy", "warm_start_strategy"],
    "annotation": ["human", "llm", "suggest"],
}
_CLIS_CONFIG = "cli"  # among the ledger's `configured_caps`
_NOT_IMPORTABLE = ("__main__.", "<locals>", "Unable to serialize")  # the last is jsonargparse's word for an object
_LIGHTNINGS_EPOCHS = 1000


def plain_settings(step: object, key: str) -> dict[str, Any]:
    """Give the arguments of the step with this key, apart from those that are an annotator or a selector."""
    names = inspect.signature(STEPS[key]).parameters.keys() - _NOT_PLAIN[key]
    return {name: getattr(step, name) for name in sorted(names)}


@dataclass(frozen=True)
class CLIConfig:
    """A LightningCLI's config, with what it has built."""

    given: Mapping[str, Any]
    model: object
    data: ActiveDataModule
    callbacks: Sequence[tuple[Any, Any]]  # each with its arguments, if the config gave them
    is_whole: bool  # whether `given` holds all that training depends on, as far as the CLI can tell
    _caps: dict[str, float] = field(default_factory=dict)

    @contextlib.contextmanager
    def raising_no_cap(self, folder: RunFolder) -> Iterator[None]:
        """Keep an unchanged config from raising a cap that another command has lowered since."""
        budget = next((one for one, _ in self.callbacks if isinstance(one, BudgetDecay)), BudgetDecay())
        cap = budget.max_usd
        if cap is not None:
            self._caps.update(dict.fromkeys([_CLIS_CONFIG, SAVED_CONFIG], cap))
        if cap is not None and folder.has_a_ledger:
            with folder.reading() as ledger:
                budget.max_usd = named_by_config(ledger, _CLIS_CONFIG, cap)
        try:
            yield
        finally:
            budget.max_usd = cap

    def save(self) -> None:
        """Leave it in the open run, in the form that `imfl` reads."""
        run = self.data.run
        if self._caps:
            run.ledger.state.configured_caps |= self._caps
        if run.folder.has_the_users_config():
            say(f"{run.folder.config_path} is yours, so the run saves no config for the commands of `imfl` there.")
        else:
            run.folder.save_config(yaml.safe_dump(self._translated()))

    def _translated(self) -> dict[str, Any]:
        config: dict[str, Any] = {"seed_everything": self.data.run.seed, "data": _data_settings(self.data)}
        is_whole = self.is_whole
        for key, kind in STEPS.items():
            for step, arguments in self.callbacks:
                if isinstance(step, kind) and key not in config:
                    is_known = arguments is not None and type(step) is kind and _can_be_saved(arguments)
                    config[key] = arguments if is_known else plain_settings(step, key)
                    is_whole &= is_known
        if is_whole:
            kind = type(self.model)
            student = _with_class(self.given.get("model") or {}, f"{kind.__module__}.{kind.__qualname__}")
            of_data = _with_class(self.given["data"], "")["init_args"]
            training = {key: of_data.get(key) for key in ("collate", "targets")}
            trainer = _trainer_settings(self.given["trainer"])
            if _can_be_saved([student, trainer, training]):
                config["data"] |= training
                return with_absolute_paths(config | {"model": student}) | {"trainer": trainer}
        return with_absolute_paths(config)


def _trainer_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out our three callbacks, which have sections of their own."""
    trainer = dict(given)
    trainer["callbacks"] = [one for one in as_list(given["callbacks"]) if not one["class_path"].startswith("imfl_pl.")]
    if trainer["max_epochs"] is None:  # where `imfl` would take the student's own default
        trainer["max_epochs"] = _LIGHTNINGS_EPOCHS if trainer["max_steps"] == -1 else -1
    return trainer


def _data_settings(data: ActiveDataModule) -> dict[str, Any]:
    """Describe the data by what was read, which holds for a subclass with arguments of its own too."""
    settings = dict(data.run.ledger.state.reading or {})
    settings["text_column"] = settings.pop("text_columns")
    settings |= {key: value for key, value in settings.pop("stated").items() if key in FORMAT_KEYS}
    settings |= {f"encoder_{key}": value for key, value in asdict(data.embedder.options).items()}
    for key in ("train_on", "batch_size", "validation_fraction", "reinitialise"):
        settings[key] = getattr(data, key)
    return settings | {"encoder": data.embedder.name, "task": config_of(data.task)}


def _with_class(settings: Mapping[str, Any], class_path: str) -> Mapping[str, Any]:
    """Give a part's settings in the form that names its class, which a CLI leaves out where it knows the class."""
    if "class_path" in settings:
        return {"init_args": {}} | dict(settings)
    return {"class_path": class_path, "init_args": settings}


def _can_be_saved(settings: object) -> bool:
    return not (holds_a_secret(settings) or any(sign in str(settings) for sign in _NOT_IMPORTABLE))
