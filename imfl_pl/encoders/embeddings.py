"""Sentence embeddings, computed once for each encoder and text and kept for every later run."""

import contextlib
import functools
import hashlib
import os
import sqlite3
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from imfl_pl.cache import cache_folder, stand_in
from imfl_pl.console import progress, say
from imfl_pl.encoders import int8
from imfl_pl.encoders.network import SentenceEncoder
from imfl_pl.encoders.recipe import Recipe, RecipeOptions, best_recipe
from imfl_pl.errors import InputError, shown
from imfl_pl.lm import hardware, kernels
from imfl_pl.sequences import chunked, take
from imfl_pl.team import Team, joined, share_of

_SAVED_EVERY = 256  # texts, so that an interrupted pass keeps its work
_ONE_AT_A_TIME = threading.RLock()  # behind the page, two threads want the same texts


class Embedder:
    """Embeds texts. The encoder loads only when one is not in the cache, which `IMFL_CACHE_DIR` can move."""

    def __init__(self, name: str, recipe: Recipe | None = None, options: RecipeOptions | None = None) -> None:
        """Name an encoder. A run sets the `recipe` when it opens, with the user's `options` over it."""
        self.name = name
        self._recipe = recipe or Recipe()
        self.options = options or RecipeOptions()
        self.given: dict[str, np.ndarray] = {}  # in a helper, the lead's vectors of the texts that it trains on
        self._stand_in: Path | None = None
        self._device: torch.device | None = None  # unless it is set, the one that the user chose
        self.share_work(Team())

    @property
    def recipe(self) -> Recipe:
        return self._recipe

    @recipe.setter
    def recipe(self, recipe: Recipe) -> None:
        if recipe != self._recipe:
            vars(self).pop("_model", None)
        self._recipe = recipe

    def follow(self, recorded: Recipe | None) -> None:
        """Read as a run has so far, or if it has not used this encoder, in the best way."""
        self.recipe = self.options.over(recorded or best_recipe(self.name))

    def share_work(self, team: Team) -> None:
        """Let the other processes of a `team` embed a share of the texts."""
        self._team = team
        team.jobs["embed"] = self._encode_share

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Give the texts' unit vectors. Shape: (texts, width)."""
        if self.given and all(text in self.given for text in texts):
            return np.array(take(self.given, texts))
        with _ONE_AT_A_TIME:
            return self._through_the_cache(texts)

    def for_another_thread(self) -> "Embedder":
        """Give an embedder that may run beside training. torch aborts if two threads use Apple's GPU at once."""
        if hardware.default_device().type != "mps":
            return self
        twin = Embedder(self.name, self.recipe)
        twin._device = torch.device("cpu")
        return twin

    def load(self) -> None:
        """Load the encoder now, and not when a text is first missing from the cache."""
        _ = self._model

    def _through_the_cache(self, texts: Sequence[str]) -> np.ndarray:
        """Embed, and if the cache is damaged or cannot be used, try once more with a new one."""
        path = self._stand_in or cache_folder() / "embeddings.sqlite"
        try:
            return self._embed(texts, path)
        except sqlite3.DatabaseError as error:
            if type(error) is sqlite3.DatabaseError and os.access(path, os.W_OK):
                say(f"The cache {path} is damaged ({error}), so it is made anew.")
                path.unlink()
            else:
                path = self._stand_in = stand_in(path, str(error)) / path.name
        return self._embed(texts, path)

    def _embed(self, texts: Sequence[str], path: Path) -> np.ndarray:
        # A key has the words that are read, so runs that name emoji share most vectors with those that do not.
        made_by = f"{self._identity}{replace(self.recipe, names_emoji=False).departures or ''}"
        keys = {text: hashlib.sha256(f"{made_by}\0{self.recipe.words_of(text)}".encode()).digest() for text in texts}
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")

            def cached(text: str) -> np.ndarray | None:
                row = cache.execute("SELECT vector FROM vectors WHERE key = ?", (keys[text],)).fetchone()
                return row and _unit_vector(row[0])

            known: dict[str, Any] = {text: cached(text) for text in keys}
            missing = sorted((text for text in keys if known[text] is None), key=len, reverse=True)  # like with like
            parts = self._team.size if self._team.is_listening else 1
            with progress("Embedding", len(missing), "text") as bar:
                for batch in chunked(missing, _SAVED_EVERY * parts):
                    vectors = joined(self._team.everywhere("embed", batch, parts, self.recipe), len(batch))
                    known.update(zip(batch, vectors, strict=True))
                    with cache:
                        rows = ((keys[text], known[text].tobytes()) for text in batch)
                        cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
                    bar.update(len(batch))
        return np.array(take(known, texts))

    def _encode_share(self, texts: list[str], parts: int, recipe: Recipe) -> Any:
        self.recipe = recipe  # a helper has it from the lead
        return self._encode(share_of(texts, self._team.rank % parts, parts))

    def _encode(self, texts: list[str]) -> np.ndarray:
        """Run the encoder without padding, which would move a vector's last digits, and with them a run's picks."""
        model = self._model
        place = next(model.parameters()).device.type
        with torch.no_grad(), torch.autocast(place, enabled=False):  # a Trainer's precision must not reach the cache
            vectors = model(texts, padded=False).cpu().numpy()
        if not np.isfinite(vectors).all():
            raise InputError(
                f"`data.encoder` is {shown(self.name, 200)}, which gave NaN or an infinite number for a text. "
                "If its weights are in fp16, save them in fp32. Otherwise choose another encoder."
            )
        return vectors

    @functools.cached_property
    def _identity(self) -> str:
        """A folder's model may be trained again in place, so its files' sizes and times are part of its name."""
        folder = Path(self.name)
        if not folder.is_dir():
            return self.name
        files = sorted((str(one.resolve()), one.stat().st_size, one.stat().st_mtime_ns) for one in folder.rglob("*"))
        return hashlib.sha256(repr(files).encode()).hexdigest()

    @functools.cached_property
    def _model(self) -> SentenceEncoder:
        model = SentenceEncoder(self.name, self.recipe, self._device or hardware.default_device())
        if self.recipe.int8:
            int8.quantise(model.requires_grad_(False))
        kernels.speed_up(model)
        return model


def _unit_vector(blob: object) -> np.ndarray | None:
    """Read a cached vector. Gives None for a damaged one, which SQLite does not notice inside a value."""
    if not isinstance(blob, bytes) or len(blob) % 4:
        return None
    vector = np.frombuffer(blob, np.float32)
    with np.errstate(all="ignore"):
        return vector if abs(np.linalg.norm(vector) - 1) < 0.01 else None
