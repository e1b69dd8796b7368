"""The adapter for plain PyTorch: hooks on loaders, backward passes, optimizers and collectives.

All are on classes and modules, never on a model or an optimizer, so nothing of ours is ever saved
with one. None is on a forward pass, where it would break torch.compile.
"""

from __future__ import annotations

import functools
import gc
import os
import sys
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import get_ident, main_thread
from types import FunctionType
from typing import Any

from profrun import _compiler, _failures, _native, _profilers, _stacks
from profrun._adapter import RAISED, Adapter
from profrun._device_clock import device_clock
from profrun._feeds import Feed
from profrun._losses import losses
from profrun._numbers import BACKWARD, CHECKPOINT, DATA, FORWARD, GC, OPTIMIZER, REST, WAIT
from profrun._steps import tracker


def _unwind() -> None:
    """Close what a hook that was cut short has left open."""
    _state.fetching = _state.in_backward = _state.waiting_in_backward = False
    _state.update_depth = 0
    for slot in (DATA, BACKWARD, WAIT, OPTIMIZER, CHECKPOINT, REST):
        _native.phase_pop(slot)


adapter = Adapter("PyTorch", _unwind, _unwind)
torch: Any = None


@dataclass(slots=True)
class _State:
    #: The one that trains. Others may fetch or save beside it, without holding it up.
    thread: int | None = field(default_factory=lambda: main_thread().ident)
    fetching: bool = False
    in_backward: bool = False
    waiting_in_backward: bool = False
    updated_in_backward: bool = False
    update_depth: int = 0
    updates_run: int = 0
    ignoring_updates: bool = False
    had_peers: bool = False


# An instance: setting an attribute of a class would throw away Python's caches for it.
_state = _State()


def time_as(owner: object, name: str, slot: int, by: Adapter = adapter) -> None:
    """Count the calls of `owner.name` on the training thread as a phase."""

    def before(*args: Any, **kwargs: Any) -> bool:
        # On a GPU, backward passes run on autograd's thread while the training thread waits.
        if get_ident() != _state.thread and not _state.in_backward:
            return False
        _native.phase_push(slot)
        return True

    def after(pushed: bool, result: Any) -> None:
        if pushed:
            _native.phase_pop(slot)

    by.patch(owner, name, before, after)


def _begin_fetch(feed: Feed | None) -> None:
    _state.fetching = True
    tracker.before_fetch(feed, torch.is_grad_enabled())
    if feed is None:
        device_clock.look()
    _native.phase_push(DATA)


def _is_own_fetch() -> bool:
    return not _state.fetching and get_ident() == _state.thread


def _before_iter(loader: Any) -> bool:
    if not _is_own_fetch():
        return False
    _begin_fetch(None)
    return True


def _after_iter(began: bool, iterator: Any) -> None:
    if began:
        _state.fetching = False
        _native.phase_pop(DATA)


def _before_next(iterator: Any) -> Feed | None:
    if not _is_own_fetch():
        return None
    feed: Feed | None = getattr(iterator, "_profrun_feed", None)
    # With persistent workers, one iterator serves every epoch.
    if feed is None or (feed.batches > 0 and getattr(iterator, "_num_yielded", 1) == 0):
        feed = iterator._profrun_feed = Feed(iterator)
    _begin_fetch(feed)
    # The GPU's time from here to the batch is the part of the fetch that it had no work to hide.
    if device_clock.runs:
        device_clock.mark(None)
    return feed


def _after_next(feed: Feed | None, batch: Any) -> None:
    if feed is None:
        return
    _state.fetching = False
    _native.phase_pop(DATA)
    if batch is not RAISED:
        if tracker.after_fetch(feed, batch) and device_clock.runs:
            device_clock.mark(DATA)
    elif isinstance(sys.exc_info()[1], StopIteration):
        tracker.feeds.on_exhausted(feed, tracker.driver is None)


def _on_loader_built(*args: Any, **kwargs: Any) -> None:
    tracker.feeds.has_loader = True


def _begin_waiting() -> None:
    if _state.in_backward and not _state.waiting_in_backward:
        _state.waiting_in_backward = True
        # Autograd runs this with the caller's stream, which DDP is about to make wait for its own.
        if device_clock.runs:
            device_clock.mark(BACKWARD)
        _native.phase_push(WAIT)


def _queue_end_of_work(gradient: Any) -> None:
    # Queued before DDP's and FSDP's, this callback runs when only communication is left.
    torch.autograd.Variable._execution_engine.queue_callback(_begin_waiting)


def _has_peers() -> bool:
    if not _state.had_peers:
        distributed = torch.distributed
        ready = distributed.is_available() and distributed.is_initialized()
        _state.had_peers = ready and distributed.get_world_size() > 1
    compiled = sys.modules.get("torch._dynamo.compiled_autograd")
    return _state.had_peers and not getattr(compiled, "compiled_autograd_enabled", False)


def _hook_root(root: Any) -> Callable[[], None]:
    """Give what removes the hook."""
    node = root.grad_fn
    if type(root) is not torch.Tensor or node is None or root._backward_hooks is not None:
        return root.register_hook(_queue_end_of_work).remove  # type: ignore[no-any-return]
    # What register_hook() does, in a third of its time.
    hooks = root._backward_hooks = OrderedDict({-1: _queue_end_of_work})
    node._register_hook_dict(root)
    return hooks.clear


def before_backward(
    tensors: Any = None, grad_tensors: Any = None, *args: Any, **kwargs: Any
) -> Any:
    # Activation checkpointing runs backward passes within one.
    if _state.in_backward:
        return None
    _state.in_backward = True
    _state.thread = get_ident()
    tracker.before_backward()
    if not device_clock.runs:
        device_clock.look()
    if device_clock.runs:
        device_clock.mark(FORWARD)
    _native.claim_forward()
    _native.phase_push(BACKWARD)
    roots = tensors if isinstance(tensors, (list, tuple)) else (tensors,)
    roots = [root for root in roots if isinstance(root, torch.Tensor) and root.requires_grad]
    if grad_tensors is None:
        losses.add(roots)
    return _hook_root(roots[0]) if roots and _has_peers() else True


def after_backward(unhook: Any, result: Any) -> None:
    if unhook is None:
        return
    _state.in_backward = False
    if unhook is not True:
        unhook()
    waited, _state.waiting_in_backward = _state.waiting_in_backward, False
    if waited:
        _native.phase_pop(WAIT)
    _native.phase_pop(BACKWARD)
    if device_clock.runs:
        device_clock.mark(WAIT if waited else BACKWARD)
    # Optimizers may run in the hooks of the parameters.
    if _state.updated_in_backward:
        _state.updated_in_backward = False
        tracker.after_updates()


def before_update(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    if _state.ignoring_updates:
        return None
    _state.update_depth += 1
    _state.updates_run += 1
    if _state.update_depth > 1:
        tracker.on_inner_update(optimizer)
        return optimizer
    if not _state.in_backward:
        _state.thread = get_ident()
        tracker.before_update(optimizer)
        if device_clock.runs:
            device_clock.mark(None)
    _native.phase_push(OPTIMIZER)
    return optimizer


def is_in_outermost_update() -> bool:
    return _state.update_depth == 1


def after_update(optimizer: Any, result: Any) -> None:
    if optimizer is None:
        return
    _state.update_depth = max(_state.update_depth - 1, 0)
    if _state.update_depth > 0:
        return
    _native.phase_pop(OPTIMIZER)
    if result is not RAISED:
        _state.updated_in_backward = _state.in_backward
        if device_clock.runs and not _state.in_backward:
            device_clock.mark(OPTIMIZER)
        losses.log(optimizer)
        tracker.after_update(optimizer, may_end_step=not _state.in_backward)


def _note_compiled_update(optimizer: Any) -> None:
    tracker.unseen_update = optimizer


def _timed(closure: Any) -> Any:
    """L-BFGS and Lightning run the forward and backward passes inside step()."""

    def timed(*args: Any, **kwargs: Any) -> Any:
        _native.phase_push(REST)
        try:
            return closure(*args, **kwargs)
        finally:
            _native.phase_pop(REST)
            losses.end_closure()

    return timed


def _hook_step(step: Any) -> Any:
    """Wrap an optimizer class's step(). Unlike torch's own hooks, this also sees it raise."""

    @functools.wraps(step)
    def with_timed_closure(*args: Any, **kwargs: Any) -> Any:
        has_more = len(args) > 1 or kwargs
        if has_more and not _compiler.is_tracing() and _state.update_depth == 1 and adapter.on:
            if callable(kwargs.get("closure")):
                kwargs["closure"] = _timed(kwargs["closure"])
            elif len(args) == 2 and isinstance(args[1], (FunctionType, functools.partial)):
                args = (args[0], _timed(args[1]))
        return step(*args, **kwargs)

    return adapter.wrap(with_timed_closure, before_update, after_update, _note_compiled_update)


def _before_scaled_update(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    return scaler, before_update(optimizer), _state.updates_run


def _after_scaled_update(token: Any, result: Any) -> None:
    scaler, optimizer, updates_run = token
    # A fused optimizer runs anyway, and skips on the device: that is read only where it is free.
    flags = getattr(scaler, "_per_optimizer_states", {}).get(id(optimizer), {})
    found = flags.get("found_inf_per_device", {}).values()
    if updates_run == _state.updates_run or any(flag.is_cpu and flag.item() for flag in found):
        _native.set_skipped()
    after_update(optimizer, result)


def _before_set_mode(module: Any, mode: bool = True) -> None:
    if mode and tracker.evaluated == id(module):
        tracker.on_train_mode()


def _on_gc(phase: str, info: dict[str, int]) -> None:
    # Whichever thread collects, all others wait.
    if phase == "start":
        _native.phase_push(GC)
    else:
        _native.phase_pop(GC)


def _on_optimizer_built(optimizer: Any, result: Any) -> None:
    if _on_gc not in gc.callbacks:
        gc.callbacks.append(_on_gc)
    if result is not RAISED:
        tracker.on_optimizer_built(optimizer)
        losses.forget_optimizers()


def install(module: Any) -> None:
    global torch
    torch = module
    _compiler.notice_torch()
    _profilers.watch(torch)
    tracker.hooked_torch = True

    loading = torch.utils.data.dataloader
    adapter.patch(loading.DataLoader, "__init__", _on_loader_built)
    adapter.patch(loading.DataLoader, "__iter__", _before_iter, _after_iter)
    adapter.patch(
        getattr(loading, "_BaseDataLoaderIter", None), "__next__", _before_next, _after_next
    )
    adapter.patch(torch.autograd, "backward", before_backward, after_backward)

    optimizer = torch.optim.Optimizer
    adapter.patch(optimizer, "__init__", lambda self, *args, **kwargs: self, _on_optimizer_built)
    adapter.patch(optimizer, "zero_grad", tracker.on_zero_grad)
    adapter.patch(torch.nn.Module, "eval", tracker.on_eval_mode)
    adapter.patch(torch.nn.Module, "train", _before_set_mode)
    # Each class of optimizer has this wrap its step() when its first instance is built.
    add_hooks = optimizer.profile_hook_step
    optimizer.profile_hook_step = staticmethod(lambda step: _hook_step(add_hooks(step)))
    scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    adapter.patch(scaler, "step", _before_scaled_update, _after_scaled_update)
    adapter.patch(
        scaler,
        "scale",
        lambda self, *args, **kwargs: self,
        lambda self, result: losses.set_scale(getattr(self, "_scale", None)),
    )

    time_as(torch.serialization, "save", CHECKPOINT)
    torch.save = torch.serialization.save
    if torch.distributed.is_available():
        # Every blocking collective ends in Work.wait(). DDP broadcasts its buffers in C++.
        time_as(torch.distributed.Work, "wait", WAIT)
        time_as(torch.distributed, "_broadcast_coalesced", WAIT)
        adapter.patch(torch.distributed, "init_process_group", _before_rendezvous)
        adapter.patch(torch.distributed, "destroy_process_group", _failures.report_unwinding)
    _report_failures_under_spawn(sys.modules["torch.multiprocessing.spawn"])


def _before_rendezvous(*args: Any, **kwargs: Any) -> None:
    """Jobs hang here too, before any step."""
    rank = kwargs.get("rank", -1)
    if rank < 0 and os.environ.get("RANK", "").isdigit():
        rank = int(os.environ["RANK"])
    if rank >= 0:
        _stacks.offer(rank)


def _report_failures_under_spawn(module: Any) -> None:
    run_rank = getattr(module, "_wrap", None)
    if run_rank is None:
        return

    @functools.wraps(run_rank)
    def hooked(function: Any, *args: Any, **kwargs: Any) -> Any:
        return run_rank(_failures.reporting(function), *args, **kwargs)

    module._wrap = hooked


def install_saver(module: Any) -> None:
    time_as(module, "save", CHECKPOINT)
    time_as(module, "async_save", CHECKPOINT)


def install_state_dict(module: Any) -> None:
    """To create an optimizer's state before loading it, torch steps it with zero gradients."""

    def before(*args: Any, **kwargs: Any) -> None:
        _state.ignoring_updates = True

    def after(token: None, result: Any) -> None:
        _state.ignoring_updates = False

    adapter.patch(module, "_init_optim_state", before, after)
