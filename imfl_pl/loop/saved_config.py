"""The config that a user's own program leaves in its run, so that the commands of `imfl` work there too.

What only that program can build is left out. The config then has no `model`, so no command trains in its place.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import yaml

from imfl_pl.callbacks import Acquisition, Annotation, BudgetDecay
from imfl_pl.datamodule import ActiveDataModule
from imfl_pl.ledger.moved_paths import with_absolute_paths

STEPS = {"budget": BudgetDecay, "acquisition": Acquisition, "annotation": Annotation}
Built = Sequence[tuple[object, Mapping[str, Any] | None]]  # each callback, with its arguments if a config gave them
_NOT_IMPORTABLE = ("__main__.", "<locals>", "Unable to serialize")  # the last is jsonargparse's word for an object
_LIGHTNINGS_EPOCHS = 1000


def plain_settings(step: object, kind: type) -> dict[str, Any]:
    """Give those arguments of one of the three steps that are plain values, and so neither annotator nor selector."""
    settings = {name: getattr(step, name) for name in inspect.signature(kind).parameters}
    settings.pop("suggest", None)  # which needs the LLM
    return {name: value for name, value in settings.items() if isinstance(value, str | int | float | list | dict)}


def config_of_cli(given: Mapping[str, Any], model: object, data: ActiveDataModule, built: Built, is_whole: bool) -> str:
    """Translate a LightningCLI's config, once its run has recorded what it read.

    `is_whole` says that the `given` config holds all that training depends on, as far as the CLI can tell.
    """
    config: dict[str, Any] = {"seed_everything": data.run.seed, "data": _data_settings(data)}
    for key, kind in STEPS.items():
        for step, arguments in built:
            if isinstance(step, kind) and key not in config:
                is_known = arguments is not None and type(step) is kind and _is_importable(arguments)
                config[key] = arguments if is_known else plain_settings(step, kind)
                is_whole &= is_known

    trainer = dict(given["trainer"])
    listed = trainer["callbacks"] if isinstance(trainer["callbacks"], list) else [trainer["callbacks"]]
    trainer["callbacks"] = [one for one in listed if one and not str(one["class_path"]).startswith("imfl_pl.")]
    if trainer["max_epochs"] is None:  # where `imfl` would take the student's own default
        trainer["max_epochs"] = _LIGHTNINGS_EPOCHS if trainer["max_steps"] == -1 else -1
    class_path = f"{type(model).__module__}.{type(model).__qualname__}"
    student = _with_class(given.get("model") or {}, class_path)
    of_data = _with_class(given.get("data") or {}, "")["init_args"]
    training = {key: of_data.get(key) for key in ("collate", "targets")}
    if is_whole and _is_importable([student, trainer, training]):
        config["data"] |= training
        return yaml.safe_dump(with_absolute_paths(config | {"model": student}) | {"trainer": trainer})
    return yaml.safe_dump(with_absolute_paths(config))


def _data_settings(data: ActiveDataModule) -> dict[str, Any]:
    """Describe the data by what was read, which holds for a subclass with arguments of its own too."""
    settings = dict(data.run.ledger.state.reading or {})
    settings["text_column"] = settings.pop("text_columns")
    settings |= {key: value for key, value in settings.pop("stated").items() if key != "unnamed_cells"}
    settings |= {f"encoder_{key}": value for key, value in asdict(data.embedder.options).items()}
    for key in ("train_on", "batch_size", "validation_fraction", "reinitialise"):
        settings[key] = getattr(data, key)
    task = {key: data.task.settings[key] for key in ("class_path", "init_args")}
    return settings | {"encoder": data.embedder.name, "task": task}


def _with_class(settings: Mapping[str, Any], class_path: str) -> Mapping[str, Any]:
    """Give a part's settings in the form that names its class, which a CLI leaves out where it knows the class."""
    if "class_path" in settings:
        return {"init_args": {}} | dict(settings)
    return {"class_path": class_path, "init_args": settings}


def _is_importable(settings: object) -> bool:
    return not any(sign in str(settings) for sign in _NOT_IMPORTABLE)
