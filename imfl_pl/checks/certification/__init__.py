"""Labelling a whole file at a guaranteed accuracy. The statistics are in `imfl_pl.stats`."""
