"""Writing a run's probe or tuned encoder, once it has been seen to predict as the run does."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from imfl_pl.console import say
from imfl_pl.encoders.adapted import merge
from imfl_pl.encoders.network import SentenceEncoder
from imfl_pl.errors import InputError, RunStopped
from imfl_pl.predict.predictor import Predictor
from imfl_pl.predict.shipping.card import ExportAgreement, model_card
from imfl_pl.predict.shipping.forms import FORMS, Parts
from imfl_pl.students import EmbeddingProbe, TunedEncoder
from imfl_pl.tables.whole import require_empty, write_whole_folder

_CHECKED, _CHECKED_CHARACTERS, _LEAST_CHECKED = 300, 60_000, 30  # texts; of long ones, fewer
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
    predictor = Predictor(run_dir, round=round)
    target = Path(folder)
    predictor.require_an_encoder()
    require_empty(target)
    if format not in FORMS:
        raise InputError(f"`format` is {format}. Choose {' or '.join(FORMS)}.")
    predictor.say_if_behind()
    parts = _parts(predictor)
    texts = _texts_to_check(predictor, parts, whole=format == "onnx")
    own = np.array([list(one.values()) for one in predictor.probabilities(texts)])
    with write_whole_folder(target) as partial:
        for written in FORMS[format](parts, partial):
            theirs = written.probabilities(texts)
            agreement, is_close = _compared(own, theirs, parts.task.has_tags, written.bits)
            if is_close:
                (partial / "README.md").write_text(model_card(predictor, parts, format, agreement), encoding="utf-8")
                return agreement
            say(f"In {written.bits} bits the model is too far from the run's. {agreement}")
        raise RunStopped(f"The exported model did not predict as the run does, so {target} was not written.")


def _parts(predictor: Predictor) -> Parts:
    student = predictor.model
    assert isinstance(student, EmbeddingProbe)
    if isinstance(student, TunedEncoder) and student.encoder is not None:
        settings: dict[str, Any] = predictor.fit.student.arguments | {
            "precision": "fp32"
        }  # bf16 would round the adapters away
        student = TunedEncoder(**settings)
        predictor.load_into(student)
        assert student.encoder is not None
        merge(encoder := student.encoder.cpu())
    else:
        encoder = SentenceEncoder(student.embedder.name, student.embedder.recipe, torch.device("cpu"))
    assert student.head is not None
    head = copy.deepcopy(student.head).cpu().requires_grad_(False)
    for parameter in head.parameters():
        parameter.div_(predictor.temperature)
    return Parts(encoder.requires_grad_(False), head, predictor.task, predictor.fields)


def _texts_to_check(predictor: Predictor, parts: Parts, whole: bool) -> Sequence[str]:
    """A form that cannot read a text `whole` is checked on first pieces."""
    try:
        texts = predictor.pool_texts(_CHECKED)
    except (OSError, ValueError) as error:
        raise InputError(f"The export is checked on the pool, and {error}. `imfl fit` writes it again.") from error
    firsts = [parts.encoder.splitter.pieces(text)[0] for text in texts]
    if not whole and (cut := sum(first != text for first, text in zip(firsts, texts, strict=True))):
        say(
            f"Warning: this format reads only the start of a long text, and {cut:,} of {len(texts):,} random texts of "
            "the pool are long. On those it can differ from the run. The format onnx reads them as the run does."
        )
    texts = texts if whole else firsts
    return texts[: max(_LEAST_CHECKED, int(np.searchsorted(np.cumsum(list(map(len, texts))), _CHECKED_CHARACTERS)))]


def _compared(own: np.ndarray, theirs: np.ndarray, are_tags: bool, bits: int) -> tuple[ExportAgreement, bool]:
    """And whether they differ by no more than rounding does."""
    own, theirs = (np.stack([1 - one, one], -1) if are_tags else one[:, None] for one in (own, theirs))
    differs = own.argmax(-1) != theirs.argmax(-1)
    ranked = np.sort(own)
    overturned = differs & (ranked[..., -1] - ranked[..., -2] > _CLEAR_LEAD)
    drift = float(np.abs(own - theirs).max(-1).mean())
    agreement = ExportAgreement(len(own), int((~differs.any(1)).sum()), drift, bits)
    return agreement, drift <= _MOST_DRIFT and overturned.mean() <= _MOST_OVERTURNED
