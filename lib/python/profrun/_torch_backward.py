"""The hooks on backward passes, which also tell their work from their waiting."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Callable
from threading import get_ident
from typing import Any

from profrun import _native, _torch_graphs
from profrun._device_clock import device_clock
from profrun._inspection import items_of, unobserved
from profrun._losses import losses
from profrun._numbers import BACKWARD, WAIT
from profrun._steps import tracker
from profrun._torch_order import order
from profrun._torch_state import adapter, state, torch


def _begin_waiting() -> None:
    if state.in_backward and not state.waiting_in_backward:
        state.waiting_in_backward = True
        # Autograd runs this with the caller's stream, which DDP is about to make wait for its own.
        if device_clock.runs:
            device_clock.try_stamp()
        _native.phase_push(WAIT)


def _queue_end_of_work(gradient: Any) -> None:
    # Queued before DDP's and FSDP's, this callback runs when only communication is left.
    torch.autograd.Variable._execution_engine.queue_callback(_begin_waiting)


def _has_peers() -> bool:
    if not state.had_peers:
        distributed = torch.distributed
        ready = distributed.is_available() and distributed.is_initialized()
        state.had_peers = ready and distributed.get_world_size() > 1
    compiled = sys.modules.get("torch._dynamo.compiled_autograd")
    return state.had_peers and not getattr(compiled, "compiled_autograd_enabled", False)


def _hook_root(root: Any) -> Callable[[], None]:
    """Give what removes the hook."""
    node = root.grad_fn
    if type(root) is not torch.Tensor or node is None or root._backward_hooks is not None:
        return torch.Tensor.register_hook(root, _queue_end_of_work).remove  # type: ignore[no-any-return]
    # What register_hook() does, in a third of its time.
    hooks = root._backward_hooks = OrderedDict({-1: _queue_end_of_work})
    node._register_hook_dict(root)
    return hooks.clear


def before_backward(
    tensors: Any = None, grad_tensors: Any = None, *args: Any, **kwargs: Any
) -> Any:
    # Activation checkpointing runs backward passes within one.
    return None if state.in_backward else unobserved(_begin_backward, tensors, grad_tensors is None)


def _begin_backward(tensors: Any, are_losses: bool) -> Any:
    given = (tensors,) if issubclass(type(tensors), torch.Tensor) else items_of(tensors)
    roots = [root for root in given if issubclass(type(root), torch.Tensor) and root.requires_grad]
    if not device_clock.is_settled and roots and roots[0].is_cuda:
        device_clock.use(roots[0].device, is_of_loss=True)
    if not device_clock.stamp_training():
        _torch_graphs.record_backward(roots if are_losses else [])
        return None
    state.in_backward = True
    state.thread = get_ident()
    if not order.is_known:
        order.on_backward()
    tracker.before_backward()
    if not state.has_forward:
        _native.claim_forward()
    state.has_forward = False
    _native.phase_push(BACKWARD)
    if are_losses:
        losses.add_while_unobserved(roots)
    return _hook_root(roots[0]) if roots and _has_peers() else True


def after_backward(unhook: Any, result: Any) -> None:
    if unhook is None:
        return
    state.in_backward = False
    if unhook is not True:
        unhook()
    waited, state.waiting_in_backward = state.waiting_in_backward, False
    if device_clock.runs:
        device_clock.stamp()
    if waited:
        _native.phase_pop(WAIT)
    _native.phase_pop(BACKWARD)
    if state.in_update_with_closure:
        state.backwards_in_update += 1
        losses.end_closure()
    # Optimizers may run in the hooks of the parameters.
    if state.updated_in_backward:
        state.updated_in_backward = False
        tracker.after_updates()


def install() -> None:
    adapter.patch(torch.autograd, "backward", before_backward, after_backward)
