"""Locks on a run's folder, which the system frees after a kill. A file system that has none is refused.

A marker file could stand in for them, but it would not protect the ledger, whose own locks SQLite takes from the same
file system.
"""

import contextlib
import errno
import re
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from imfl_pl.errors import InputError, RunStopped

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
_MOUNTS = Path("/proc/self/mounts")  # Linux's
# With these options of NFS, Lustre and SMB, every lock succeeds, and no other machine sees it.
_LOCAL_LOCKS = ("nolock", "local_lock=all", "local_lock=flock", "local_lock=posix", "localflock", "nobrl")
_SHARED_KINDS = ("nfs", "nfs4", "lustre", "cifs", "smb3")


@contextlib.contextmanager
def holding(path: Path, if_busy: str, seconds: float = 0) -> Iterator[None]:
    """Hold the lock on a file. If another process keeps it for so many seconds, stop with the message `if_busy`."""
    cause = why_locks_are_local(path)
    if cause:
        raise _unsafe(path.parent, cause)
    try:
        held = FileLock(path, fallback_to_soft=False).acquire(timeout=seconds)
    except Timeout:
        raise RunStopped(if_busy) from None
    except PermissionError:
        raise InputError(f"{path.parent} cannot be written to. Get the right to, or work in a copy of it.") from None
    except OSError as error:
        if error.errno in _NO_LOCKS:
            raise _unsafe(path.parent, f"a file system that has no file locks ({error.strerror})") from None
        raise
    with held:
        yield


def is_held(path: Path) -> bool:
    """Say whether a live process holds the lock on a file."""
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0.1, fallback_to_soft=False):
            return False
    except Timeout:
        return True
    except OSError:  # a folder that cannot be written or locked has no process working in it
        return False


def why_locks_are_local(path: Path) -> str | None:
    """Describe the mount that a path is on, if machines share its files but not its locks."""
    try:
        mounts = [line.split() for line in _MOUNTS.read_text(encoding="utf-8", errors="replace").splitlines()]
    except OSError:
        return None
    place = path.resolve()
    over_it = [mount for mount in mounts if place.is_relative_to(_unescaped(mount[1]))]
    if not over_it:
        return None
    _, _, kind, options, *_ = max(reversed(over_it), key=lambda mount: len(mount[1]))  # a later mount hides an earlier
    local = [option for option in options.split(",") if option in _LOCAL_LOCKS]
    if kind in _SHARED_KINDS and local:
        return f"a file system ({kind}) that is mounted with `{local[0]}`, so other machines do not see its file locks"
    return None


def _unescaped(mount_point: str) -> str:
    """Read a path from the table of mounts, which writes a space, for one, in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), mount_point)


def _unsafe(folder: Path, cause: str) -> InputError:
    return InputError(
        f"{folder} is on {cause}. Two processes could damage the ledger there. Keep the run on another disk, or have "
        "this one mounted with locks: `flock` for Lustre, `lock` for NFS."
    )
