"""The hooks on the places where a rank waits for others, whoever called the collective.

Under gloo the host waits. Under NCCL it runs on, and the training stream waits: in a blocking
collective, for a Work, or for an event of a stream that communicates. Only that is timed, so
communication that overlaps with compute costs nothing.
"""

from __future__ import annotations

from typing import Any

from profrun import _native
from profrun._adapter import Before
from profrun._device_clock import device_clock
from profrun._numbers import WAIT
from profrun._torch_state import adapter, is_training_thread, state, torch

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


class _State:
    #: Whether a collective has run on a stream beside the training stream, as FSDP's do.
    has_side_streams = False


def _begin(*args: Any, **kwargs: Any) -> bool:
    if state.waiting or state.waiting_in_backward or not is_training_thread():
        return False
    if device_clock.runs:
        if not device_clock.try_stamp():
            return False
        device_clock.wait_budget -= 1
    state.waiting = True
    _native.phase_push(WAIT)
    return True


def _end(began: bool, result: Any) -> None:
    if began:
        state.waiting = False
        device_clock.try_stamp()
        _native.phase_pop(WAIT)


def _begin_within_budget(*args: Any, **kwargs: Any) -> bool:
    if device_clock.wait_budget > 0:
        return _begin()
    device_clock.missed_waits = True
    return False


def _before_collective(*args: Any, **kwargs: Any) -> bool:
    if not device_clock.runs:
        return False
    if not device_clock.is_on_training_stream():
        _State.has_side_streams = True
        return False
    return not getattr(kwargs.get("opts", args[-1]), "asyncOp", True) and _begin()


def _before_stream_waits(event: Any, stream: Any = None) -> bool:
    if not _State.has_side_streams or not device_clock.runs:
        return False
    if stream is None:
        return device_clock.is_on_training_stream() and _begin()
    return getattr(stream, "cuda_stream", None) == device_clock.stream and _begin()


def _patch_budgeted(owner: type, name: str, before: Before) -> None:
    """Once a step has spent its budget, hundreds of calls may follow. So the hook leaves until the next."""
    if name not in vars(owner):
        return

    def within_budget(*args: Any, **kwargs: Any) -> Any:
        if device_clock.wait_budget > 0:
            return before(*args, **kwargs)
        device_clock.missed_waits = True
        # The program may have put a patch of its own around ours.
        if vars(owner).get(name) is hook:
            setattr(owner, name, original)
            device_clock.on_step_end.append(come_back)
        return False

    def come_back() -> None:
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
    device_clock.on_first_use.append(_install_for_cuda)


def install_functional(module: Any) -> None:
    """DTensor's collectives end here."""
    adapter.patch(module, "wait_tensor", _begin_within_budget, _end)
