"""Writing a run's probe or tuned encoder, once it has been seen to predict as the run does."""

import copy
import operator
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from imfl_pl import words
from imfl_pl.console import say
from imfl_pl.encoders.adapted import merge
from imfl_pl.encoders.network import SentenceEncoder
from imfl_pl.errors import InputError, Message, RunStopped, filled
from imfl_pl.predict.saved_student import SavedStudent
from imfl_pl.predict.shipping.card import ExportAgreement, model_card
from imfl_pl.predict.shipping.forms import FORMS, Parts
from imfl_pl.students import TunedEncoder
from imfl_pl.tables.whole import require_empty, write_whole_folder

_CHECKED = 300  # texts
_CHECKED_CHARACTERS = 60_000  # so that of long texts fewer are checked
_LEAST_CHECKED = 30
_MOST_DRIFT = 0.02
_MOST_OVERTURNED = 0.01
_CLEAR_LEAD = 0.2  # of a label's probability over the next, which rounding should not overturn


def export_model(
    run_dir: str | Path,
    folder: str | Path,
    format: Literal["onnx", "sentence-transformers"] = "onnx",
    round: int | None = None,
) -> ExportAgreement:
    """Write the run's `EmbeddingProbe` or `TunedEncoder` as a model that needs neither this package nor the run.

    Args:
        run_dir: The run's folder.
        folder: A new or an empty one.
        format: `onnx` needs no torch, and comes with a `predict.py`.
        round: Write this round's own student, and not the one that the run hands over.

    Returns:
        How far the written model's predictions are the run's own, on random texts of the pool.
    """
    student = SavedStudent(run_dir, round=round)
    target = Path(folder)
    student.require_an_encoder()
    require_empty(target)
    if format not in FORMS:
        raise InputError(f"`format` is {format}. Choose {' or '.join(FORMS)}.")
    student.say_if_behind()
    parts = _parts(student)
    texts = _texts_to_check(student, parts, whole=format == "onnx")
    own = np.array([one.distributions for one in student.predictions(texts)])
    with write_whole_folder(target) as partial:
        shutil.copyfile(words.__file__, partial / "words.py")
        for bits, probabilities in FORMS[format](parts, partial, texts):
            theirs = np.array(list(map(parts.task.distributions, probabilities)))
            differs = own.argmax(-1) != theirs.argmax(-1)
            drift = float(np.abs(own - theirs).max(-1).mean())
            agreement = ExportAgreement(len(texts), int((~differs).all(1).sum()), drift, bits)
            ranked = np.sort(own)
            overturned = differs & (ranked[..., -1] - ranked[..., -2] > _CLEAR_LEAD)
            if drift <= _MOST_DRIFT and overturned.mean() <= _MOST_OVERTURNED:
                (partial / "README.md").write_text(model_card(student, parts, format, agreement), encoding="utf-8")
                return agreement
            say(f"In {bits} bits the model is too far from the run's. {agreement}")
        failed = "The exported model did not predict as the run does, so {} was not written."
        raise RunStopped(filled(failed, Message(str(target), "it")))


def _parts(student: SavedStudent) -> Parts:
    model: Any = student.model
    if getattr(model, "encoder", None) is not None:
        settings: Any = student.record.arguments | {"precision": "fp32"}  # bf16 would round the adapters away
        model = TunedEncoder(**settings)
        student.load_into(model)
        encoder = model.encoder.cpu()
        merge(encoder)
    else:
        encoder = SentenceEncoder(model.embedder.name, model.embedder.recipe, torch.device("cpu"))
    head = copy.deepcopy(model.head).cpu().requires_grad_(False)
    for parameter in head.parameters():
        parameter.div_(student.temperature)
    return Parts(encoder.requires_grad_(False), head, student.task, student.fields)


def _texts_to_check(student: SavedStudent, parts: Parts, whole: bool) -> Sequence[str]:
    """Draw texts of the pool. A form that cannot read a text `whole` is checked on first pieces."""
    try:
        texts = student.pool_texts(_CHECKED)
    except (OSError, ValueError) as error:
        raise InputError(
            Message(
                f"The export is checked on the pool, and {error}. `imfl fit` writes it again.",
                "The run's copy of your texts is missing or damaged. Close the page's program and start it again.",
            )
        ) from error
    if not whole:
        firsts = [parts.encoder.splitter.pieces(text)[0] for text in texts]
        cut = sum(map(operator.ne, firsts, texts))
        if cut:
            say(
                f"Warning: this format reads only the start of a long text, and {cut:,} of {len(texts):,} random texts "
                "of the pool are long. On those it can differ from the run. The format onnx reads them as the run does."
            )
        texts = firsts
    fitting: Any = np.cumsum(list(map(len, texts))).searchsorted(_CHECKED_CHARACTERS)
    return texts[: max(_LEAST_CHECKED, fitting)]
