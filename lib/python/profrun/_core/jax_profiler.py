"""Runs jax.profiler for a window. It sees all threads, and any of them may stop it."""

from __future__ import annotations

import re
import sys
import time
from typing import Any

from profrun import _native
from profrun._core import jax_results
from profrun._core.adapter import Adapter
from profrun._core.patching import RAISED

adapter = Adapter("jax.profiler")

#: An event at a known time, since the trace counts from a moment that it does not give.
_CLOCK_MARK = "profrun clock"
_MARK_EVENT = re.compile(rb'"ts":\s*([0-9.eE+]+)[^{}]*"name":\s*"' + _CLOCK_MARK.encode())
#: Seconds.
_LONGEST_WAIT_WITHOUT_PROGRESS = 60
_LONGEST_WAIT = 600

#: Whether JAX has compiled anything.
is_used = False
is_programs_running = False


class _State:
    session: Any = None
    marked_at = 0


def watch(module: Any) -> None:
    """Only one session can run at a time, and the program's wins."""

    def starting(*args: Any, **kwargs: Any) -> None:
        _native.yield_to_program_profiler()

    def started(token: None, result: Any) -> None:
        global is_programs_running
        is_programs_running = is_programs_running or result is not RAISED

    def stopped(token: None, result: Any) -> None:
        global is_programs_running
        is_programs_running = False

    adapter.patch(module, "start_trace", starting, started)
    adapter.patch(module, "stop_trace", after=stopped)
    adapter.patch(getattr(module, "ProfileSession", None), "start", starting, started)
    adapter.patch(getattr(module, "ProfileSession", None), "stop", after=stopped)


def _catch_up() -> None:
    """The device may be many steps behind, and a trace is to begin and end with the host's step."""
    jax_results.await_all(_LONGEST_WAIT_WITHOUT_PROGRESS, _LONGEST_WAIT)


def start() -> None:
    profiler = sys.modules["jax._src.profiler"]
    options = profiler.ProfileOptions()
    # Tracing Python would slow the host severalfold.
    options.python_tracer_level = 0
    _catch_up()
    _State.session = profiler._profiler.ProfilerSession(options)
    with profiler.TraceAnnotation(_CLOCK_MARK):
        _State.marked_at = time.time_ns()


def stop(path: str) -> None:
    import glob
    import gzip
    import shutil

    _catch_up()
    session, _State.session = _State.session, None
    folder = path + ".export"
    _native.set_stalling(True)
    try:
        session.stop_and_export(folder)
        (export,) = glob.glob(f"{glob.escape(folder)}/plugins/profile/*/*.trace.json.gz")
        with gzip.open(export) as file:
            trace = file.read()
        if (mark := _MARK_EVENT.search(trace)) is None:
            raise RuntimeError("the trace lacks the event that gives its time")
        base = _State.marked_at - round(float(mark[1]) * 1000)
        # The list ends with an empty object, which is no event.
        trace = trace.strip().replace(b",{}]}", b"]}")
        with open(path, "wb") as file:
            file.writelines([b'{"baseTimeNanoseconds":%d,' % base, trace[1:]])
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _native.set_stalling(False)
