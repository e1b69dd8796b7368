"""The hooks on optimizers and the garbage collector."""

from __future__ import annotations

import functools
import gc
from typing import Any

from profrun import _native
from profrun._adapters.torch import forward, graphs, hand_updates, loss_owners, side_trials
from profrun._adapters.torch.shared import adapter, torch
from profrun._core import compiled_values, listener, losses, parameters, patching
from profrun._core.adapter import first_argument
from profrun._core.device_clock import device_clock
from profrun._core.inspection import is_tensor, items_of, stored, unobserved
from profrun._core.patching import RAISED
from profrun._core.warnings import dispensable
from profrun._native import IGNORED, RECORDED, UNKNOWN, driver

#: The optimizer, what the driver made of its call, and whether that has a closure.
Update = tuple[Any, int, bool]

_is_cuda_initialized = torch.cuda.is_initialized
_on_collection = functools.partial(driver.on_collection, torch._C._current_graph_task_id)
_ignores_updates = False
_restored_steps: set[int] = set()
#: The first optimizer that has stepped within the update under way, as a container's does.
_inner: Any = None


def before_update(optimizer: Any, *args: Any, **kwargs: Any) -> Update | None:
    if _ignores_updates:
        return None
    if side_trials.may_exist and (trial := side_trials.of_this_thread()):
        side_trials.end_step(trial, optimizer)
        return None
    if not device_clock.runs and _is_cuda_initialized():
        _use_device_of(optimizer)
    has_closure = bool(args or kwargs) and callable(
        kwargs.get("closure", args[0] if args else None)
    )
    return optimizer, driver.begin_update(optimizer, has_closure), has_closure


def _use_device_of(optimizer: Any) -> None:
    if not driver.is_in_backward() and (device := parameters.device_of(optimizer)) is not None:
        device_clock.use(device)


def is_outermost(update: Update | None) -> bool:
    return update is not None and update[1] != IGNORED


def after_update(update: Update | None, result: Any) -> None:
    global _inner
    if update is None:
        return
    optimizer, outcome, has_closure = update
    if outcome == IGNORED:
        _inner = optimizer if _inner is None else _inner
    else:
        inner, _inner = _inner, None
        if outcome == RECORDED:
            graphs.record_update(optimizer)
        elif result is not RAISED:
            if has_closure:
                _take_loss_of_reruns(result)
            if loss_owners.is_mixed:
                loss_owners.discard_loss()
            losses.log_update(optimizer, inner)
    driver.end_update(optimizer, result is not RAISED)


def _take_loss_of_reruns(result: Any) -> None:
    """An optimizer that has run its closure several times gives back the loss that counts."""
    if (
        losses.is_inferred
        and (type(result) is float or is_tensor(result))
        and driver.clear_loss_of_reruns()
    ):
        losses.set_scale(None)
        unobserved(losses.add, [result])


def ignore_during(owner: object, name: str) -> None:
    def set_ignoring(is_on: bool) -> None:
        global _ignores_updates
        _ignores_updates = is_on

    adapter.patch(owner, name, lambda *a, **k: set_ignoring(True), lambda *_: set_ignoring(False))


def _before_zero_grad(holder: Any, *args: Any, **kwargs: Any) -> None:
    """Gradients that are thrown away take their loss with them, if no optimizer has any left."""
    if side_trials.may_exist and side_trials.of_this_thread():
        return
    hand_updates.check()
    if driver.zero_grad(forward.has_not_begun()) and parameters.has_all_trained(holder):
        driver.discard_loss()


def _patch_step(optimizer: Any, result: Any) -> None:
    """Torch has just wrapped the class's step(). Its own hooks there would not see that raise."""
    if not patching.is_patched(type(optimizer).step):
        adapter.patch(
            type(optimizer), "step", before_update, after_update, compiled_values.hold_update
        )


def _on_optimizer_built(optimizer: Any, result: Any) -> None:
    if _on_collection not in gc.callbacks:
        gc.callbacks.append(_on_collection)
    if result is not RAISED:
        if (device := parameters.device_of(optimizer)) is not None and device.type == "cuda":
            device_clock.use_for_new_model(device)
        has_new_model = bool(driver.steps()) and unobserved(parameters.are_untrained, optimizer)
        parameters.add_optimizer(optimizer)
        side_trials.on_optimizer_built(optimizer)
        listener.notice_training()
        driver.optimizer_built(optimizer, has_new_model)


@dispensable("the step of a restored optimizer could not be read")
def _after_restoring(optimizer: Any, result: Any) -> None:
    """A count on a GPU is waited for, as the rest of the state has just been."""
    if result is RAISED or driver.steps():
        return
    states = (stored(optimizer, "state") or {}).values()
    counts = [dict.get(each, "step") for each in states if type(each) is dict]
    counts += [group.get("step") for group in items_of(stored(optimizer, "param_groups"))]
    # A parameter may have been frozen for a while, and have fewer updates.
    known = [count for count in counts if type(count) in (int, float, torch.Tensor)][:64]
    if steps := int(unobserved(max, [0, *known])):
        _restored_steps.add(steps)
        # A critic has several updates in a step.
        _native.report_restored(min(_restored_steps))
    elif not known and any(states) and not _restored_steps:
        _native.report_restored(UNKNOWN)


def install() -> None:
    optimizer = torch.optim.Optimizer
    adapter.patch(optimizer, "__init__", first_argument, _on_optimizer_built)
    adapter.patch(optimizer, "_patch_step_function", first_argument, _patch_step)
    adapter.patch(optimizer, "load_state_dict", first_argument, _after_restoring)
    adapter.patch(optimizer, "zero_grad", _before_zero_grad)
    adapter.patch(torch.nn.Module, "zero_grad", _before_zero_grad, lambda *_: hand_updates.check())
