"""Files and folders that appear whole or not at all, whatever other writers, a kill or a full disk do."""

import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from imfl_pl.errors import InputError

_SCRATCH = ".imfl-partial-"
_RUSTS_OS_ERROR = re.compile(r"\(os error (\d+)\)")
_PAUSES = (0.05, 0.1, 0.2, 0.4)  # seconds


@contextmanager
def write_whole(path: Path) -> Iterator[Path]:
    """Yield a place to write. It becomes `path` only once it is complete and on the disk.

    The place is alone in a folder of its own, which the writer may use for other files. That folder is removed.
    """
    with _scratch_folder(path.parent, path) as scratch:
        partial = scratch / path.name
        with suppress(OSError):  # there may be no file yet, and some disks keep no permissions
            mode = stat.S_IMODE(path.stat().st_mode)
            partial.touch()
            partial.chmod(mode | stat.S_IWUSR)
        yield partial
        _sync(partial)
        _replace(partial, path)


@contextmanager
def write_whole_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill. It becomes `path`, which must be new or empty, only once it is complete."""
    target = path.expanduser().resolve()
    # Neither a mounted volume nor the folder that the user stands in can be swapped for another.
    must_stay = target.is_dir() and (os.path.ismount(target) or target.samefile(os.curdir))
    with _scratch_folder(target if must_stay else target.parent, path) as scratch:
        partial = scratch / "folder"
        partial.mkdir()
        yield partial
        for file in filter(Path.is_file, partial.rglob("*")):
            _sync(file)
        require_empty(path)
        if must_stay:
            for entry in list(partial.iterdir()):
                _replace(entry, target / entry.name)
            return
        if target.exists():
            shutil.copymode(target, partial)
            target.rmdir()  # Windows renames no folder onto another
        _replace(partial, target)


def require_empty(folder: Path) -> None:
    """Refuse a folder that holds anything but what an unfinished writer has left."""
    place = folder.expanduser()
    if place.is_dir() and all(entry.name.startswith(_SCRATCH) for entry in place.iterdir()):
        return
    if place.exists():
        raise InputError(f"{folder} already exists. Give a new or an empty folder.")


@contextmanager
def _scratch_folder(parent: Path, target: Path) -> Iterator[Path]:
    """Yield a folder that no other writer shares. A lock beside it tells them that its owner is alive."""
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(parent)
    scratch = parent / f"{_SCRATCH}{secrets.token_hex(8)}"
    lock = FileLock(f"{scratch}.lock", fallback_to_soft=False)
    try:
        with suppress(OSError):  # on a disk without locks, nobody else can take this one either
            lock.acquire()
        with _errors_naming(target):
            scratch.mkdir()
            yield scratch
    finally:
        _remove_scratch(Path(lock.lock_file))
        lock.release()


def _remove_abandoned(parent: Path) -> None:
    """Remove the scratch folders of killed writers, whose locks the system has freed."""
    for lock_path in list(parent.glob(f"{_SCRATCH}*.lock")):
        with suppress(OSError), FileLock(lock_path, timeout=0, fallback_to_soft=False):
            _remove_scratch(lock_path)


def _remove_scratch(lock_path: Path) -> None:
    shutil.rmtree(lock_path.with_suffix(""), ignore_errors=True)
    with suppress(OSError):  # Windows deletes no open file, and there filelock does so on release
        lock_path.unlink()


@contextmanager
def _errors_naming(target: Path) -> Iterator[None]:
    """Raise each failure to write as an `OSError` about the file that the user knows."""
    try:
        yield
    except OSError as error:
        is_about_another_file = error.filename and _SCRATCH not in f"{error.filename} {error.filename2}"
        if error.errno is None or is_about_another_file:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(target)) from error
    except Exception as error:  # safetensors and tokenizers have only the system's code, in the words of Rust
        found = _RUSTS_OS_ERROR.search(str(error))
        if not found:
            raise
        code = int(found[1])
        number = OSError(code, "", None, code).errno or code  # Windows reads the last argument, as its own code
        raise OSError(number, os.strerror(number), str(target)) from error


def _sync(path: Path) -> None:
    with path.open("rb+") as file:  # Windows syncs only a file that is open for writing
        os.fsync(file.fileno())


def _replace(partial: Path, path: Path) -> None:
    """Rename, with a few more tries: Windows refuses while a virus scanner or another writer has either open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(pause)
    partial.replace(path)
