"""The hooks on the places where a rank waits for others, whoever called the collective.

Under gloo the host waits. Under NCCL it runs on, and the training stream waits: in a blocking
collective, for a Work, or for an event of a stream that communicates. Only that is timed, so
communication that overlaps with compute costs nothing.
"""

from __future__ import annotations

from typing import Any

from profrun._adapters.torch.shared import adapter, is_training_thread, torch
from profrun._core.adapter import Before
from profrun._core.device_clock import device_clock
from profrun._native import driver

# The methods of a ProcessGroup that can run on the caller's stream, and then give no Work.
_COLLECTIVES = (
    "_allgather_base",
    "_reduce_scatter_base",
    "all_gather_single",
    "all_gather_single_coalesced",
    "all_to_all_single",
    "allgather",
    "allgather_coalesced",
    "allgather_into_tensor_coalesced",
    "allreduce",
    "allreduce_coalesced",
    "alltoall",
    "alltoall_base",
    "broadcast",
    "gather",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_single_coalesced",
    "reduce_scatter_tensor_coalesced",
    "scatter",
)


#: Whether a collective has run on a stream beside the training stream, as FSDP's do.
_has_side_streams = False


def _begin(*args: Any, **kwargs: Any) -> bool:
    return is_training_thread() and driver.begin_wait()


def _end(began: bool, result: Any) -> None:
    if began:
        driver.end_wait()


def _begin_within_budget(*args: Any, **kwargs: Any) -> bool:
    return driver.may_time_wait() and _begin()


def _before_collective(*args: Any, **kwargs: Any) -> bool:
    global _has_side_streams
    if not device_clock.runs:
        return False
    if not device_clock.is_training_stream():
        _has_side_streams = True
        return False
    return not getattr(kwargs.get("opts", args[-1]), "asyncOp", True) and _begin()


def _before_stream_waits(event: Any, stream: Any = None) -> bool:
    is_beside_collectives = _has_side_streams and device_clock.runs
    return is_beside_collectives and device_clock.is_training_stream(stream) and _begin()


def _patch_budgeted(owner: type, name: str, before: Before) -> None:
    """Once a step has spent its budget, hundreds of calls may follow. So the hook leaves until the next."""
    if name not in vars(owner):
        return

    def within_budget(*args: Any, **kwargs: Any) -> Any:
        if driver.may_time_wait():
            return before(*args, **kwargs)
        # The program may have put a patch of its own around ours.
        if vars(owner).get(name) is hook:
            setattr(owner, name, original)
            driver.after_step(restore_hook)
        return False

    def restore_hook() -> None:
        if vars(owner).get(name) is original:
            setattr(owner, name, hook)

    original = vars(owner)[name]
    adapter.patch(owner, name, within_budget, _end)
    hook = vars(owner)[name]


def _install_for_cuda() -> None:
    group = torch.distributed.ProcessGroup
    for name in _COLLECTIVES:
        _patch_budgeted(group, name, _before_collective)
    _patch_budgeted(group, "_end_coalescing", _begin)
    # Barriers are few, and ranks meet at them after one has saved or evaluated.
    for name in ("barrier", "monitored_barrier"):
        adapter.patch(group, name, _begin, _end)
    _patch_budgeted(torch.cuda.Event, "wait", _before_stream_waits)


def install() -> None:
    _patch_budgeted(torch.distributed.Work, "wait", _begin)
    # DDP broadcasts its buffers in C++.
    adapter.patch(torch.distributed, "_broadcast_coalesced", _begin_within_budget, _end)
    device_clock.on_first_use(_install_for_cuda)


def install_functional(module: Any) -> None:
    """DTensor's collectives end here."""
    adapter.patch(module, "wait_tensor", _begin_within_budget, _end)
