"""Hushing Hugging Face's libraries in the processes that are ours: the commands, and the one behind the page."""

import os
import sys


def quieten_libraries() -> None:
    """Leave only their errors. Call it before transformers is imported. A user's own settings stand."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
