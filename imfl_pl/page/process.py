"""The process behind the page. It takes jobs from the server, one at a time, and ends when the server does."""

import contextlib
import ctypes
import os
import queue
import signal
import sqlite3
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from imfl_pl import console
from imfl_pl.errors import InputError, LLMStopped, Message, RunStopped, describe_file_error, plainly
from imfl_pl.page.worker import Order
from imfl_pl.project.quiet import quieten_libraries
from imfl_pl.servers import use_typed_keys

Orders = queue.SimpleQueue[Order | None]
_NICENESS = 10
_AGAIN_AFTER = 0.05  # seconds, by when the finaliser has ended
_THIS_PROCESS = ctypes.c_void_p(-1)  # Windows' handle for it
_BELOW_NORMAL_PRIORITY_CLASS = 0x4000


def serve(pipe: Connection) -> None:
    """Do the jobs that come through the pipe, and send back news of them."""
    lock = threading.Lock()

    def tell(**changes: Any) -> None:
        with lock, contextlib.suppress(OSError):
            pipe.send(changes)

    def pass_on(line: str) -> None:
        if isinstance(line, Message):  # any other is for the terminal alone
            tell(said=line.plain)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server passes a Ctrl-C on, through the pipe
    _interrupt_once_on_sigterm()
    _lower_priority()
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # stdout holds the link alone
    sys.stdout = sys.stderr  # since Windows writes to a console and to a file in different ways
    quieten_libraries()
    sys.path.append("")  # so that a `class_path` can name a class in the working folder
    console.listeners.append(pass_on)
    console.llm_watchers.append(lambda count: tell(llm_progress=count))
    orders = Orders()
    with contextlib.suppress(KeyboardInterrupt), console.each_remark_once():
        threading.Thread(target=_listen, args=(pipe, orders), daemon=True).start()
        from imfl_pl.page.jobs import do  # which loads torch, in this process alone

        while order := orders.get():
            job, config, keys = order
            use_typed_keys(keys)
            error = ""
            is_bad_input = False
            try:
                do(job, config, tell)
            except (InputError, RunStopped, OSError, sqlite3.OperationalError) as fault:
                cause = fault if isinstance(fault, InputError | RunStopped) else describe_file_error(fault)
                is_bad_input = isinstance(fault, InputError)
                print(console.printable(f"{'Error' if is_bad_input else 'Stopped'}: {cause}"), file=sys.stderr)
                error = plainly(cause)
                if isinstance(fault, LLMStopped):
                    tell(llm_fault=fault.fault)
            except Exception as fault:
                traceback.print_exc()
                error = f"The run failed with {type(fault).__name__}: {fault}. The terminal has the details."
            tell(ended=(error, is_bad_input))


def _listen(pipe: Connection, orders: Orders) -> None:
    """Pass on the server's jobs until it sends None or dies. Then interrupt the work, as Ctrl-C would."""
    with contextlib.suppress(EOFError, OSError):
        while order := pipe.recv():
            orders.put(order)
    send_sigterm()
    orders.put(None)


def send_sigterm() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGTERM)  # `os.kill` would end the process outright
    else:
        os.kill(os.getpid(), signal.SIGTERM)  # which also wakes the main thread from a wait


def _interrupt_once_on_sigterm() -> None:
    """Let only the first SIGTERM interrupt. A second would cut off the paid replies that are on their way."""
    has_come = False

    def interrupt(*_: object) -> None:
        nonlocal has_come
        if not has_come:
            has_come = True
            raise KeyboardInterrupt

    def interrupt_again(ignored: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finaliser. The process would then hold the run for ever."""
        nonlocal has_come
        if ignored.exc_type is KeyboardInterrupt:
            has_come = False
            threading.Timer(_AGAIN_AFTER, send_sigterm).start()
        else:
            sys.__unraisablehook__(ignored)

    signal.signal(signal.SIGTERM, interrupt)
    sys.unraisablehook = interrupt_again


def _lower_priority() -> None:
    """Let a person's click go before any training."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetPriorityClass(_THIS_PROCESS, _BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(_NICENESS)
