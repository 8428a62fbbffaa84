"""Saving and restoring the part of a student that training changes."""

import functools
import io
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.distributed.tensor import DTensor, distribute_tensor

from imfl_pl.errors import InputError, Message, listed
from imfl_pl.students.prediction import traits_of
from imfl_pl.tables.whole import write_whole

TRAINED = "imfl trained state"  # its key in a checkpoint


def trained_state(module: nn.Module) -> dict[str, torch.Tensor]:
    """Give the state without frozen parameters: for a LoRA student, the adapter alone."""
    frozen = {name for name, weight in module.named_parameters(remove_duplicate=False) if not weight.requires_grad}
    state = module.state_dict()  # which has a 4-bit weight's scales under that weight's name
    return {name: state[name] for name in state if not {name, name.partition(".weight.")[0] + ".weight"} & frozen}


def whole_state(module: nn.Module) -> dict[str, torch.Tensor]:
    """Give the trained state with sharded weights put together, which every process must ask for at once."""
    state = trained_state(module)
    return state | {name: part.full_tensor().cpu() for name, part in state.items() if isinstance(part, DTensor)}


def load_trained(module: nn.Module, state: dict[str, torch.Tensor]) -> None:
    """Load a trained state. Loading that is not strict would accept wrong keys, so they are compared here."""
    traits_of(module).take_shape_of(state)
    expected = trained_state(module)
    names = {_uncompiled(name): name for name in expected}
    state = {names.get(_uncompiled(name), name): part for name, part in state.items()}
    wrong = [name for name in expected | state if name not in expected or name not in state]
    wrong = wrong or [name for name in state if getattr(state[name], "shape", 0) != getattr(expected[name], "shape", 0)]
    if wrong:
        raise InputError(
            f"The saved weights do not fit this {type(module).__name__} ({listed(wrong, 3)}). "
            "Restore the model that they were trained with, or start a new run folder."
        )
    shards = {
        name: distribute_tensor(state[name], part.device_mesh, part.placements, src_data_rank=None)
        for name, part in expected.items()
        if isinstance(part, DTensor) and not isinstance(state[name], DTensor)
    }
    module.load_state_dict(state | shards, strict=False)


def holds(module: nn.Module, state: dict[str, torch.Tensor]) -> bool:
    """Say whether a module's trained weights are these."""
    held = {_uncompiled(name): part for name, part in whole_state(module).items() if torch.is_tensor(part)}
    saved = {_uncompiled(name): part for name, part in state.items() if torch.is_tensor(part)}
    return held.keys() == saved.keys() and all(held[name].to(saved[name]).equal(saved[name]) for name in saved)


def save(module: nn.Module, path: Path) -> None:
    """Write a module's trained state."""
    write(trained_state(module), path)


def restore(module: nn.Module, path: Path) -> None:
    """Load the state that `save` wrote into a module."""
    load_trained(module, read(path))


def write(state: dict[str, Any], path: Path) -> None:
    """Write a trained state, or a checkpoint that holds one."""
    buffer = io.BytesIO()  # torch's own writer reports a full disk as a puzzling RuntimeError
    torch.save(state, buffer)
    with write_whole(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def read(path: Path) -> dict[str, torch.Tensor]:
    """Give the trained state in a file that `write` has written."""
    require_whole(path)
    saved = torch.load(path, map_location="cpu", weights_only=True)
    return saved.get(TRAINED, saved)


def require_whole(path: Path) -> None:
    if not is_whole(path):
        words = (
            f"{path} is missing or damaged. To train the student again from the run's labels, run "
            f"`imfl fit --run_dir {path.parent.parent}`, or your own `fit_rounds`."
        )
        plain = "The model's file is missing or damaged. Close the page's program and start it again, to train it anew."
        raise InputError(Message(words, plain))


def is_whole(path: Path) -> bool:
    """Say whether a checkpoint is there and undamaged."""
    return path.is_file() and _matches_checksums(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns)


def _uncompiled(name: str) -> str:
    """Give a weight the name that it has when no part of its module is wrapped by `torch.compile`."""
    return name.replace("_orig_mod.", "")


@functools.lru_cache(maxsize=64)
def _matches_checksums(path: Path, size: int, changed: int) -> bool:
    """Check the zip file that torch has written, which it does not do when it loads one."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, ValueError, NotImplementedError):
        return False
