"""Runs torch's profilers for a window, and keeps them apart from any that the program runs.

Two at once crash the process. The program's always wins: ours declines to start, or stops early.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from profrun import _native
from profrun._core import job_device, open_scopes, own_threads, profiler_thread, source_lines
from profrun._core.adapter import Adapter
from profrun._core.patching import RAISED
from profrun._core.warnings import warn_of

adapter = Adapter("torch.profiler")


class _State:
    watching = False


#: The ids of the program's profilers, from the start of their warm-up, which torch's flags do not show.
_theirs: set[int] = set()


def watch(torch: Any) -> None:
    if _State.watching:
        return
    _State.watching = True

    def starting(profiler: Any, *args: Any, **kwargs: Any) -> int | None:
        if profiler_thread.is_own_call or not getattr(profiler, "enabled", True):
            return None
        _native.yield_to_program_profiler()
        profiler_thread.stop_if_overdue()
        open_scopes.watch(torch)
        _theirs.add(id(profiler))
        return id(profiler)

    def started(key: int | None, result: Any) -> None:
        if result is RAISED:
            _theirs.difference_update({key})

    def stopping(profiler: Any, *args: Any, **kwargs: Any) -> None:
        _theirs.discard(id(profiler))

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
    profiler_thread.stop_if_overdue()
    return bool(_theirs) or (
        profiler_thread.profiler is None and torch.autograd._profiler_enabled()
    )


@contextmanager
def _stalling() -> Iterator[None]:
    """Tell the launcher that it is we who hold the rank up, and not the GPU or a peer."""
    _native.set_stalling(True)
    try:
        yield
    finally:
        _native.set_stalling(False)


def _is_in_use(torch: Any, device: str) -> bool:
    # Profiling a device that the program has not touched would create a context on it.
    if device == "cuda":
        return job_device.find() is not None
    module = getattr(torch, device, None)
    return module is not None and bool(module.is_initialized())


def start_torch(options: list[str]) -> None:
    profiler_thread.prepare_to_start()
    # Kineto would announce every start and stop on stderr. It reads this once.
    quiet = "KINETO_LOG_LEVEL" not in os.environ
    if quiet:
        os.environ["KINETO_LOG_LEVEL"] = "6"
    try:
        with profiler_thread.own_call() as torch, _stalling():
            kinds = torch.profiler.ProfilerActivity
            devices = [name for name in ("CUDA", "XPU") if _is_in_use(torch, name.lower())]
            profiler = torch.profiler.profile(
                activities=[kinds.CPU, *(getattr(kinds, name) for name in devices)],
                **dict.fromkeys(options, True),
            )
            # Not start(): that would also set the step count that the program's profilers share.
            with own_threads.starting_threads():
                profiler.prepare_trace()
                profiler.start_trace()
            profiler_thread.hold(profiler)
    finally:
        if quiet:
            del os.environ["KINETO_LOG_LEVEL"]


def stop_torch(path: str) -> None:
    with profiler_thread.own_call() as torch, _stalling():
        profiler = profiler_thread.release(lambda ours: ours.stop_trace())
        profiler.export_chrome_trace(path)
        if profiler.with_stack:
            try:
                source_lines.save(profiler, path + ".lines")
            except Exception as error:
                warn_of(error, "operators have their functions, but not their lines")
        if (
            _is_in_use(torch, "cuda")
            and torch.profiler.ProfilerActivity.CUDA not in profiler.activities
        ):
            _native.note(
                "a window opened before the program first used CUDA, so it has no GPU work", False
            )


def start_nvtx(options: list[str]) -> None:
    if is_program_profiling():
        raise RuntimeError("the program is running its own profiler")
    profiler_thread.prepare_to_start()
    with profiler_thread.own_call() as torch:
        if torch.cuda.is_available() and not _is_in_use(torch, "cuda"):
            raise RuntimeError("torch has not used CUDA yet")
        emitter = torch.autograd.profiler.emit_nvtx(record_shapes="record_shapes" in options)
        emitter.__enter__()
        profiler_thread.hold(emitter)


def stop_nvtx() -> None:
    with profiler_thread.own_call():
        profiler_thread.release(lambda ours: ours.__exit__(None, None, None))
