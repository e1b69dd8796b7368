"""Waits for JAX's results on a thread of its own, so that the training thread never does.

The moment at which an array is ready times the work that made it: see lib/agent/dispatch_queue.hpp.
"""

from __future__ import annotations

import math
import sys
import time
from _queue import SimpleQueue
from collections import deque
from typing import Any, NamedTuple

from profrun import _native
from profrun._core import own_threads
from profrun._core.patience import Patience
from profrun._core.warnings import warn_once

#: Bytes.
_LARGEST_COPY = 1 << 16


class _Result(NamedTuple):
    array: Any
    is_dispatch: bool
    #: The metric that it is the value of, if any.
    name: str | None = None
    ticket: int = 0
    automatic: bool = False


class _State:
    #: Has an item for each of `_waiting`, so that the thread holds no array while it is idle.
    arrivals: SimpleQueue[bool] | None = None
    queued = 0
    finished = 0
    #: Whether the program has donated or deleted an array before we had seen it ready.
    has_lost_array = False


_waiting: deque[_Result] = deque()


def is_array(thing: object) -> bool:
    """A tracer is none."""
    return type(thing) is getattr(sys.modules.get("jax._src.array"), "ArrayImpl", None)


def watch(array: Any, may_be_donated: bool) -> None:
    """The work that makes the array has just been dispatched."""
    if _native.dispatch():
        array = _local_part(array)
        _put(_Result(_stand_in(array) if may_be_donated or _State.has_lost_array else array, True))


def log(name: str, array: Any, automatic: bool) -> None:
    """Log its mean over the devices or the updates that it holds, once it is ready."""
    array = _local_part(array)
    if _State.has_lost_array and array.nbytes <= _LARGEST_COPY:
        array = _stand_in(array)
    _put(_Result(array, _native.dispatch(), name, _native.defer(name, automatic), automatic))


def _local_part(array: Any) -> Any:
    return array if array.is_fully_addressable else array.addressable_data(0)


def _stand_in(array: Any) -> Any:
    """An array that is ready when that one is, and that the program cannot give away: a copy of a
    small one, or one element of a large one."""
    jax = sys.modules["jax"]
    if array.nbytes <= _LARGEST_COPY:
        return jax.device_put(array, may_alias=False)
    try:
        return jax.lax.slice(array.addressable_data(0), (0,) * array.ndim, (1,) * array.ndim)
    except (TypeError, ValueError):
        # A mesh that the program has set may forbid work on a single device.
        return array


def _put(result: _Result) -> None:
    if _State.arrivals is None:
        _State.arrivals = SimpleQueue()
        own_threads.start(_serve, _State.arrivals)
    _State.queued += 1
    _waiting.append(result)
    _State.arrivals.put(True)


def _serve(arrivals: SimpleQueue[bool]) -> None:
    # A wait for an array cannot be broken off. JAX itself waits for its work before the process ends.
    while arrivals.get() and own_threads.work(_finish_next, math.inf):
        _State.finished += 1


def _finish_next() -> None:
    result = _waiting.popleft()
    value = None
    is_pending = result.is_dispatch
    try:
        result.array.block_until_ready()
        if is_pending:
            is_pending = False
            _native.finish_dispatch(True)
        if result.name is not None:
            value = float(sys.modules["jax"].device_get(result.array).astype(float).mean())
    except Exception as error:
        # The program meets a failed computation itself.
        _State.has_lost_array = _State.has_lost_array or result.array.is_deleted()
        if not result.array.is_deleted():
            warn_once(f"a result of JAX could not be read: {type(error).__name__}")
        if is_pending:
            _native.finish_dispatch(False)
    if result.name is not None:
        name = None if value is None else result.name
        _native.deliver(result.ticket, name, value or 0.0, result.automatic)


def await_all(longest_without_progress: float, longest: float) -> None:
    """Not for good, since the device may have hung."""
    patience = Patience()
    while (pending := _State.queued - _State.finished) and patience.lasts(
        pending, longest_without_progress, longest
    ):
        time.sleep(0.0005)


def forget() -> None:
    """In a forked child, which has no such thread."""
    _State.arrivals, _State.queued, _State.finished = None, 0, 0
    if _waiting:
        _native.leak(list(_waiting))
        _waiting.clear()
