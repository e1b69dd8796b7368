"""The adapter for plain PyTorch: hooks on loaders, backward passes, optimizers and collectives.

All are on classes and modules, never on a model or an optimizer, so nothing of ours is ever saved
with one. The only one in a forward pass is on the embedding, and does nothing under torch.compile.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from profrun import _native
from profrun._adapters.torch import (
    backward,
    facts,
    graphs,
    hand_updates,
    loading,
    parallelism,
    scalers,
    tokens,
    updates,
    waits,
)
from profrun._adapters.torch.shared import adapter, time_as
from profrun._core import (
    compiler,
    crashes,
    failures,
    lifetime,
    listener,
    parameters,
    profilers,
    stacks,
)
from profrun._core.inspection import stored
from profrun._core.patching import RAISED
from profrun._native import CHECKPOINT, driver


def _before_eval(module: Any) -> None:
    hand_updates.check()
    driver.eval_mode(
        module, driver.needs_facts_at_eval_mode() and parameters.has_any_trained(module)
    )


def _before_set_mode(module: Any, mode: bool = True) -> None:
    if mode is True:
        if stored(module, "training") is False:
            tokens.forget()
        driver.train_mode(module)


def _end_last_update_by_hand() -> None:
    try:
        if adapter.on:
            hand_updates.check(is_at_exit=True)
    except Exception as error:
        adapter.fail(error)


def _explain_lack_of_steps() -> None:
    """The agent passes this on only from a process that has had no step."""
    cause = "backward passes ran" if driver.has_run_backward() else "PyTorch was imported"
    if "jax" not in sys.modules or driver.has_run_backward():
        _native.note(f"{cause}, but no torch.optim optimizer stepped", True)


def install(torch: Any) -> None:
    compiler.notice_torch()
    crashes.watch()
    profilers.watch(torch)
    lifetime.before_last_step(_end_last_update_by_hand)
    lifetime.at_exit(_explain_lack_of_steps)
    listener.start()

    loading.install()
    backward.install()
    updates.install()
    scalers.install()
    graphs.install()
    facts.install()
    tokens.install()
    adapter.patch(torch.nn.Module, "eval", _before_eval)
    adapter.patch(torch.nn.Module, "train", _before_set_mode)
    time_as(torch.serialization, "save", CHECKPOINT)
    if torch.distributed.is_available():
        waits.install()
        parallelism.install()
        adapter.patch(torch.distributed, "init_process_group", _before_rendezvous)
        adapter.patch(torch.distributed, "destroy_process_group", _before_destroying_group)
    adapter.patch(sys.modules["torch.multiprocessing.spawn"], "_wrap", after=_after_spawned_rank)


def _before_rendezvous(*args: Any, **kwargs: Any) -> None:
    """Jobs hang here too, before any step."""
    rank = kwargs.get("rank", -1)
    if rank < 0 and os.environ.get("RANK", "").isdigit():
        rank = int(os.environ["RANK"])
    if rank >= 0:
        stacks.offer(rank, is_distributed=True)


def _before_destroying_group(group: Any = None) -> None:
    failures.report_unwinding()
    if group is None:
        facts.report_at_end()


def _after_spawned_rank(token: None, result: Any) -> None:
    """torch.multiprocessing.spawn swallows a rank's exception, and exits."""
    _, error, traceback = sys.exc_info()
    if result is RAISED and error is not None and traceback is not None:
        is_spawns_own_exit = traceback.tb_next is None and error.__context__ is not None
        failures.report(error.__context__ if is_spawns_own_exit else error)


def install_saver(module: Any) -> None:
    time_as(module, "save", CHECKPOINT)
    time_as(module, "async_save", CHECKPOINT)


def install_safetensors(module: Any) -> None:
    time_as(module, "save_file", CHECKPOINT)


def install_state_dict(module: Any) -> None:
    """To create an optimizer's state before loading it, torch steps it with zero gradients."""
    updates.ignore_during(module, "_init_optim_state")
