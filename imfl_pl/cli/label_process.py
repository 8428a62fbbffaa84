"""The process behind the page. It takes jobs from the server, one at a time, and ends when the server does."""

import contextlib
import multiprocessing
import os
import signal
import sqlite3
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from imfl_pl import console
from imfl_pl.cli.options import quieten_libraries
from imfl_pl.errors import InputError, RunStopped

_NICENESS = 10  # so that a person's click goes before any training


def serve(pipe: Connection) -> None:
    lock = threading.Lock()

    def tell(**changes: Any) -> None:
        with lock, contextlib.suppress(OSError):
            pipe.send(changes)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server passes a Ctrl-C on, once, as a SIGTERM
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    os.nice(_NICENESS)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # stdout holds the link alone
    quieten_libraries()
    sys.path.append("")  # so that a `class_path` can name a class in the working folder
    console.listeners.append(lambda line: tell(said=line))
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt), console.each_remark_once():
        from imfl_pl.cli.label_jobs import do

        while True:
            job, arguments = pipe.recv()
            error, is_bad_input = "", False
            try:
                do(job, arguments, tell)
            except (InputError, RunStopped, OSError, sqlite3.OperationalError) as fault:
                error, is_bad_input = str(fault), isinstance(fault, InputError)
                print(console.printable(f"{'Error' if is_bad_input else 'Stopped'}: {error}"), file=sys.stderr)
            except Exception as fault:
                traceback.print_exc()
                error = f"The run failed with {type(fault).__name__}: {fault}. The terminal has the details."
            tell(ended=(error, is_bad_input))


def _end_with_the_server() -> None:
    """As after a Ctrl-C, the paid replies that are on their way are saved first."""
    if server := multiprocessing.parent_process():
        server.join()
        os.kill(os.getpid(), signal.SIGTERM)
