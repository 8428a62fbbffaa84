"""The user's texts: how they are read, kept and found again."""

from imfl_pl.pool.pool import LabelledSet, Pool, PoolRow, draw
from imfl_pl.pool.sources import Sources
from imfl_pl.pool.text_limits import TextLimit

__all__ = ["LabelledSet", "Pool", "PoolRow", "Sources", "TextLimit", "draw"]
