"""The folder for what is slow to work out and safe to delete."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs

from imfl_pl.console import say


def cache_folder() -> Path:
    """Give the user's cache, or a temporary folder if that cannot be written."""
    folder = Path(os.environ.get("IMFL_CACHE_DIR") or platformdirs.user_cache_dir("imfl_pl"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return stand_in(folder, error.strerror)
    return folder


@functools.cache
def stand_in(path: Path, cause: str) -> Path:
    """Make a folder that lasts as long as this process, for a cache that cannot be written."""
    say(f"The cache {path} cannot be written ({cause}), so nothing is kept for next time. IMFL_CACHE_DIR moves it.")
    folder = tempfile.mkdtemp(prefix="imfl-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
