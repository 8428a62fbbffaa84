"""The forms in which a student is written. Each is checked by running what was written."""

import json
import shutil
from collections.abc import Iterator, Sequence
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
    """What is written of a student, in fp32 and on the CPU. The `head` has the run's temperature in it."""

    encoder: SentenceEncoder
    head: nn.Linear
    task: Task
    fields: list[str]  # the columns that were joined into each text, if there were several


Written = tuple[int, np.ndarray]  # the bits of the encoder's layers, and the probabilities, (texts, labels)


def as_onnx(parts: Parts, folder: Path, texts: Sequence[str]) -> Iterator[Written]:
    """Write the model in 8 bits and run it on the `texts`. If that is not taken, do so again in 32."""
    from imfl_pl.predict.shipping import graph, int8_graph, predict

    encoder = parts.encoder
    splitter = encoder.splitter
    tokenizer = splitter.tokenizer or encoder.model.tokenizer
    settings = {
        "labels": parts.task.labels,
        "tags": parts.task.has_tags,
        "fields": parts.fields,
        "html_as_text": not parts.task.keeps_html,
        "names_emoji": encoder.recipe.names_emoji,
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
    _write_json(folder / "settings.json", settings, indent=2)
    tokenizer.save(str(folder / "tokenizer.json"))
    np.savez(folder / "head.npz", weight=parts.head.weight.numpy(), bias=parts.head.bias.numpy())
    shutil.copyfile(predict.__file__, folder / "predict.py")
    model = graph.traced(encoder)
    for bits in (8, 32) if encoder.has_layers else (32,):
        graph.save(int8_graph.in_8_bits(model) if bits == 8 else model, folder)
        try:
            answers = predict.Model(folder, torch.get_num_threads()).predict_joined(texts)
            probabilities = np.array([list(answer["probabilities"].values()) for answer in answers])
        except FloatingPointError:  # it fails the check, so that the next form is tried
            probabilities = np.full((len(texts), len(parts.task.labels)), np.nan)
        yield bits, probabilities


def _special_tokens(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """Give the ids that the tokenizer puts before a text, and after."""
    encoding = tokenizer.encode("a")
    own = [place for place, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
    return encoding.ids[: own[0]], encoding.ids[own[-1] + 1 :]


def as_sentence_transformer(parts: Parts, folder: Path, texts: Sequence[str]) -> Iterator[Written]:
    """Write a model whose `encode` gives logits, and run it on the `texts`."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize

    head = parts.head
    prefix = parts.encoder.prefix
    dense = Dense(head.in_features, head.out_features, True, nn.Identity(), head.weight, head.bias)
    prompts: Any = {"prompts": {"label": prefix}, "default_prompt_name": "label"} if prefix else {}
    model = SentenceTransformer(modules=[*parts.encoder.model, Normalize(), dense], device="cpu", **prompts)
    model.save(str(folder), create_model_card=False)
    _write_json(folder / "labels.json", parts.task.labels)
    if parts.fields:
        _write_json(folder / "fields.json", parts.fields)
    read = list(map(parts.encoder.recipe.words_of, texts))
    logits: Any = SentenceTransformer(str(folder)).encode(read, show_progress_bar=False)
    yield 32, parts.task.probabilities(logits)


def _write_json(path: Path, value: object, indent: int | None = None) -> None:
    path.write_text(json.dumps(value, indent=indent, ensure_ascii=False) + "\n", encoding="utf-8")


FORMS = {"onnx": as_onnx, "sentence-transformers": as_sentence_transformer}
