"""Nothing attends to the last layer's output, so its MLP runs only where an answer is read."""

from typing import Any

import torch
from torch import nn

from imfl_pl.lm.packing import Row


class SkipUnread:
    """Hooks on a decoder layer that leave its MLP's output at zero in the places of a packed row that are not read."""

    def __init__(self, layer: Any) -> None:
        self._row: Row | None = None
        layer.register_forward_pre_hook(self._note_row, with_kwargs=True)
        layer.mlp.register_forward_pre_hook(self._narrow)
        layer.mlp.register_forward_hook(self._widen)

    def _note_row(self, layer: nn.Module, inputs: tuple, options: dict[str, Any]) -> None:
        self._row = options.get("row")

    def _narrow(self, mlp: nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor | None:
        return inputs[0].index_select(1, self._row.read_at) if self._row else None

    def _widen(self, mlp: nn.Module, inputs: tuple, output: torch.Tensor) -> torch.Tensor | None:
        if not self._row:
            return None
        return output.new_zeros(*self._row.tokens.shape, output.shape[-1]).index_copy(1, self._row.read_at, output)
