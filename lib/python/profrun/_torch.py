"""The adapter for plain PyTorch: hooks on loaders, backward passes, optimizers and collectives.

All are on classes and modules, never on a model or an optimizer, so nothing of ours is ever saved
with one. None is on a forward pass, where it would break torch.compile.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from profrun import (
    _compiler,
    _failures,
    _profilers,
    _stacks,
    _torch_backward,
    _torch_graphs,
    _torch_loading,
    _torch_updates,
    _torch_waits,
)
from profrun._numbers import CHECKPOINT
from profrun._patching import RAISED
from profrun._steps import tracker
from profrun._torch_state import adapter, state, time_as


def _before_set_mode(module: Any, mode: bool = True) -> None:
    if mode is True and tracker.evaluated == id(module):
        tracker.on_train_mode()


def install(torch: Any) -> None:
    _compiler.notice_torch()
    _profilers.watch(torch)
    tracker.hooked_torch = True

    _torch_loading.install()
    _torch_backward.install()
    _torch_updates.install()
    _torch_graphs.install()
    adapter.patch(torch.nn.Module, "eval", tracker.on_eval_mode)
    adapter.patch(torch.nn.Module, "train", _before_set_mode)
    time_as(torch.serialization, "save", CHECKPOINT)
    if torch.distributed.is_available():
        _torch_waits.install()
        adapter.patch(torch.distributed, "init_process_group", _before_rendezvous)
        adapter.patch(torch.distributed, "destroy_process_group", _failures.report_unwinding)
    adapter.patch(sys.modules["torch.multiprocessing.spawn"], "_wrap", after=_after_spawned_rank)


def _before_rendezvous(*args: Any, **kwargs: Any) -> None:
    """Jobs hang here too, before any step."""
    rank = kwargs.get("rank", -1)
    if rank < 0 and os.environ.get("RANK", "").isdigit():
        rank = int(os.environ["RANK"])
    if rank >= 0:
        _stacks.offer(rank)


def _after_spawned_rank(token: None, result: Any) -> None:
    """torch.multiprocessing.spawn swallows a rank's exception, and exits."""
    _, error, traceback = sys.exc_info()
    if result is RAISED and error is not None and traceback is not None:
        is_spawns_own_exit = traceback.tb_next is None and error.__context__ is not None
        _failures.report(error.__context__ if is_spawns_own_exit else error)


def install_functional_collectives(module: Any) -> None:
    _torch_waits.install_functional(module)


def install_saver(module: Any) -> None:
    time_as(module, "save", CHECKPOINT)
    time_as(module, "async_save", CHECKPOINT)


def install_state_dict(module: Any) -> None:
    """To create an optimizer's state before loading it, torch steps it with zero gradients."""

    def before(*args: Any, **kwargs: Any) -> None:
        state.ignoring_updates = True

    def after(token: None, result: Any) -> None:
        state.ignoring_updates = False

    adapter.patch(module, "_init_optim_state", before, after)
