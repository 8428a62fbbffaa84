"""Precision and threads that suit the machine."""

import ctypes
import os
import platform
from typing import Literal

import joblib
import torch

from imfl_pl.device import chosen

Precision = Literal["auto", "fp32", "bf16", "fp16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_TRIM_THRESHOLD = -1  # mallopt's number for it
_MMAP_THRESHOLD = -3
_MOST_ON_THE_HEAP = 32 * 2**20  # the highest that glibc's own threshold rises to


def default_device() -> torch.device:
    """Give the user's choice of device, or else the best that there is."""
    return torch.device(chosen() or _accelerator() or "cpu")


def spares_an_accelerator() -> bool:
    """Say whether the user has chosen the CPU on a machine that has an accelerator."""
    return chosen() == "cpu" and _accelerator() is not None


def _accelerator() -> torch.device | None:
    return torch.accelerator.current_accelerator(check_available=True)


def choose_dtype(precision: Precision, device: torch.device, saved_as: object = None) -> torch.dtype:
    """Give the fastest type that keeps the model's numbers.

    Without bf16 instructions a CPU is slower in bf16 than in fp32. Weights `saved_as` fp16 lose three bits in bf16,
    which ruins the scores of Pythia's small models, so those never get it. Only they get fp16: the activations of a
    model that was trained with a wider range, such as Gemma 3 or Flan-T5, can overflow in it.
    """
    if precision != "auto":
        return DTYPES[precision]
    if device.type == "cuda":
        if saved_as == torch.float16:
            return torch.float16
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    features = torch.cpu.get_capabilities()
    cpu_has_bf16 = device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    has_bf16 = cpu_has_bf16 or device.type == "mps"  # since macOS 14, the oldest that torch runs on
    return torch.bfloat16 if has_bf16 and saved_as != torch.float16 else torch.float32


def hold_freed_memory(holds: bool) -> None:
    """Have glibc keep the memory of a step's activations, or the next step would fault in each page again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, _MOST_ON_THE_HEAP)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1 if holds else 2 * _MOST_ON_THE_HEAP)
        libc.malloc_trim(0)


def fit_threads_to_quota() -> None:
    """Use no more threads than a container allows. torch counts the host's cores, which can be many times that."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))
