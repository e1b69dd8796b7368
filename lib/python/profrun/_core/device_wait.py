"""Python's part of the wait for the GPU at a window's edge: see lib/capture/device_wait.hpp."""

from __future__ import annotations

import _thread
import contextlib
import time
from collections.abc import Iterator
from typing import Any

from profrun import _native
from profrun._core.device_clock import device_clock
from profrun._core.patience import Patience

#: Seconds. A GPU that makes progress may be many steps behind.
_LONGEST_WAIT = 600
#: Seconds without progress, after which it is we who hold the rank up.
_SHORTEST_STALL = 0.5


class _State:
    patience: Patience | None = None
    is_stalling = False
    is_blocked = False


def pause(longest_standstill: float) -> bool:
    _State.patience = patience = _State.patience or Patience()
    time.sleep(0.0005)
    device_clock.poll()
    pending = _native.pending_on_device()
    _set_stalling(patience.standstill(pending) > _SHORTEST_STALL)
    return patience.lasts(pending, longest_standstill, _LONGEST_WAIT)


def end(is_blocked: bool) -> None:
    _State.patience, _State.is_blocked = None, is_blocked
    _set_stalling(False)


def _set_stalling(is_stalling: bool) -> None:
    if is_stalling != _State.is_stalling:
        _State.is_stalling = is_stalling
        _native.set_stalling(is_stalling)


@contextlib.contextmanager
def no_synchronizing_if_blocked(torch: Any) -> Iterator[None]:
    """torch's profilers synchronize as they stop, and have no option against that."""
    original, own_thread = torch.cuda.synchronize, _thread.get_ident()

    def synchronize(*args: Any, **kwargs: Any) -> None:
        if _thread.get_ident() != own_thread:
            original(*args, **kwargs)

    if _State.is_blocked:
        torch.cuda.synchronize = synchronize
    try:
        yield
    finally:
        torch.cuda.synchronize = original
