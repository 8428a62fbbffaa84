"""How much of a text an encoder reads, and which encoder reads the user's language. No weights are loaded."""

import contextlib
import json
from pathlib import Path

from imfl_pl.encoders.pieces import Splitter
from imfl_pl.encoders.recipe import MOST_PIECES, Recipe
from imfl_pl.errors import InputError, Message, shown
from imfl_pl.pool.text_limits import (
    DEFAULT_ENCODER,
    MOST_CHARACTERS,
    MULTILINGUAL_ENCODER,
    Checked,
    TextLimit,
    is_foreign,
)


def encoder_for(checked: Checked) -> str:
    """Name the default encoder, unless the texts are in a language that it does not know."""
    with contextlib.suppress(InputError):  # the user is told that the texts were not checked
        if is_foreign(encoder_limit(DEFAULT_ENCODER, Recipe()), checked):
            return MULTILINGUAL_ENCODER
    return DEFAULT_ENCODER


def encoder_limit(name: str, recipe: Recipe) -> TextLimit:
    """Describe how much of a text an encoder reads. The limit is found where sentence-transformers looks for it."""
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # an encoder may work with no tokenizer that transformers can open, for any reason
        cause = str(error).partition("\n")[0]
        raise InputError(f"The tokenizer of {shown(name, 200)} could not be opened ({cause}).") from error
    most = _setting(name, "sentence_bert_config.json", "max_seq_length") or min(
        tokenizer.model_max_length, _setting(name, "config.json", "max_position_embeddings") or MOST_CHARACTERS
    )
    if most < MOST_CHARACTERS:
        extent = f"{most * recipe.pieces:,} tokens"
        splitter = Splitter(recipe, tokenizer, most)
    else:
        extent = f"{MOST_CHARACTERS * recipe.pieces:,} characters"
        splitter = Splitter(recipe, None, most)
    advice = (
        f"Raise `data.encoder_pieces`, which is {recipe.pieces} and can be {MOST_PIECES}, or take off any opening "
        "that the texts share."
    )
    reader = Message(f"The encoder {Path(name).name}", "The model")
    return TextLimit(reader, extent, splitter.part_read, advice, tokenizer, recipe.pieces > 1)


def _setting(name: str, file: str, key: str) -> int | None:
    from transformers.utils import cached_file

    with contextlib.suppress(OSError, ValueError):  # it has no such file
        return json.loads(Path(cached_file(name, file) or "").read_bytes()).get(key)
    return None
