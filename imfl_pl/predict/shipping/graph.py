"""A sentence encoder as an ONNX graph, from token ids to unit vectors."""

import contextlib
import logging
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import nn

from imfl_pl.encoders.network import SentenceEncoder
from imfl_pl.errors import InputError

INPUTS = ("input_ids", "attention_mask")


class _FromTokens(nn.Module):
    def __init__(self, encoder: SentenceEncoder) -> None:
        super().__init__()
        self.stages = nn.ModuleList(encoder.model)
        self.has_layers = encoder.has_layers

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        features = {"input_ids": input_ids, "attention_mask": attention_mask}
        first: Any
        first, *rest = self.stages
        if self.has_layers:
            features = first(features)
        else:  # its own pass takes texts end to end, and not padded
            sums = (first.embedding.weight[input_ids] * attention_mask[..., None]).sum(1)
            features["sentence_embedding"] = sums / attention_mask.sum(1, keepdim=True).clamp(min=1)
        for stage in rest:
            features = stage(features)
        return nn.functional.normalize(features["sentence_embedding"])


def traced(encoder: SentenceEncoder) -> onnx.ModelProto:
    """Trace the encoder into a graph that takes any number of texts and tokens."""
    example = (torch.full((2, 8), 5), torch.tensor([[1] * 8, [1] * 5 + [0] * 3]))
    try:
        with _hushed():
            program = torch.onnx.export(
                _FromTokens(encoder).eval(),
                example,
                input_names=INPUTS,
                output_names=["vectors"],
                dynamic_shapes=[{0: "texts", 1: "tokens"}] * len(INPUTS),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"torch cannot write this encoder as ONNX ({str(error.__cause__ or error).splitlines()[0][:200]}). "
            "Export it with --format sentence-transformers."
        ) from error
    assert program is not None
    model = program.model_proto
    part: Any
    for part in (model, model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer):
        del part.metadata_props[:]  # stack traces, with this machine's paths
    return model


def save(model: onnx.ModelProto, folder: Path) -> None:
    """Save the weights beside the graph, so that only those in use are read: few of a large vocabulary's."""
    graph = folder / "model.onnx"
    weights = folder / "model.onnx.data"
    weights.unlink(missing_ok=True)  # which would be added to
    onnx.save(model, graph, save_as_external_data=True, location=weights.name)
    shutil.copymode(graph, weights)  # onnx lets only its owner read it


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """Silence the exporter, which reports each step, and warns of things that no user can act on."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
