"""Starts threads of ours so that the program does not notice, and has them rest before Python ends.

A process that has no threads of its own gets none that lasts: unshare() would fail in it, and
os.fork() would warn.
"""

from __future__ import annotations

import _thread
import os
import signal
import time
from collections.abc import Callable
from types import BuiltinFunctionType


class _State:
    is_closed = False


#: The threads that are at work, and for how many seconds each is awaited at exit.
_working: dict[int, float] = {}
os.register_at_fork(after_in_child=_working.clear)


def are_real() -> bool:
    """gevent's threads are none: reading a FIFO would block the program."""
    return isinstance(_thread.start_new_thread, BuiltinFunctionType)


def start(function: Callable[..., object], *arguments: object) -> None:
    """The thread takes none of the program's signals."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        _thread.start_new_thread(function, arguments)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def work(function: Callable[[], object], awaited_at_exit: float) -> bool:
    """A thread of ours calls a framework or the agent only through this. Gives False at exit.

    Python ends a thread that asks for the GIL while it shuts down. Within C++ code, that aborts the
    process, or leaves a lock held.
    """
    _working[_thread.get_ident()] = awaited_at_exit
    try:
        if not _State.is_closed:
            function()
    finally:
        _working.pop(_thread.get_ident(), None)
    return not _State.is_closed


def close() -> None:
    _State.is_closed = True
    began = time.monotonic()
    while time.monotonic() - began < max([0, *_working.values()]):
        time.sleep(0.001)
