"""Loading a network's frozen weights."""

from typing import Any

import torch
from transformers import BitsAndBytesConfig

from imfl_pl.errors import InputError
from imfl_pl.lm import attention, families, kernels
from imfl_pl.lm.dolly import base_instead


def load_frozen(builder: Any, config: Any, dtype: torch.dtype, device: torch.device | str, in_4bit: bool) -> Any:
    """Load with `builder`, one of the `AutoModel` classes. A family that can be packed gets the attention for that."""
    options: dict[str, Any] = {"attn_implementation": attention.name_for(config)} if families.can_pack(config) else {}
    if in_4bit:
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    try:
        network = builder.from_pretrained(config.name_or_path, dtype=dtype, device_map=device, **options)
    except (OSError, ValueError, ImportError) as error:
        reason = str(error).strip().splitlines()[0]
        fault = f"{config.name_or_path} could not be loaded as a language model: {reason}"
        raise InputError(f"{fault} {base_instead(config.name_or_path)}".strip()) from error
    network.requires_grad_(False)
    kernels.speed_up(network)
    return network
