"""Telling whether a launcher has started this process, without loading torch."""

import os

_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK")


def was_launched() -> bool:
    """Whether this process may be one of several that have been started already."""
    return any(name in os.environ for name in _RANK_VARIABLES)
