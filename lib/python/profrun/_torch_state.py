"""What the hooks of the PyTorch adapter share. It is imported only once torch has been."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from threading import get_ident, main_thread
from typing import Any

from profrun import _native
from profrun._adapter import Adapter
from profrun._device_clock import device_clock
from profrun._numbers import BACKWARD, CHECKPOINT, DATA, OPTIMIZER, REST, WAIT

torch: Any = sys.modules["torch"]


def _unwind() -> None:
    """Close what a hook that was cut short has left open."""
    state.fetching = state.in_backward = state.waiting_in_backward = state.waiting = False
    state.update_depth = 0
    state.in_update_with_closure = False
    for slot in (DATA, BACKWARD, WAIT, OPTIMIZER, CHECKPOINT, REST):
        _native.phase_pop(slot)


adapter = Adapter("PyTorch", _unwind, _unwind)


@dataclass(slots=True)
class _State:
    #: The one that trains. Others may fetch or save beside it, without holding it up.
    thread: int | None = field(default_factory=lambda: main_thread().ident)
    fetching: bool = False
    #: A fetch has ended the forward pass that the next backward pass belongs to.
    has_forward: bool = False
    in_backward: bool = False
    waiting_in_backward: bool = False
    updated_in_backward: bool = False
    update_depth: int = 0
    #: The update under way is only being recorded into a CUDA graph.
    update_is_recorded: bool = False
    #: L-BFGS and Lightning run the forward and backward passes inside step(), in a closure.
    in_update_with_closure: bool = False
    backwards_in_update: int = 0
    #: Inside a call that waits for other ranks.
    waiting: bool = False
    updates_run: int = 0
    ignoring_updates: bool = False
    had_peers: bool = False


# An instance: setting an attribute of a class would throw away Python's caches for it.
state = _State()


def is_training_thread() -> bool:
    """On a GPU, backward passes run on autograd's thread while the training thread waits."""
    if get_ident() == state.thread:
        return True
    return state.in_backward and bool(torch._C._current_graph_task_id() != -1)


def time_as(owner: object, name: str, slot: int, by: Adapter = adapter) -> None:
    """Count the calls of `owner.name` on the training thread as a phase."""

    def before(*args: Any, **kwargs: Any) -> bool:
        if not is_training_thread():
            return False
        device_clock.try_stamp()
        _native.phase_push(slot)
        return True

    def after(pushed: bool, result: Any) -> None:
        if pushed:
            device_clock.try_stamp()
            _native.phase_pop(slot)

    by.patch(owner, name, before, after)
