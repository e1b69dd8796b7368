"""Ends the last step and the open window while Python and the framework are still whole."""

from __future__ import annotations

import atexit
import os
import sys
import time
from collections.abc import Callable

from profrun import _native
from profrun._core import (
    compiled_values,
    failures,
    interrupts,
    jax_results,
    job_device,
    listener,
    losses,
    notebook_cells,
    own_threads,
    profiler_thread,
    stacks,
)
from profrun._core.device_clock import device_clock
from profrun._core.device_reader import device_reader
from profrun._core.patience import Patience
from profrun._native import driver

# Seconds, for a device that is behind the host at exit.
_LONGEST_WAIT_WITHOUT_PROGRESS = 3
_LONGEST_WAIT = 15


class _State:
    armed = False
    finished = False


_last_step_calls: list[Callable[[], object]] = []
_exit_calls: list[Callable[[], None]] = []


def install() -> None:
    # Handlers run last first, so this one runs after all that the program registers.
    atexit.register(_native.connect, None)
    atexit.register(listener.disarm)
    atexit.register(own_threads.close)
    atexit.register(_finish)
    os.register_at_fork(after_in_child=_reset_in_forked_child)


def before_last_step(function: Callable[[], object]) -> None:
    """Have it called at exit, while a step can still end."""
    _last_step_calls.append(function)


def at_exit(function: Callable[[], None]) -> None:
    """Have it called after the last step has ended, while the agent still runs."""
    _exit_calls.append(function)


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


def _reset_in_forked_child() -> None:
    _State.armed = _State.finished = False
    if job_device.index is not None:
        _native.leak((dict(compiled_values.waiting), losses.tensors()))
    compiled_values.waiting.clear()
    losses.set_scale(None)
    job_device.forget()
    device_reader.forget()
    jax_results.forget()
    device_clock.stop()
    driver.forget_step()
    profiler_thread.forget()


def _await_device() -> None:
    """Wait for the last times and values: not for good, since the device may have hung."""
    # Values are read with the stamp that follows them.
    if _native.pending_on_device():
        _native.stamp(_native.OPTIONAL)
    patience = Patience()
    while pending := _native.pending_on_device() + len(device_reader.pending):
        if not patience.lasts(pending, _LONGEST_WAIT_WITHOUT_PROGRESS, _LONGEST_WAIT):
            break
        device_clock.poll()
        device_reader.poll()
        time.sleep(0.001)
    device_reader.give_up()
    device_clock.stop()
    _native.give_up_on_device()


def _finish() -> None:
    # The agent comes to life at its first call; a process that never made one needs none now.
    if _State.finished or not (_State.armed or _exit_calls or "torch" in sys.modules):
        return
    _State.finished = True
    # In case the program has replaced the hook that our sitecustomize installs.
    failures.report(getattr(sys, "last_value", None))
    if not failures.has_reported():
        stacks.leave_state(has_failed=False)
    for last_step_call in _last_step_calls:
        last_step_call()
    driver.finish()
    for function in _exit_calls:
        function()
    notebook_cells.save()
    jax_results.await_all(_LONGEST_WAIT_WITHOUT_PROGRESS, _LONGEST_WAIT)
    _await_device()
    _native.shutdown()
    profiler_thread.stop_if_overdue()
    interrupts.keep_death_by_sigint(getattr(sys, "last_value", None))
    # gloo's threads abort the process if they release their last tensors while Python is shutting
    # down. We compete with them for the CPU, so we give them time.
    if _State.armed and "torch.distributed" in sys.modules:
        time.sleep(0.01)
