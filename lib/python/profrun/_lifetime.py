"""Ends the last step and the open window while Python and the framework are still whole."""

from __future__ import annotations

import atexit
import os
import sys
import time

from profrun import _device, _failures, _interrupts, _native, _profilers, _values
from profrun._device_clock import device_clock
from profrun._device_reader import device_reader
from profrun._losses import losses
from profrun._steps import tracker

# Seconds, for a device that is behind the host at exit.
_LONGEST_STANDSTILL = 3
_LONGEST_WAIT = 15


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
    if _device.index is not None:
        _native.leak((dict(_values.held), losses.take()))
    _values.held.clear()
    _device.forget()
    device_reader.forget()
    device_clock.forget()
    tracker.forget_step()
    _profilers.forget()


def _await_device() -> None:
    """Wait for the last times and values: not for good, since the device may have hung."""
    # Values are read with the stamp that follows them.
    if _native.pending_on_device():
        device_clock.try_stamp()
    began = progressed = time.monotonic()
    pending = _native.pending_on_device() + len(device_reader.pending)
    while pending:
        device_clock.poll()
        device_reader.poll()
        now, before = time.monotonic(), pending
        pending = _native.pending_on_device() + len(device_reader.pending)
        progressed = now if pending < before else progressed
        if now - progressed > _LONGEST_STANDSTILL or now - began > _LONGEST_WAIT:
            break
        time.sleep(0.001)
    device_reader.give_up()
    device_clock.forget()
    _native.give_up_on_device()


def _finish() -> None:
    # The agent comes to life at its first call; a process that never made one needs none now.
    if _State.finished or not (_State.armed or "torch" in sys.modules):
        return
    _State.finished = True
    # In case the program has replaced the hook that our sitecustomize installs.
    _failures.report(getattr(sys, "last_value", None))
    _values.collect()
    tracker.finish()
    _await_device()
    _native.shutdown()
    _profilers.stop_stranded()
    _interrupts.keep_death_by_sigint(getattr(sys, "last_value", None))
    # gloo's threads abort the process if they release their last tensors while Python is shutting
    # down. We compete with them for the CPU, so we give them time.
    if _State.armed and "torch.distributed" in sys.modules:
        time.sleep(0.01)
