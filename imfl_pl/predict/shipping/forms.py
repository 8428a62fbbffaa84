"""The forms in which a student is written. Each is checked by running what was written."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import nn

from imfl_pl.encoders.network import SentenceEncoder
from imfl_pl.encoders.pieces import SLACK
from imfl_pl.pool.text_limits import MOST_CHARACTERS
from imfl_pl.tasks import Task


@dataclass(frozen=True)
class Parts:
    """In fp32 and on the CPU. The `head` has the run's temperature in it."""

    encoder: SentenceEncoder
    head: nn.Linear
    task: Task
    fields: list[str]  # the columns that were joined into each text, if there were several


@dataclass(frozen=True)
class ExportedForm:
    bits: int
    probabilities: Callable[[Sequence[str]], np.ndarray]  # (texts, labels)


def as_onnx(parts: Parts, folder: Path) -> Iterator[ExportedForm]:
    """In 8 bits, and if that is not taken, then in 32."""
    from imfl_pl.predict.shipping import graph, int8_graph, predict

    encoder = parts.encoder
    splitter = parts.encoder.splitter
    tokenizer = splitter.tokenizer or encoder.model.tokenizer
    settings = {
        "labels": parts.task.labels,
        "tags": parts.task.has_tags,
        "fields": parts.fields,
        "prefix": encoder.prefix,
        "prefix_tokens": len(tokenizer.encode(encoder.prefix.rstrip(), add_special_tokens=False)),
        "special_tokens": _special_tokens(tokenizer),
        "most_tokens": encoder.most_tokens if encoder.has_layers else None,
        "padding": (encoder.model.tokenizer.pad_token_id or 0) if encoder.has_layers else 0,
        "pieces": splitter.most,
        "room": splitter.room,
        "piece_tokens": splitter.room and splitter.room - SLACK,
        "piece_characters": MOST_CHARACTERS,
    }
    (folder / "settings.json").write_text(json.dumps(settings, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    tokenizer.save(str(folder / "tokenizer.json"))
    np.savez(folder / "head.npz", weight=parts.head.weight.numpy(), bias=parts.head.bias.numpy())
    shutil.copyfile(predict.__file__, folder / "predict.py")

    def probabilities(texts: Sequence[str]) -> np.ndarray:
        try:
            answers = predict.Model(folder, torch.get_num_threads()).predict_joined(texts)
        except FloatingPointError:  # it fails the check, so that the next form is tried
            return np.full((len(texts), len(parts.task.labels)), np.nan)
        return np.array([list(answer["probabilities"].values()) for answer in answers])

    model = graph.traced(encoder)
    for bits in (8, 32) if encoder.has_layers else (32,):
        graph.save(int8_graph.in_8_bits(model) if bits == 8 else model, folder)
        yield ExportedForm(bits, probabilities)


def _special_tokens(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """The ids that it puts before a text, and after."""
    encoding = tokenizer.encode("a")
    own = [place for place, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
    return encoding.ids[: own[0]], encoding.ids[own[-1] + 1 :]


def as_sentence_transformer(parts: Parts, folder: Path) -> Iterator[ExportedForm]:
    """Its `encode` gives logits."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize

    head = parts.head
    prefix = parts.encoder.prefix
    dense = Dense(head.in_features, head.out_features, True, nn.Identity(), head.weight, head.bias)
    prompts: Any = {"prompts": {"label": prefix}, "default_prompt_name": "label"} if prefix else {}
    model = SentenceTransformer(modules=[*parts.encoder.model, Normalize(), dense], device="cpu", **prompts)
    model.save(str(folder), create_model_card=False)
    (folder / "labels.json").write_text(json.dumps(parts.task.labels, ensure_ascii=False) + "\n", encoding="utf-8")
    if parts.fields:
        (folder / "fields.json").write_text(json.dumps(parts.fields, ensure_ascii=False) + "\n", encoding="utf-8")

    def probabilities(texts: Sequence[str]) -> np.ndarray:
        logits = np.asarray(SentenceTransformer(str(folder)).encode(list(texts), show_progress_bar=False))
        return parts.task.probabilities(logits)

    yield ExportedForm(32, probabilities)


FORMS = {"onnx": as_onnx, "sentence-transformers": as_sentence_transformer}
