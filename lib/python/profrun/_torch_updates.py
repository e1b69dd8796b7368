"""The hooks on optimizers and loss scalers."""

from __future__ import annotations

import gc
from threading import get_ident
from typing import Any

from profrun import _native, _parameters, _patching, _torch_graphs
from profrun._adapter import first_argument
from profrun._device_clock import device_clock
from profrun._inspection import is_tensor, stored
from profrun._losses import losses
from profrun._numbers import GC, OPTIMIZER, REST
from profrun._patching import RAISED
from profrun._steps import tracker
from profrun._torch_state import adapter, is_training_thread, state, torch


def before_update(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    if state.ignoring_updates:
        return None
    state.update_depth += 1
    state.updates_run += 1
    if state.update_depth > 1:
        tracker.on_inner_update(optimizer)
        return optimizer
    state.update_is_recorded = False
    if not state.in_backward:
        is_new_to_cuda = not device_clock.runs and torch.cuda.is_initialized()
        if is_new_to_cuda and (device := _parameters.device_of(optimizer)) is not None:
            device_clock.use(device)
        if not device_clock.stamp_training():
            state.update_is_recorded = True
            return optimizer
        state.thread = get_ident()
        tracker.before_update(optimizer)
    _native.phase_push(OPTIMIZER)
    if (args or kwargs) and callable(kwargs.get("closure", args[0] if args else None)):
        # The closure is passed on as it is, so only its backward passes show where it ran.
        state.in_update_with_closure, state.backwards_in_update = True, 0
        _native.phase_push(REST)
    return optimizer


def is_in_outermost_update() -> bool:
    return state.update_depth == 1


def after_update(optimizer: Any, result: Any) -> None:
    if optimizer is None:
        return
    state.update_depth = max(state.update_depth - 1, 0)
    if state.update_depth > 0:
        return
    if state.update_is_recorded:
        _torch_graphs.record_update(optimizer)
        return
    if device_clock.runs and not state.in_backward:
        device_clock.stamp()
    if state.in_update_with_closure:
        state.in_update_with_closure = False
        _native.claim_optimizer()
        _native.phase_pop(REST)
        if state.backwards_in_update > 1 and (type(result) is float or is_tensor(result)):
            losses.replace(result)
    _native.phase_pop(OPTIMIZER)
    if result is not RAISED:
        state.updated_in_backward = state.in_backward
        losses.log(optimizer)
        tracker.after_update(optimizer, may_end_step=not state.in_backward)


def _note_compiled_update(optimizer: Any, *args: Any, **kwargs: Any) -> None:
    tracker.unseen_update = optimizer


def on_zero_grad(holder: Any, *args: Any, **kwargs: Any) -> None:
    # A closure that is run again begins with this.
    if state.in_update_with_closure and state.backwards_in_update > 0:
        device_clock.try_stamp()
        _native.claim_optimizer()
    tracker.on_zero_grad(holder)


def _patch_step(optimizer: Any, result: Any) -> None:
    """Torch has just wrapped the class's step(). Its own hooks there would not see that raise."""
    if not _patching.is_patched(type(optimizer).step):
        adapter.patch(type(optimizer), "step", before_update, after_update, _note_compiled_update)


def _before_scaled_update(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    return scaler, before_update(optimizer), state.updates_run


def _after_scaled_update(token: Any, result: Any) -> None:
    scaler, optimizer, updates_run = token
    # A fused optimizer runs anyway, and skips on the device: that is read only where it is free.
    flags = (stored(scaler, "_per_optimizer_states") or {}).get(id(optimizer), {})
    found = flags.get("found_inf_per_device", {}).values()
    if updates_run == state.updates_run or any(flag.is_cpu and flag.item() for flag in found):
        _native.set_skipped()
    after_update(optimizer, result)


def _on_gc(phase: str, info: dict[str, int]) -> None:
    # A full collection can outlast the host's lead. A forked child may collect before it is told.
    if (
        device_clock.runs
        and info["generation"] == 2
        and torch.cuda.is_initialized()
        and is_training_thread()
    ):
        device_clock.try_stamp()
    # Whichever thread collects, all others wait.
    if phase == "start":
        _native.phase_push(GC)
    else:
        _native.phase_pop(GC)


def _on_optimizer_built(optimizer: Any, result: Any) -> None:
    if _on_gc not in gc.callbacks:
        gc.callbacks.append(_on_gc)
    if result is not RAISED:
        if (device := _parameters.device_of(optimizer)) is not None and device.type == "cuda":
            device_clock.use_for_new_model(device)
        tracker.on_optimizer_built(optimizer)
        losses.forget_optimizers()


def install() -> None:
    optimizer = torch.optim.Optimizer
    adapter.patch(optimizer, "__init__", first_argument, _on_optimizer_built)
    adapter.patch(optimizer, "_patch_step_function", first_argument, _patch_step)
    adapter.patch(optimizer, "zero_grad", on_zero_grad)
    adapter.patch(torch.nn.Module, "zero_grad", on_zero_grad)
    scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    adapter.patch(scaler, "step", _before_scaled_update, _after_scaled_update)
    adapter.patch(
        scaler, "scale", first_argument, lambda self, _: losses.set_scale(stored(self, "_scale"))
    )
