"""Starts threads of ours so that the program does not notice, and has them rest before Python ends.

A process that has no threads of its own gets none that lasts, since unshare() would fail in it.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import re
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType
from typing import Any


class _State:
    is_closed = False


#: The threads that are at work, and for how many seconds each is awaited at exit.
_working: dict[int, float] = {}
#: The kernel's ids of the threads that we have started.
_own: set[str] = set()
_NO_WARNING_OF_THREADS = (
    "ignore",
    re.compile(".*multi-threaded, use of fork"),
    DeprecationWarning,
    None,
    0,
)


def are_real() -> bool:
    """gevent's threads are none: reading a FIFO would block the program."""
    return isinstance(_thread.start_new_thread, BuiltinFunctionType)


def start(function: Callable[..., object], *arguments: object) -> None:
    """The thread takes none of the program's signals."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        with starting_threads():
            _thread.start_new_thread(function, arguments)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _all_threads() -> set[str]:
    return set(os.listdir("/proc/self/task"))


@contextlib.contextmanager
def starting_threads() -> Iterator[None]:
    """The threads that begin in here are ours. torch's profiler starts one that stays."""
    earlier = _all_threads()
    try:
        yield
    finally:
        _own.update(_all_threads() - earlier)


def _is_own(thread: str) -> bool:
    try:
        with open(f"/proc/self/task/{thread}/comm", "rb") as name:
            return thread in _own or name.read() == b"profrun-worker\n"
    except OSError:
        return True


def _before_fork() -> None:
    """Python would warn the program of our threads, which hold no lock that a child could need."""
    if not _own:
        return
    filters: Any = warnings.filters
    if _NO_WARNING_OF_THREADS in filters:
        filters.remove(_NO_WARNING_OF_THREADS)
    if all(map(_is_own, _all_threads() - {str(_thread.get_native_id())})):
        filters.insert(0, _NO_WARNING_OF_THREADS)


def work(function: Callable[[], object], awaited_at_exit: float) -> bool:
    """A thread of ours calls a framework or the agent only through this. Gives False at exit.

    Python ends a thread that asks for the GIL while it shuts down. Within C++ code, that aborts the
    process, or leaves a lock held. A framework's destructors are such code, so `function` must not
    be bound to a framework's object: that would be dropped after the call.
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


os.register_at_fork(before=_before_fork, after_in_child=_working.clear)
