"""A sentence-transformers model, with the recipe by which it reads."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from lightning.fabric.utilities import move_data_to_device
from torch import nn

from imfl_pl.encoders.pieces import Splitter
from imfl_pl.encoders.recipe import Recipe
from imfl_pl.encoders.streams import in_streams
from imfl_pl.errors import InputError, Message, shown
from imfl_pl.lm import hardware
from imfl_pl.pool.text_limits import MOST_CHARACTERS
from imfl_pl.sequences import chunked, take

_TOKENS_AT_ONCE = 2048
_TEXTS_AT_ONCE = 512


class SentenceEncoder(nn.Module):
    """Turns texts into unit vectors, in batches of like length. A long text is read in pieces."""

    def __init__(self, name: str, recipe: Recipe, device: torch.device | None = None) -> None:
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import StaticEmbedding

        super().__init__()
        hardware.fit_threads_to_quota()
        try:
            with torch.random.fork_rng():  # whether the cache was warm must not change the run's random numbers
                self.model: Any = SentenceTransformer(name, device=str(device) if device else None).eval()
        except (OSError, ValueError) as error:
            words = (
                f"`data.encoder` is {shown(name, 200)}, which could not be loaded "
                f"({str(error).splitlines()[0]}). Set it to a sentence-transformers id or folder."
            )
            plain = (
                f"The model that reads the texts, {shown(name, 200)}, could not be loaded. The first start downloads "
                "it, so check the connection to the internet, and try again. The terminal has the details."
            )
            raise InputError(Message(words, plain)) from error
        if self._device.type == "cpu":
            self.model.float()  # it is loaded as it was saved, and in fp16 a CPU takes seven times as long
        self.recipe = recipe
        self.has_layers = not isinstance(self.model[0], StaticEmbedding)
        self.most_tokens = int(min(self.model.max_seq_length or MOST_CHARACTERS, MOST_CHARACTERS))
        # A prompt that the model names as its default stands in wherever the recipe has none.
        self.prefix = recipe.prefix or self.model.prompts.get(str(self.model.default_prompt_name)) or ""
        self.splitter = Splitter(Recipe(self.prefix, recipe.pieces), self.model.tokenizer, self.most_tokens)

    def forward(self, texts: Sequence[str], padded: bool = True) -> torch.Tensor:
        """Give the vectors, shape (texts, width). Padding is faster, and moves the last digits.

        A long text's vector is the mean of its pieces'.
        """
        split = [self.splitter.pieces(self.recipe.words_of(text)) for text in texts]
        pieces = list(chain(*split))
        batches = self._batches(pieces, padded)
        tokens = [self._tokens(take(pieces, batch)) for batch in batches]
        parts = in_streams(self._vectors, tokens) if self._device.type == "cpu" else list(map(self._vectors, tokens))
        vectors = torch.cat(parts)[np.argsort(np.concatenate(batches))]
        if len(pieces) == len(texts):
            return vectors
        return nn.functional.normalize(torch.stack([own.sum(0) for own in vectors.split(list(map(len, split)))]))

    def lengths(self, texts: Sequence[str]) -> list[int]:
        """Count the tokens of each text, up to the most that are read at once. With no layers, length costs nothing."""
        lengths: list[int] = []
        for part in chunked(list(texts), _TEXTS_AT_ONCE):
            mask = self._tokens(part).get("attention_mask")
            lengths += [1] * len(part) if mask is None else mask.sum(1).tolist()
        return lengths

    def _batches(self, pieces: list[str], padded: bool) -> list[list[int]]:
        """Group the pieces' places, longest first. A batch is padded by at most a quarter."""
        lengths = self.lengths(pieces)
        batches: list[list[int]] = []
        for place in sorted(range(len(pieces)), key=lengths.__getitem__, reverse=True):
            longest = lengths[batches[-1][0]] if batches else np.inf
            is_alike = longest <= 1.25 * lengths[place] + 4 if padded else longest == lengths[place]
            if is_alike and longest * len(batches[-1]) < _TOKENS_AT_ONCE:
                batches[-1].append(place)
            else:
                batches.append([place])
        return batches

    @property
    def _device(self) -> torch.device:
        return next(self.model.parameters()).device

    def _vectors(self, tokens: Any) -> torch.Tensor:
        features = move_data_to_device(dict(tokens), self._device)
        return nn.functional.normalize(self.model(features)["sentence_embedding"].float())

    def _tokens(self, pieces: list[str]) -> Any:
        return self.model.preprocess(pieces, prompt=self.prefix or None)
