"""Everything beside an encoder's weights that its vectors depend on."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from imfl_pl.errors import InputError
from imfl_pl.words import with_emoji_named

PIECES = 4
MOST_PIECES = 16
# By the start of a model's name, what its authors put before a text that is to be classified.
_PREFIXES = {
    r"(multilingual-)?e5-(small|base|large)(?!.*instruct)": "query: ",
    r"nomic-embed-text": "classification: ",
    r"embeddinggemma": "task: classification | query: ",
}
# Those whose predictions have been compared in 8 bits and in 32.
_KEEP_IN_8_BITS = (
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)


@dataclass(frozen=True)
class Recipe:
    """How an encoder reads a text. The defaults are how every run read its texts until format 5."""

    prefix: str = ""
    pieces: int = 1  # of the encoder's own length, in which a long text is read
    int8: bool = False
    names_emoji: bool = False

    def words_of(self, text: str) -> str:
        """Give a text as the encoder's tokenizer gets it."""
        return with_emoji_named(text) if self.names_emoji else text

    @property
    def departures(self) -> dict[str, Any]:
        """The settings that are not the defaults, so that an older run's cache keys and student stay what they were."""
        return {key: value for key, value in asdict(self).items() if value != getattr(Recipe, key)}


@dataclass(frozen=True)
class RecipeOptions:
    """What the user has set of a recipe."""

    prefix: str | None = None
    pieces: int | None = None
    int8: bool | None = None

    def __post_init__(self) -> None:
        if self.pieces is not None and not 1 <= self.pieces <= MOST_PIECES:
            raise InputError(f"`data.encoder_pieces` is {self.pieces}. Set it from 1 to {MOST_PIECES}.")

    def over(self, recipe: Recipe) -> Recipe:
        """Give the recipe with the user's settings in place of its own."""
        return replace(recipe, **{key: value for key, value in asdict(self).items() if value is not None})


def best_recipe(encoder: str) -> Recipe:
    """Choose the recipe for a new run on this machine."""
    name = Path(encoder).name.lower()
    prefix = next((prefix for pattern, prefix in _PREFIXES.items() if re.match(pattern, name)), "")
    if encoder not in _KEEP_IN_8_BITS:
        return Recipe(prefix, PIECES, names_emoji=True)
    from imfl_pl.encoders.int8 import is_faster

    return Recipe(prefix, PIECES, is_faster(), names_emoji=True)
