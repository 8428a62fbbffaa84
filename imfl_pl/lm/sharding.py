"""A model whose layers are spread over the processes by FSDP2."""

from collections.abc import Callable
from typing import Any

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from imfl_pl.errors import InputError, listed
from imfl_pl.lm.families import layer_stack


class Shards:
    """Shards a network's layers, and keeps the processes in step.

    Every pass through a sharded layer needs all the processes, but each packs its own number of rows.
    So before each pass they tell each other that there is one, and a process that has finished makes idle passes.
    The embeddings and the head stay whole, since answers are read from the head outside a pass.
    """

    def __init__(self, network: Any, device: torch.device) -> None:
        layers = layer_stack(network)
        inside = set(layers.parameters())
        outside = [name for name, one in network.named_parameters() if one.requires_grad and one not in inside]
        if outside:
            raise InputError(
                f"`model.target_modules` adapts {listed(outside, 2)}, outside the layers that can be sharded. "
                "Name only modules within the layers, or use the strategy ddp."
            )
        mesh = init_device_mesh(device.type, (distributed.get_world_size(),))
        for layer in layers:
            fully_shard(layer, mesh=mesh, reshard_after_forward=True)
        self._device = device
        self._is_idle = False
        network.get_input_embeddings().register_forward_pre_hook(self._announce)

    def catch_up(self, idle_pass: Callable[[], torch.Tensor]) -> list[torch.Tensor]:
        """Make idle passes until every process has finished its own, and give their outputs."""
        outputs = []
        self._is_idle = True
        try:
            while self._anyone(has_work=False):
                outputs.append(idle_pass())
        finally:
            self._is_idle = False
        return outputs

    def _announce(self, embeddings: nn.Module, inputs: tuple) -> None:
        if not self._is_idle:
            self._anyone(has_work=True)

    def _anyone(self, has_work: bool) -> bool:
        count = torch.tensor(int(has_work), device=self._device)
        distributed.all_reduce(count)
        return bool(count)
