"""Runs torch's profilers for a window, and keeps them apart from any that the program runs.

Two at once crash the process. The program's always wins: ours declines to start, or stops early.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from profrun import _job_device, _native
from profrun._adapter import RAISED, Adapter

adapter = Adapter("torch.profiler")


class _State:
    watching = False
    #: While set, what starts a profiler is our own code.
    acting = False
    ours: Any = None
    #: From the start of their warm-up, which torch's own flags do not show.
    theirs: set[int] = set()  # noqa: RUF012


def watch(torch: Any) -> None:
    if _State.watching:
        return
    _State.watching = True

    def starting(profiler: Any, *args: Any, **kwargs: Any) -> int | None:
        if _State.acting or not getattr(profiler, "enabled", True):
            return None
        _native.make_way()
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


def _is_in_use(torch: Any, device: str) -> bool:
    # Profiling a device that the program has not touched would create a context on it.
    if device == "cuda":
        return _job_device.find() is not None
    module = getattr(torch, device, None)
    return module is not None and bool(module.is_initialized())


def start_torch(options: list[str]) -> None:
    # Kineto would announce every start and stop on stderr. It reads this once.
    quiet = "KINETO_LOG_LEVEL" not in os.environ
    if quiet:
        os.environ["KINETO_LOG_LEVEL"] = "6"
    try:
        with _acting() as torch:
            kinds = torch.profiler.ProfilerActivity
            devices = [name for name in ("CUDA", "XPU") if _is_in_use(torch, name.lower())]
            if "CUDA" in devices:
                # The GPU may be many steps behind, and the trace is to begin with this one.
                torch.cuda.synchronize()
            profiler = torch.profiler.profile(
                activities=[kinds.CPU, *(getattr(kinds, name) for name in devices)],
                **dict.fromkeys(options, True),
            )
            # Not start(): that would also set the step count that the program's profilers share.
            profiler.prepare_trace()
            profiler.start_trace()
            _State.ours = profiler
    finally:
        if quiet:
            del os.environ["KINETO_LOG_LEVEL"]


def stop_torch(path: str) -> None:
    profiler, _State.ours = _State.ours, None
    with _acting() as torch:
        profiler.stop_trace()
        profiler.export_chrome_trace(path)
        if (
            _is_in_use(torch, "cuda")
            and torch.profiler.ProfilerActivity.CUDA not in profiler.activities
        ):
            _native.note(
                "a window opened before the program first used CUDA, so it has no GPU work"
            )


def start_nvtx(options: list[str]) -> None:
    if is_program_profiling():
        raise RuntimeError("the program is running its own profiler")
    with _acting() as torch:
        if torch.cuda.is_available() and not _is_in_use(torch, "cuda"):
            raise RuntimeError("torch has not used CUDA yet")
        emitter = torch.autograd.profiler.emit_nvtx(record_shapes="record_shapes" in options)
        emitter.__enter__()
        _State.ours = emitter


def stop_nvtx() -> None:
    emitter, _State.ours = _State.ours, None
    with _acting():
        emitter.__exit__(None, None, None)
