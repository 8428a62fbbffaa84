"""Another name for `imfl_pl.intervals`, which programs import."""

from imfl_pl.intervals import Interval, mean_interval, share_interval

__all__ = ["Interval", "mean_interval", "share_interval"]
