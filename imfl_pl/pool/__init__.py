"""The user's texts: how they are read, kept and found again."""

from imfl_pl.pool.pool import Pool

__all__ = ["Pool"]
