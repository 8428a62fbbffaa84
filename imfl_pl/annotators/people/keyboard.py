"""Reading keys and lines from the person's terminal, on Windows and on POSIX systems."""

import contextlib
import os
import sys
from collections.abc import Iterator

from imfl_pl.console import printable

_ANOTHER_KEY = "?"  # for one that writes no character, such as an arrow
_END_OF_INPUT = ("\x04", "\x1a")  # Ctrl-D, and Windows' Ctrl-Z


@contextlib.contextmanager
def unbuffered() -> Iterator[None]:
    """Have keys arrive without Enter. Windows' console needs no preparing for that."""
    with contextlib.ExitStack() as undo:
        if sys.platform != "win32" and sys.stdin.isatty():
            import termios
            import tty

            undo.callback(termios.tcsetattr, sys.stdin, termios.TCSANOW, termios.tcgetattr(sys.stdin))
            tty.setcbreak(sys.stdin, termios.TCSANOW)
        yield


def read_key() -> str:
    """Wait for a key. Returns an empty string at the end of the input."""
    key = _read_system_key()
    return "" if key in _END_OF_INPUT else key


def read_line(prompt: str) -> str | None:
    """Wait for a line. Returns None at the end of the input."""
    print(printable(prompt), end="", file=sys.stderr, flush=True)
    return _read_system_line()


if sys.platform == "win32":
    import msvcrt

    def _read_system_key() -> str:
        if not sys.stdin.isatty():
            return sys.stdin.read(1)
        key = msvcrt.getwch()
        if key == "\x03":  # Ctrl-C comes as a key here
            raise KeyboardInterrupt
        if key in ("\x00", "\xe0"):  # Delete, for one, then sends an S, which must not skip the text
            msvcrt.getwch()
            return _ANOTHER_KEY
        return key

    def _read_system_line() -> str | None:
        line = sys.stdin.readline()  # which reads the console in Unicode, whatever its code page
        return line.rstrip("\r\n") if line else None

else:

    def _read_byte() -> bytes:
        return os.read(sys.stdin.fileno(), 1)  # no buffer, which would swallow what is typed ahead for a note

    def _read_system_key() -> str:
        key = _read_byte()
        is_escaped = key == b"\x1b"
        if is_escaped:
            key = _read_byte()
        if is_escaped and key in (b"[", b"O"):
            # Keys such as Delete send ESC [ 3 ~, whose digit must not count as an answer.
            while (last := _read_byte()) and not b"@" <= last <= b"~":
                pass
            return _ANOTHER_KEY
        return key.decode(errors="replace")

    def _read_system_line() -> str | None:
        line = b""
        while (byte := _read_byte()) not in (b"", b"\n", b"\r"):
            line += byte
        return line.decode(errors="replace") if line or byte else None
