"""Precision and threads that suit the machine."""

import os
from typing import Literal

import joblib
import torch

Precision = Literal["auto", "fp32", "bf16", "fp16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def default_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def choose_dtype(precision: Precision, device: torch.device, saved_as: object = None) -> torch.dtype:
    """The fastest type that keeps the model's numbers.

    Without bf16 instructions a CPU is slower in bf16 than in fp32. Weights `saved_as` fp16 lose three bits in bf16,
    which ruins the scores of Pythia's small models, so those never get it.
    """
    if precision != "auto":
        return DTYPES[precision]
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bf16 and saved_as != torch.float16 else torch.float16
    features = torch.cpu.get_capabilities()
    has_bf16 = device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if has_bf16 and saved_as != torch.float16 else torch.float32


def fit_threads_to_quota() -> None:
    """torch counts the host's cores, which in a container can be many times what it may use."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))
