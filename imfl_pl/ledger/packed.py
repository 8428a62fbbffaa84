"""Arrays as text, so that the ledger can hold one entry for each of a million texts."""

import base64
import io
from typing import Any

import numpy as np


def packed(**arrays: Any) -> str:
    """Compress some named arrays into one string."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return base64.b64encode(buffer.getvalue()).decode()


def unpacked(text: str) -> dict[str, np.ndarray]:
    """Give back the arrays that were `packed`, by name."""
    return dict(np.load(io.BytesIO(base64.b64decode(text))))
