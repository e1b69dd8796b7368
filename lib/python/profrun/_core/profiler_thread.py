"""Holds the torch profiler that we have started, and stops it on the thread that started it.

Stopping it on any other thread crashes the process.
"""

from __future__ import annotations

import _thread
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from profrun import _native
from profrun._core import device_wait, job_device, open_scopes
from profrun._core.warnings import warn_of
from profrun._native import AT_MEMORY_BOUND, THREAD_ENDED, driver

#: The profiler that we have started, while a window is open.
profiler: Any = None
#: While set, what starts or stops a profiler is our own code.
is_own_call = False
_owner = 0
#: Holds a _ThreadEnd on the owner's thread.
_local = _thread._local()
#: Stops a profiler whose window has closed on another thread than its owner.
_overdue_stop: Callable[[], object] | None = None


class _ThreadEnd:
    """Python destroys this when its thread ends, which is the last chance to stop the profiler."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing() and self._pid == os.getpid() and _is_owner():
            if profiler is not None:
                _native.cut_window(THREAD_ENDED)
            stop_if_overdue()


def _is_owner() -> bool:
    return _owner == _thread.get_ident()


def may_act_here() -> bool:
    """Whether this thread can stop the profiler, if one is running."""
    return profiler is None or _is_owner()


@contextmanager
def _warnings_ignored() -> Iterator[None]:
    """Not catch_warnings(), after which Python would repeat the warnings that it has shown."""
    filters: Any = warnings.filters
    ignore_all = ("ignore", re.compile(""), Warning, None, 0)
    filters.insert(0, ignore_all)
    try:
        yield
    finally:
        filters[:] = [each for each in filters if each is not ignore_all]


@contextmanager
def own_call() -> Iterator[Any]:
    """Surrounds our starting or stopping of a profiler. Gives torch."""
    global is_own_call
    is_own_call, torch = True, sys.modules["torch"]
    try:
        # torch's profilers synchronize the current device.
        with (
            _warnings_ignored(),
            job_device.made_current(),
            device_wait.no_synchronizing_if_blocked(torch),
        ):
            yield torch
    finally:
        is_own_call = False


def prepare_to_start() -> None:
    if _overdue_stop is not None:
        raise RuntimeError("an earlier window's profiler is still running, on another thread")
    open_scopes.end_all(sys.modules["torch"])
    open_scopes.watch(sys.modules["torch"])


def hold(started: Any) -> None:
    global profiler, _owner
    profiler, _owner = started, _thread.get_ident()
    if not hasattr(_local, "end"):
        _local.end = _ThreadEnd()


def release(stop: Callable[[Any], object]) -> Any:
    """Stop the profiler, and give it. On another thread, leave that to its own, and raise."""
    global profiler, _overdue_stop
    ours, profiler = profiler, None

    def stop_ours() -> None:
        open_scopes.end_all(sys.modules["torch"])
        stop(ours)

    if not _is_owner():
        _overdue_stop = stop_ours
        driver.after_step(_stop_after_step)
        raise RuntimeError("torch's profiler can be stopped only on the thread that started it")
    stop_ours()
    return ours


def _stop_after_step() -> None:
    stop_if_overdue()
    if _overdue_stop is not None:
        driver.after_step(_stop_after_step)


def stop_if_overdue() -> None:
    global _overdue_stop
    if _overdue_stop is not None and _is_owner():
        stop, _overdue_stop = _overdue_stop, None
        try:
            with own_call():
                stop()
        except RuntimeError as error:
            warn_of(error, "torch's profiler could not be stopped")


def cut_full_window() -> None:
    """On the main thread, between any two instructions: no step has come to close the window."""
    in_backward = sys.modules["torch"]._C._current_graph_task_id() != -1
    if profiler is not None and _is_owner() and not is_own_call and not in_backward:
        _native.cut_window(AT_MEMORY_BOUND)


def forget() -> None:
    """In a forked child, which would go on recording what nobody can save."""
    global profiler, _overdue_stop
    if profiler is not None or _overdue_stop is not None:
        _native.leak((profiler, _overdue_stop))
        sys.modules["torch"].autograd._enable_record_function(False)
    profiler = _overdue_stop = None
