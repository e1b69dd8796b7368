"""Ends the last step and the open window while Python and the framework are still whole."""

from __future__ import annotations

import atexit
import os
import sys
import time

from profrun import _failures, _native, _values
from profrun._device_clock import device_clock
from profrun._steps import tracker


class _State:
    armed = False
    finished = False


def install() -> None:
    # Handlers run last first, so this one runs after all that the program registers.
    atexit.register(_native.connect, None)
    atexit.register(_finish)
    os.register_at_fork(after_in_child=_start_afresh)


def arm() -> None:
    """Call once this process looks like a rank."""
    if _State.armed:
        return
    _State.armed = True
    # Ahead of the handlers of the frameworks that have been imported since install().
    atexit.register(_finish)
    # A process that multiprocessing has forked ends without running atexit's handlers.
    if (util := sys.modules.get("multiprocessing.util")) is not None:
        util.Finalize(None, _finish, exitpriority=100)


def _start_afresh() -> None:
    _State.armed = _State.finished = False
    _values.held.clear()
    _values.device_reader.pending.clear()
    device_clock.forget()
    tracker.forget_step()


def _finish() -> None:
    # The agent comes to life at its first call; a process that never made one needs none now.
    if _State.finished or not (_State.armed or "torch" in sys.modules):
        return
    _State.finished = True
    # In case the program has replaced the hook that our sitecustomize installs.
    _failures.report(getattr(sys, "last_value", None))
    _values.collect()
    _values.device_reader.finish()
    device_clock.finish()
    tracker.finish()
    _native.shutdown()
    # gloo's threads abort the process if they release their last tensors while Python is shutting
    # down. We compete with them for the CPU, so we give them time.
    if _State.armed and "torch.distributed" in sys.modules:
        time.sleep(0.01)
