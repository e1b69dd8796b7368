"""The hooks on backward passes, which also tell their work from their waiting."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Callable, Sequence
from types import GeneratorType
from typing import Any

from profrun._adapters.torch import (
    forward,
    graphs,
    hand_updates,
    loss_owners,
    model_facts,
    parallelism,
    scalers,
    side_trials,
    tokens,
    unknown_versions,
)
from profrun._adapters.torch.shared import (
    adapter,
    count_nodes,
    dispatch_modes,
    function_modes,
    torch,
)
from profrun._core import listener, losses, parameters
from profrun._core.adapter import first_argument
from profrun._core.device_clock import device_clock
from profrun._core.inspection import first_item, is_tensor, items_of, stored, unobserved
from profrun._native import IGNORED, RECORDED, driver

_Tensor = torch.Tensor
_queue_callback = torch.autograd.Variable._execution_engine.queue_callback
_has_had_peers = False


def _queue_end_of_gradients(gradient: Any) -> None:
    # Queued before DDP's and FSDP's, this callback runs when only communication is left. Autograd
    # runs it with the caller's stream, which DDP is about to make wait for its own.
    _queue_callback(driver.end_gradients)


def _may_wait_for_peers() -> bool:
    global _has_had_peers
    if not _has_had_peers:
        distributed = torch.distributed
        ready = distributed.is_available() and distributed.is_initialized()
        _has_had_peers = ready and distributed.get_world_size() > 1
    compiled = sys.modules.get("torch._dynamo.compiled_autograd")
    return _has_had_peers and not getattr(compiled, "compiled_autograd_enabled", False)


def _hook_root(root: Any) -> Callable[[], None]:
    """Give what removes the hook."""
    node = root.grad_fn
    if type(root) is not _Tensor or node is None or root._backward_hooks is not None:
        return _Tensor.register_hook(root, _queue_end_of_gradients).remove  # type: ignore[no-any-return]
    # What register_hook() does, in a third of its time.
    hooks = root._backward_hooks = OrderedDict({-1: _queue_end_of_gradients})
    node._register_hook_dict(root)
    return hooks.clear


def before_backward(
    tensors: Any = None, grad_tensors: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """Give None for a call that does not count, and otherwise True or what removes our hook."""
    if type(tensors) is _Tensor and not function_modes() and not dispatch_modes():
        return _begin_backward((tensors,) if tensors.requires_grad else (), grad_tensors is None)
    return unobserved(lambda: _begin_backward(_roots_among(tensors), grad_tensors is None))


def _roots_among(tensors: Any) -> list[Any]:
    given = (tensors,) if issubclass(type(tensors), _Tensor) else items_of(tensors)
    return [root for root in given if issubclass(type(root), _Tensor) and root.requires_grad]


def _begin_backward(roots: Sequence[Any], are_losses: bool) -> Any:
    if side_trials.may_exist and side_trials.takes_backward(roots if are_losses else ()):
        return None
    if not device_clock.is_settled and roots and roots[0].is_cuda and not driver.is_in_backward():
        device_clock.use(roots[0].device, is_of_loss=True)
    if roots and driver.may_update_by_hand() and not driver.is_in_backward():
        hand_updates.before_backward(roots[0])
    if not driver.has_run_backward() and roots:
        listener.notice_training()
        unknown_versions.check()
        model_facts.notice_backward(roots[0])
    are_losses = are_losses and losses.is_inferred
    outcome = driver.begin_backward(count_nodes())
    if outcome == IGNORED:
        return None
    if outcome == RECORDED:
        return graphs.record_backward(roots if are_losses else (), tokens.take(roots))
    if count := tokens.take(roots):
        driver.add_tokens(count)
    if are_losses and roots:
        if parameters.has_several_optimizers():
            loss_owners.before_backward()
        losses.add(roots, 1 / scalers.scale_by_hand(roots[0]))
    return _hook_root(roots[0]) if roots and _may_wait_for_peers() else True


def after_backward(unhook: Any, result: Any) -> None:
    if unhook is not None:
        forward.expect(driver.end_backward())
        if unhook is not True:
            unhook()
        if losses.is_inferred and parameters.has_several_optimizers():
            unobserved(loss_owners.after_backward)
        if driver.may_update_by_hand():
            hand_updates.after_backward()


def _before_grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: Any = None,
    create_graph: Any = False,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """A penalty, an attack or a weight of a loss takes gradients too, within the forward pass."""
    if retain_graph or create_graph or grad_outputs is not None:
        return None
    first = inputs if is_tensor(inputs) else first_item(inputs)
    # A generator, such as model.parameters(), cannot be looked into.
    is_parameter = issubclass(type(first), torch.nn.Parameter) or type(inputs) is GeneratorType
    return before_backward(outputs) if is_parameter or driver.may_update_by_hand() else None


def _after_micro_batch_loss(schedule: Any, loss: Any) -> None:
    """A pipeline gives backward() its losses as it does activations, and may scale afterwards."""
    if losses.is_inferred and is_tensor(loss) and torch.is_grad_enabled():
        parts = schedule._n_microbatches if stored(schedule, "scale_grads") else 1
        unobserved(losses.add, [loss], 1 / parts)


def install() -> None:
    adapter.patch(torch.autograd, "backward", before_backward, after_backward)
    adapter.patch(torch.autograd, "grad", _before_grad, after_backward)


def install_pipelining(module: Any) -> None:
    schedule = module._PipelineSchedule
    adapter.patch(schedule, "_compute_loss", first_argument, _after_micro_batch_loss)
    parallelism.watch_schedules(schedule)
    # A stage finds its shapes by a forward pass that trains nothing.
    for kind, name in (
        (module.PipelineScheduleSingle, "_initialize_stage"),
        (module.PipelineScheduleMulti, "_initialize_stages"),
    ):
        adapter.patch(kind, name, after=lambda token, result: tokens.forget())
