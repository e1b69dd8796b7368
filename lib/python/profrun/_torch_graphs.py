"""The hooks on CUDA graphs. What a graph records happens only when it is replayed."""

from __future__ import annotations

import os
import weakref
from dataclasses import dataclass, field
from threading import get_ident
from typing import Any

from profrun import _device, _native
from profrun._adapter import first_argument
from profrun._device_clock import device_clock
from profrun._losses import Losses, losses
from profrun._patching import RAISED
from profrun._steps import tracker
from profrun._torch_state import adapter, state, torch


@dataclass
class _Recording:
    """The training in one graph. Its losses are tensors that each replay writes anew."""

    has_backward: bool = False
    updates: list[tuple[weakref.ref[Any], Any]] = field(default_factory=list)
    #: What no optimizer in the graph has been stepped on.
    losses: Losses = field(default_factory=Losses)
    last_loss: Any = None


_recordings: weakref.WeakKeyDictionary[Any, _Recording] = weakref.WeakKeyDictionary()
_under_way: list[_Recording] = []


def record_backward(roots: list[Any]) -> None:
    if _under_way:
        recording = _under_way[-1]
        recording.has_backward = True
        recording.losses.set_scale(losses.scale)
        recording.losses.add(roots)


def record_update(optimizer: Any) -> None:
    if _under_way:
        _under_way[-1].updates.append((weakref.ref(optimizer), _under_way[-1].losses.take()))


def discard_loss() -> None:
    if _under_way:
        _under_way[-1].losses.discard()


def _before_capture(graph: Any, *args: Any, **kwargs: Any) -> None:
    _device.begin_capture()
    _under_way.append(_Recording())


def _after_capture_began(token: None, result: Any) -> None:
    if result is RAISED:
        _after_capture(None, RAISED)


def _after_capture(graph: Any, result: Any) -> None:
    _device.end_capture()
    recording = _under_way.pop() if _under_way else _Recording()
    if result is not RAISED and (recording.has_backward or recording.updates):
        recording.last_loss = recording.losses.take()
        # The graph has divided its losses by the scale already.
        losses.set_scale(None)
        _recordings[graph] = recording


def _before_replay(graph: Any) -> _Recording | None:
    recording = _recordings.get(graph)
    if recording is None or not device_clock.stamp_training():
        return None
    state.thread = get_ident()
    if recording.has_backward:
        tracker.before_backward()
    if recording.updates:
        tracker.before_update(recording.updates[0][0]() or recording)
    return recording


def _after_replay(recording: _Recording | None, result: Any) -> None:
    if recording is None or result is RAISED:
        return
    if recording.updates:
        device_clock.stamp_if_running()
    for reference, loss in recording.updates:
        # The graph goes on updating the parameters of an optimizer that is gone.
        optimizer = reference() or recording
        losses.add([] if loss is None else [loss])
        losses.log(optimizer)
        tracker.after_update(optimizer, may_end_step=False)
    if recording.last_loss is not None:
        losses.add([recording.last_loss])
    if recording.updates:
        tracker.after_updates()


def _forget(graph: Any) -> None:
    _recordings.pop(graph, None)


def _keep_losses_in_child() -> None:
    _native.leak((list(_recordings.values()), list(_under_way)))


def install() -> None:
    graph = torch.cuda.CUDAGraph
    adapter.patch(graph, "capture_begin", _before_capture, _after_capture_began)
    adapter.patch(graph, "capture_end", first_argument, _after_capture)
    adapter.patch(graph, "replay", _before_replay, _after_replay)
    adapter.patch(graph, "reset", _forget)
    os.register_at_fork(after_in_child=_keep_losses_in_child)
