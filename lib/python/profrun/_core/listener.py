"""Opens and closes windows in a process that has no steps: see lib/launch/windows/listeners.hpp.

While the launcher has an order that waits for no step, it calls on a FIFO. The first call raises a
signal, whose handler starts a thread that lasts as long as the calls do.

Torch's profiler sees only the thread that starts it, and only that one can stop it. So the order goes
to the next thread that calls a module, or else to the main thread if that is busy. An idle process,
such as torchrun, thus opens no window.
"""

from __future__ import annotations

import contextlib
import math
import os
import signal
import sys
import threading
import time
from types import CodeType, FrameType

from profrun import _native
from profrun._core import interrupts, jax_profiler, own_threads, profiler_thread, scratch_files
from profrun._core.fifo import Fifo
from profrun._core.module_calls import ModuleCalls
from profrun._native import driver

#: The main thread is busy if it has had a CPU for this share of the time. It may mostly wait for
#: a GPU.
_BUSY = 0.005
#: For how many of the launcher's calls a module's call is awaited before a busy main thread serves.
_PATIENCE = 10
_SIGNAL = signal.SIGRTMAX - 5
#: Seconds. The launcher calls ten times a second.
_LONGEST_PAUSE = 1.0
#: Seconds. The thread may be saving a window of JAX's.
_AWAITED_AT_EXIT = 120.0


class _State:
    has_started = False
    #: While no thread reads it, and a call raises the signal.
    armed: Fifo | None = None
    is_training = False
    calls_while_busy = 0
    #: The main thread's CPU time and the clock, at the launcher's last call.
    main_times = (math.inf, 0.0)


def notice_training() -> None:
    if not _State.is_training:
        _State.is_training = True
        _native.await_steps()


def _is_interrupting() -> bool:
    """Whether starting or stopping a profiler here could disturb what this thread is in."""
    torch = sys.modules["torch"]
    if profiler_thread.is_own_call or torch._C._current_graph_task_id() != -1:
        return True
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        # The profiler imports parts of torch, which may be half imported here.
        if frame.f_code.co_name in ("_find_and_load", "compile_inner"):
            return True
        frame = frame.f_back
    return False


def follow() -> None:
    """On a thread of the program's, between any two instructions."""
    if profiler_thread.may_act_here() and not _is_interrupting():
        _module_calls.watch(False)
        _native.follow_outside_steps(_State.is_training)


def _on_module_call(code: CodeType, offset: int) -> None:
    try:
        follow()
    except Exception as error:
        interrupts.pass_on(error)


_module_calls = ModuleCalls(_on_module_call)


def _is_main_thread_busy() -> bool:
    clock = time.pthread_getcpuclockid(threading.main_thread().ident or 0)
    before, _State.main_times = _State.main_times, (time.clock_gettime(clock), time.monotonic())
    return _State.main_times[0] - before[0] > _BUSY * (_State.main_times[1] - before[1])


def _on_order() -> None:
    if not _native.has_edge_outside_steps(_State.is_training):
        _State.calls_while_busy = 0
    elif jax_profiler.is_used and profiler_thread.profiler is None:
        _native.follow_outside_steps(_State.is_training)
    elif "torch" in sys.modules and "torch.distributed.run" not in sys.modules:
        patience = _PATIENCE if _module_calls.watch(True) else 0
        _State.calls_while_busy = _State.calls_while_busy + 1 if _is_main_thread_busy() else 0
        if profiler_thread.profiler is not None or _State.calls_while_busy > patience:
            _native.follow_on_main_thread()


def _arm(fifo: Fifo) -> None:
    _State.armed = fifo
    fifo.signal_calls(_SIGNAL)


def disarm() -> None:
    """Call before Python takes its signal handlers away."""
    fifo, _State.armed = _State.armed, None
    if fifo is not None:
        fifo.close()


def _serve(fifo: Fifo, can_be_woken: bool) -> None:
    with contextlib.suppress(Exception):
        while not driver.steps():
            if fifo.take_call(_LONGEST_PAUSE):
                if not own_threads.work(_on_order, _AWAITED_AT_EXIT):
                    break
            elif can_be_woken:
                own_threads.work(lambda: _arm(fifo), _LONGEST_PAUSE)
                # A call may have come just before, and the launcher waits until it is taken.
                fifo.take_call(0)
                return
        fifo.close()


def _on_signal(number: int, frame: FrameType | None) -> None:
    fifo, _State.armed = _State.armed, None
    if fifo is not None:
        with contextlib.suppress(OSError, RuntimeError):
            fifo.signal_calls(None)
            own_threads.start(_serve, fifo, True)


def start() -> None:
    """Call once a framework has been imported."""
    if _State.has_started or not own_threads.are_real():
        return
    _State.has_started = True
    with contextlib.suppress(OSError, RuntimeError):
        fifo = Fifo(scratch_files.path_of("wake", "listeners"))
        is_main_thread = threading.current_thread() is threading.main_thread()
        if not is_main_thread or signal.getsignal(_SIGNAL) != signal.SIG_DFL:
            own_threads.start(_serve, fifo, False)
            return
        signal.signal(_SIGNAL, _on_signal)
        _arm(fifo)
        driver.after_step(disarm)
        os.register_at_fork(after_in_child=disarm)
