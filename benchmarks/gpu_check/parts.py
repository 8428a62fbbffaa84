"""A model, an encoder and a pool that need no download. Random weights take the time and memory of real ones."""

import random
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoModelForCausalLM, GPTNeoXConfig, PreTrainedTokenizerFast

from imfl_pl import configs
from imfl_pl.lm.hardware import default_device
from imfl_pl.lm.prompts import DOLLY_PREAMBLE
from imfl_pl.tables.read import read_table
from imfl_pl.tables.write import write_table

CONFIGS = Path(configs.__file__).parent
DOLLY_3B_SHAPE = {
    "hidden_size": 2560,
    "intermediate_size": 10240,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "vocab_size": 50280,
}
TINY_SHAPE = dict(zip(DOLLY_3B_SHAPE, (64, 128, 2, 4, 3000), strict=True))


def tickets() -> dict[str, list[str]]:
    """The demo's model-written texts, by their model-made labels."""
    by_label: dict[str, list[str]] = {}
    for row in read_table(CONFIGS / "demo_tickets.csv", {}).rows:
        by_label.setdefault(row["label"], []).append(row["text"])
    return by_label


def write_pool(path: Path, size: int) -> None:
    """Each text is two tickets of one label."""
    rng, by_label, rows = random.Random(0), tickets(), dict[str, str]()
    while len(rows) < size:
        label = rng.choice(list(by_label))
        rows[" ".join(rng.sample(by_label[label], 2))] = label
    write_table(path, ["text", "label"], list(map(list, rows.items())))


def write_models(student: Path, encoder: Path, shape: dict[str, int]) -> None:
    learner = ByteLevelBPETokenizer()
    texts = [DOLLY_PREAMBLE, "\n\n### Instruction: Input: Response: End", *sum(tickets().values(), [])]  # noqa: RUF017
    learner.train_from_iterator(texts, TINY_SHAPE["vocab_size"], 1, False, ["<|endoftext|>"])
    tokenizer = Tokenizer.from_str(learner.to_str())
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|endoftext|>").save_pretrained(student)
    torch.manual_seed(0)
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=64)]).save(
        str(encoder), create_model_card=False
    )
    # Each layer's output keeps the size that it has at dolly's width, so that a tiny model heeds its text too.
    spread = 0.02 * (DOLLY_3B_SHAPE["hidden_size"] / shape["hidden_size"]) ** 0.5
    config = GPTNeoXConfig(**shape, bos_token_id=0, eos_token_id=0, initializer_range=spread)
    with default_device():
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(student)
