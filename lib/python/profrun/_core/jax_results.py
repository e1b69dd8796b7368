"""Waits for JAX's results on a thread of its own, so that the training thread never does.

The moment at which an array is ready times the work that made it: see lib/agent/dispatch_queue.hpp.
"""

from __future__ import annotations

import sys
import time
from _queue import SimpleQueue
from typing import Any, NamedTuple

from profrun import _native
from profrun._core import own_threads
from profrun._core.warnings import warn_once


class _Result(NamedTuple):
    array: Any
    is_dispatch: bool
    #: The metric that it is the value of, if any.
    name: str | None = None
    ticket: int = 0
    automatic: bool = False


class _State:
    queue: SimpleQueue[_Result] | None = None
    queued = 0
    finished = 0
    #: Whether the program has donated or deleted an array before we had seen it ready.
    has_lost_array = False


def is_array(thing: object) -> bool:
    """A tracer is none."""
    return type(thing) is getattr(sys.modules.get("jax._src.array"), "ArrayImpl", None)


def watch(array: Any, may_be_donated: bool) -> None:
    """The work that makes the array has just been dispatched."""
    if _native.dispatch():
        _put(_Result(_own(array, may_be_donated), True))


def log(name: str, array: Any, automatic: bool) -> None:
    """Log its mean over the devices or the updates that it holds, once it is ready."""
    own = _own(array, may_be_donated=False)
    _put(_Result(own, _native.dispatch(), name, _native.defer(name, automatic), automatic))


def _own(array: Any, may_be_donated: bool) -> Any:
    """An array that is ready when that one is, and that the program cannot give away."""
    if not array.is_fully_addressable:
        array = array.addressable_data(0)
    if may_be_donated or _State.has_lost_array:
        return sys.modules["jax"].device_put(array, may_alias=False)
    return array


def _put(result: _Result) -> None:
    if _State.queue is None:
        _State.queue = SimpleQueue()
        own_threads.start(_serve, _State.queue)
    _State.queued += 1
    _State.queue.put(result)


def _serve(queue: SimpleQueue[_Result]) -> None:
    while True:
        _finish(queue.get())
        _State.finished += 1


def _finish(result: _Result) -> None:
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
    began = progressed = time.monotonic()
    while (finished := _State.finished) < _State.queued:
        time.sleep(0.0005)
        now = time.monotonic()
        progressed = now if _State.finished > finished else progressed
        if now - progressed > longest_without_progress or now - began > longest:
            return


def forget() -> None:
    """In a forked child, which has no such thread."""
    _State.queue, _State.queued, _State.finished = None, 0, 0
