"""Answers the agent's questions about this process: see lib/capture/python_bridge.hpp."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from profrun._core import (
    device_wait,
    interrupts,
    jax_profiler,
    job_device,
    lifetime,
    listener,
    parameters,
    profiler_thread,
    profilers,
    stacks,
)


def _distributed() -> Any:
    module = sys.modules.get("torch.distributed")
    ready = hasattr(module, "is_initialized") and module is not None and module.is_initialized()
    return module if ready else None


def _jax_cluster() -> Any:
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    return state if getattr(state, "client", None) is not None else None


def _index_under_spawn() -> int | None:
    """torch.multiprocessing.spawn sets no variable, but passes the index as an argument."""
    multiprocessing = sys.modules.get("multiprocessing")
    process = multiprocessing.current_process() if multiprocessing is not None else None
    target = getattr(process, "_target", None)
    if process is None or getattr(target, "__module__", None) != "torch.multiprocessing.spawn":
        return None
    return int(process._args[1])


def _rank() -> int | str:
    lifetime.arm()
    data = sys.modules.get("torch.utils.data")
    if data is not None and data.get_worker_info() is not None:
        return "none"
    if (distributed := _distributed()) is not None:
        return int(distributed.get_rank())
    if (cluster := _jax_cluster()) is not None:
        return int(cluster.process_id)
    index = _index_under_spawn()
    return "" if index is None else index


def _world_size() -> int | str:
    if (distributed := _distributed()) is not None:
        return int(distributed.get_world_size())
    cluster = _jax_cluster()
    return "" if cluster is None else int(cluster.num_processes)


def _sees_captures() -> bool:
    """Only torch tells us of its CUDA graphs. These other libraries record them too."""
    others = ("cupy", "jax", "tensorflow", "warp", "cuda.bindings")
    return not any(name in sys.modules for name in others) or job_device.find() is not None


def _computes_with_jax() -> bool:
    """A job that trains with torch may use JAX for its environments or its data."""
    return jax_profiler.is_used and not parameters.has_optimizers()


_ANSWERS: dict[str, Callable[[str], object]] = {
    "rank": lambda _: _rank(),
    "world_size": lambda _: _world_size(),
    "offer_stacks": lambda rank: stacks.offer(int(rank)),
    "has_torch": lambda _: hasattr(sys.modules.get("torch"), "profiler"),
    "is_capturing_graph": lambda _: job_device.is_capturing_graph(),
    "sees_captures": lambda _: _sees_captures(),
    "cuda_device": lambda _: job_device.find(),
    "pause_for_device": lambda nanoseconds: device_wait.pause(int(nanoseconds) / 1e9),
    "end_wait_for_device": lambda blocked: device_wait.end(bool(blocked)),
    "is_profiling": lambda _: jax_profiler.is_programs_running or profilers.is_program_profiling(),
    "has_jax": lambda _: jax_profiler.is_used,
    "computes_with_jax": lambda _: _computes_with_jax(),
    "start_jax": lambda _: jax_profiler.start(),
    "stop_jax": jax_profiler.stop,
    "follow_outside_steps": lambda _: listener.follow(),
    "start_torch": lambda options: profilers.start_torch(options.split()),
    "stop_torch": profilers.stop_torch,
    "start_nvtx": lambda options: profilers.start_nvtx(options.split()),
    "cut_full_window": lambda _: profiler_thread.cut_full_window(),
    "stop_nvtx": lambda _: profilers.stop_nvtx(),
}


def answer(request: str, argument: str) -> tuple[bool, bytes, BaseException | None]:
    """Give whether it worked, the answer or the cause, and what to raise in the program."""
    try:
        return True, str(_ANSWERS[request](argument)).encode(), None
    except BaseException as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        interrupt = error if interrupts.is_the_programs(error) else None
        return False, cause.encode(errors="backslashreplace"), interrupt
