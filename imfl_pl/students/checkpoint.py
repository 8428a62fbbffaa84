"""A fit's file. It is a Lightning checkpoint with no optimiser, which holds the trained state under a key of ours."""

from collections import OrderedDict
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch.distributed.tensor import DTensor

from imfl_pl.console import remark
from imfl_pl.credentials import holds_a_secret
from imfl_pl.students.weights import TRAINED, whole_state

MOST_FROZEN_BYTES = 2**30  # beyond which a copy for each fit would soon fill the disk
_PLAIN = (str, bytes, int, float, bool, type(None), torch.Tensor, torch.nn.Parameter, torch.Size, torch.dtype)


def checkpoint_of(module: LightningModule, steps: int = 0) -> dict[str, Any]:
    """Make what `load_from_checkpoint` reads. Of a sharded module, every process must ask for it at once.

    It holds only plain data, so that a run's files can be read without running any code that they might carry.
    """
    trained = whole_state(module)
    checkpoint: dict[str, Any] = {
        "pytorch-lightning_version": lightning.__version__,
        "epoch": 0,
        "global_step": steps,
        "state_dict": _frozen_state(module, trained) | trained,
        module.CHECKPOINT_HYPER_PARAMS_NAME: getattr(module, "_hparams_name", None),
        module.CHECKPOINT_HYPER_PARAMS_KEY: _hyperparameters(module),
    }
    try:
        module.on_save_checkpoint(checkpoint)
    except Exception as error:  # the user's hook may look for the optimiser's state, and must not stop the run
        remark(f"`on_save_checkpoint` raised {error!r} on a fit's file, which has no optimiser and so lacks its part.")
    return {key: value for key, value in checkpoint.items() if _is_plain(value)} | {TRAINED: trained}


def _hyperparameters(module: LightningModule) -> dict[str, Any]:
    """Put a note in the place of an object. Were it left out, the argument's default would pass for it."""
    saved = {}
    for name, value in module.hparams.items():
        if isinstance(value, np.generic):
            value = value.item()
        elif isinstance(value, Path):
            value = str(value)
        if not holds_a_secret(value, name):
            saved[name] = value if _is_plain(value) else f"(an object: give `{name}` to load_from_checkpoint)"
    return saved


def _frozen_state(module: LightningModule, trained: dict[str, Any]) -> dict[str, Any]:
    """Give the other weights, which Lightning expects unless a module says that it loads without them."""
    if not module.strict_loading:
        return {}
    frozen = {name: part for name, part in module.state_dict().items() if name not in trained}
    if any(isinstance(part, DTensor) for part in frozen.values()):
        return {}
    size = sum(part.nbytes for part in frozen.values() if torch.is_tensor(part))
    return frozen if size <= MOST_FROZEN_BYTES else {}


def _is_plain(value: Any) -> bool:
    """Say whether torch would load a value as data. It loads no subclass, so the types must be exact."""
    if type(value) in (dict, OrderedDict):
        return all(map(_is_plain, [*value, *value.values()]))
    if type(value) in (list, tuple, set):
        return all(map(_is_plain, value))
    return type(value) in _PLAIN
