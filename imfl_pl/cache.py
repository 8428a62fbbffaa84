"""The folder for what is slow to work out and safe to delete."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    folder = Path(os.environ.get("IMFL_CACHE_DIR") or platformdirs.user_cache_dir("imfl_pl"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder
