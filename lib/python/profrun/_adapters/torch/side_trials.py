"""Trials that train on threads of their own, beside the one whose steps are the rank's.

The driver follows one training at a time, and hears nothing of these. Each gets a lap with its steps,
their times, its learning rate and its loss.
"""

from __future__ import annotations

import itertools
import threading
import time
from typing import Any

from profrun import _native
from profrun._core import parameters, values
from profrun._core.identity_map import IdentityMap
from profrun._native import UNKNOWN, driver


class Trial:
    def __init__(self) -> None:
        self.number = next(_numbers)
        self.loss: float | None = None
        self.updated_at: float | None = None
        self.optimizer: int | None = None


_numbers = itertools.count()
#: The thread that built each optimizer.
_builders: IdentityMap[int] = IdentityMap()
#: For each thread that has built an optimizer and not trained since: the count of updates by then.
_undecided: dict[int, int] = {}
_trials: dict[int, Trial] = {}
_followed: threading.Thread | None = None
#: Whether that thread has come to a backward pass, of which the driver may not have heard yet.
_has_followed_begun = False
_choice = threading.RLock()
#: False as long as one thread builds all optimizers, so that the hooks need not ask.
may_exist = False


def on_optimizer_built(optimizer: Any) -> None:
    global may_exist, _followed
    thread = threading.get_ident()
    may_exist = may_exist or any(each != thread for each in list(_builders.by_id.values()))
    _builders.put(optimizer, thread)
    _trials.pop(thread, None)
    _undecided[thread] = driver.updates_begun()
    if not may_exist:
        _followed = threading.current_thread()


def _is_another_training(updates_before: int) -> bool:
    if _followed is None or _followed is threading.current_thread() or not _followed.is_alive():
        return False
    thread = _followed.ident or 0
    if thread not in list(_builders.by_id.values()) or thread in _trials:
        return False
    # The main thread may have trained earlier, and now only wait for this one.
    if _followed is threading.main_thread():
        return driver.updates_begun() > updates_before or driver.has_loss()
    return _has_followed_begun or driver.has_run_backward()


def of_this_thread() -> Trial | None:
    return _trials.get(threading.get_ident())


def _decide(thread: int, updates_before: int) -> None:
    global _followed, _has_followed_begun
    if not _is_another_training(updates_before):
        _followed, _has_followed_begun = threading.current_thread(), True
        return
    _trials[thread] = Trial()
    for optimizer, builder in list(_builders.by_id.items()):
        if builder == thread:
            driver.optimizer_gone(optimizer, None)


def takes_backward(roots: Any) -> bool:
    """Call it unobserved. A thread's first backward pass decides whether it is followed."""
    thread = threading.get_ident()
    if (updates_before := _undecided.pop(thread, None)) is not None:
        with _choice:
            _decide(thread, updates_before)
    if (trial := _trials.get(thread)) is None:
        return False
    # Reading a loss on a GPU would wait for it.
    for root in roots:
        if root.is_cpu and isinstance(loss := values.local_scalar(root), float):
            trial.loss = (trial.loss or 0.0) + loss
    return True


def end_step(trial: Trial, optimizer: Any) -> None:
    """The steps are those of the trial's first optimizer to update."""
    trial.optimizer = trial.optimizer or id(optimizer)
    if trial.optimizer == id(optimizer):
        now = time.monotonic()
        known = {"lr": parameters.learning_rate_of(optimizer), "loss": trial.loss}
        metrics = {name: value for name, value in known.items() if type(value) is float}
        seconds = UNKNOWN if trial.updated_at is None else now - trial.updated_at
        _native.report_side_step(trial.number, float(seconds), metrics)
        trial.updated_at = now
    trial.loss = None
