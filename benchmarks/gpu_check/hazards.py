"""Faults that only a real GPU can show. A tiny model shows them as well as a large one."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.gpu_check import parts
from benchmarks.gpu_check.rounds import Size, two_rounds
from imfl_pl import InputError, LoRAModule, Predictor
from imfl_pl.encoders.embeddings import Embedder
from imfl_pl.items import Prompt
from imfl_pl.lm import LanguageModel, PromptEncoder

_SIZE = Size(60, 10, 12, 12)
_PROMPT = Prompt("Which team should answer?", "Where is my parcel?", ("billing", "shipping"))


def write_overflowing(model: str | Path, folder: Path) -> str:
    """Copy a model in fp32, with weights that fit in fp16 and activations that do not."""
    network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    for name, weight in network.named_parameters():
        if ".mlp." in name:
            weight.data *= 3000
    network.save_pretrained(folder)
    AutoTokenizer.from_pretrained(model).save_pretrained(folder)
    return str(folder)


def overflow_is_avoided_or_refused(folder: Path) -> bool:
    encoder = PromptEncoder(write_overflowing(folder / "student", folder / "overflowing"))
    (scores,) = LanguageModel(encoder, "auto").score([_PROMPT], None)
    try:
        LanguageModel(encoder, "fp16").score([_PROMPT], None)
    except InputError:
        return all(map(math.isfinite, scores.sums))
    return False


def a_second_thread_embeds_beside_training(folder: Path) -> bool:
    """The page does so. On Apple's GPU, a failure ends the whole process."""
    lm = LoRAModule(str(folder / "student")).lm
    embedder = Embedder(str(folder / "encoder")).for_another_thread()
    embedder.load()
    texts = [f"ticket {number}" for number in range(3000)]
    with ThreadPoolExecutor(1) as thread:
        vectors = thread.submit(embedder.embed, texts)
        while not vectors.done():
            lm.losses([_PROMPT], [[0.0, 1.0]]).sum().backward()
    return len(vectors.result()) == len(texts)


def merging_stays_on_the_cpu(folder: Path) -> bool:
    two_rounds(LoRAModule(str(folder / "student")), folder / "pool.csv", folder / "encoder", _SIZE, folder / "run")
    with mock.patch.object(LoRAModule, "save_pretrained", autospec=True) as save:
        Predictor(folder / "run").save_pretrained(folder / "merged", merged=True)
    return {weight.device.type for weight in save.call_args.args[0].parameters()} == {"cpu"}


CHECKS: dict[str, Callable[[Path], bool]] = {
    "`auto` avoids an overflow, and in fp16 it is an error": overflow_is_avoided_or_refused,
    "A merged export stays on the CPU": merging_stays_on_the_cpu,
    "A second thread embeds beside training": a_second_thread_embeds_beside_training,
}


def write_parts(folder: Path) -> None:
    parts.write_pool(folder / "pool.csv", _SIZE.pool)
    parts.write_models(folder / "student", folder / "encoder", parts.TINY_SHAPE)
