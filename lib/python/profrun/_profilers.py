"""Runs torch's profilers for a window, and keeps them apart from any that the program runs.

Two at once crash the process. The program's always wins: ours declines to start, or stops early.
It also crashes if a profiler is stopped on another thread than the one that started it.
"""

from __future__ import annotations

import _thread
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from profrun import _job_device, _native
from profrun._adapter import Adapter
from profrun._numbers import AT_MEMORY_BOUND, THREAD_ENDED
from profrun._patching import RAISED
from profrun._warnings import warn_of

adapter = Adapter("torch.profiler")

#: Stops a profiler of ours whose window has closed on another thread. Its own thread must call it.
stranded: Callable[[], object] | None = None


class _State:
    watching = False
    #: While set, what starts a profiler is our own code.
    acting = False
    ours: Any = None
    #: Holds a _ThreadEnd on the thread that has started ours.
    local = _thread._local()
    owner = 0
    #: From the start of their warm-up, which torch's own flags do not show.
    theirs: set[int] = set()  # noqa: RUF012


class _ThreadEnd:
    """Python destroys this when its thread ends, which is the last chance to stop the profiler."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing() and self._pid == os.getpid() and _is_owner():
            if _State.ours is not None:
                _native.cut_window(THREAD_ENDED)
            stop_stranded()


def _is_owner() -> bool:
    return _State.owner == _thread.get_ident()


def _adopt(profiler: Any) -> None:
    _State.ours, _State.owner = profiler, _thread.get_ident()
    if not hasattr(_State.local, "end"):
        _State.local.end = _ThreadEnd()


def _release(stop: Callable[[Any], object]) -> Any:
    """Stop ours, and give it."""
    global stranded
    profiler, _State.ours = _State.ours, None
    if not _is_owner():
        stranded = lambda: stop(profiler)  # noqa: E731
        raise RuntimeError("torch's profiler can be stopped only on the thread that started it")
    stop(profiler)
    return profiler


def stop_stranded() -> None:
    global stranded
    if stranded is not None and _is_owner():
        stop, stranded = stranded, None
        try:
            with _acting():
                stop()
        except RuntimeError as error:
            warn_of(error, "torch's profiler could not be stopped")


def cut_full_window() -> None:
    """On the main thread, between any two instructions: no step has come to close the window."""
    in_backward = sys.modules["torch"]._C._current_graph_task_id() != -1
    if _State.ours is not None and _is_owner() and not _State.acting and not in_backward:
        _native.cut_window(AT_MEMORY_BOUND)


def forget() -> None:
    """In a forked child, which would go on recording what nobody can save."""
    global stranded
    if _State.ours is not None or stranded is not None:
        _native.leak((_State.ours, stranded))
        sys.modules["torch"].autograd._enable_record_function(False)
    _State.ours = stranded = None


def watch(torch: Any) -> None:
    if _State.watching:
        return
    _State.watching = True

    def starting(profiler: Any, *args: Any, **kwargs: Any) -> int | None:
        if _State.acting or not getattr(profiler, "enabled", True):
            return None
        _native.make_way()
        stop_stranded()
        _State.theirs.add(id(profiler))
        return id(profiler)

    def started(key: int | None, result: Any) -> None:
        if result is RAISED:
            _State.theirs -= {key}

    def stopping(profiler: Any, *args: Any, **kwargs: Any) -> None:
        _State.theirs.discard(id(profiler))

    profilers = torch.autograd.profiler
    for kind, start in (
        (profilers.profile, "_prepare_trace"),
        (profilers.emit_nvtx, "__enter__"),
        (getattr(profilers, "emit_itt", None), "__enter__"),
    ):
        if adapter.patch(kind, start, starting, started):
            adapter.patch(kind, "__exit__", stopping)


def is_program_profiling() -> bool:
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    watch(torch)
    stop_stranded()
    return bool(_State.theirs) or (_State.ours is None and torch.autograd._profiler_enabled())


@contextmanager
def _acting() -> Iterator[Any]:
    _State.acting = True
    try:
        # torch's profilers synchronize the current device.
        with warnings.catch_warnings(), _job_device.made_current():
            warnings.simplefilter("ignore")
            yield sys.modules["torch"]
    finally:
        _State.acting = False


@contextmanager
def _stalling(torch: Any) -> Iterator[None]:
    """Tell the launcher that it is we who hold the rank up, and not the GPU or a peer."""
    # The GPU may be many steps behind, and a trace is to begin and end with the host's step.
    if _is_in_use(torch, "cuda"):
        # The program meets a broken context itself, and the profiler must still be stopped.
        with suppress(RuntimeError):
            torch.cuda.synchronize()
    _native.set_stalling(True)
    try:
        yield
    finally:
        _native.set_stalling(False)


def _refuse_if_stranded() -> None:
    if stranded is not None:
        raise RuntimeError("an earlier window's profiler is still running, on another thread")


def _is_in_use(torch: Any, device: str) -> bool:
    # Profiling a device that the program has not touched would create a context on it.
    if device == "cuda":
        return _job_device.find() is not None
    module = getattr(torch, device, None)
    return module is not None and bool(module.is_initialized())


def start_torch(options: list[str]) -> None:
    _refuse_if_stranded()
    # Kineto would announce every start and stop on stderr. It reads this once.
    quiet = "KINETO_LOG_LEVEL" not in os.environ
    if quiet:
        os.environ["KINETO_LOG_LEVEL"] = "6"
    try:
        with _acting() as torch, _stalling(torch):
            kinds = torch.profiler.ProfilerActivity
            devices = [name for name in ("CUDA", "XPU") if _is_in_use(torch, name.lower())]
            profiler = torch.profiler.profile(
                activities=[kinds.CPU, *(getattr(kinds, name) for name in devices)],
                **dict.fromkeys(options, True),
            )
            # Not start(): that would also set the step count that the program's profilers share.
            profiler.prepare_trace()
            profiler.start_trace()
            _adopt(profiler)
    finally:
        if quiet:
            del os.environ["KINETO_LOG_LEVEL"]


def stop_torch(path: str) -> None:
    with _acting() as torch, _stalling(torch):
        profiler = _release(lambda ours: ours.stop_trace())
        profiler.export_chrome_trace(path)
        if (
            _is_in_use(torch, "cuda")
            and torch.profiler.ProfilerActivity.CUDA not in profiler.activities
        ):
            _native.note(
                "a window opened before the program first used CUDA, so it has no GPU work"
            )


def start_nvtx(options: list[str]) -> None:
    _refuse_if_stranded()
    if is_program_profiling():
        raise RuntimeError("the program is running its own profiler")
    with _acting() as torch:
        if torch.cuda.is_available() and not _is_in_use(torch, "cuda"):
            raise RuntimeError("torch has not used CUDA yet")
        emitter = torch.autograd.profiler.emit_nvtx(record_shapes="record_shapes" in options)
        emitter.__enter__()
        _adopt(emitter)


def stop_nvtx() -> None:
    with _acting():
        _release(lambda ours: ours.__exit__(None, None, None))
