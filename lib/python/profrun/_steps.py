"""Decides where one step ends and the next begins, from what the hooks see.

In a plain loop, a step ends at the first fetch of a batch after an optimizer has stepped. In a loop
that fetches nothing, or fetches between the forward and the backward pass, it ends with the last
optimizer of the round. A framework that knows better takes over as the driver.
"""

from __future__ import annotations

import weakref
from typing import Any

from profrun import _native, _parameters, _profilers
from profrun._device_clock import device_clock
from profrun._device_reader import device_reader
from profrun._feeds import Feed, Feeds
from profrun._losses import losses
from profrun._numbers import UNKNOWN
from profrun._values import collect, held

# A critic may step many times for each step of its generator, all on one batch.
_MAX_UPDATES_PER_BATCH = 64


class Tracker:
    def __init__(self) -> None:
        self.feeds = Feeds()
        #: The adapter that ends steps, in place of the rules here.
        self.driver: object | None = None
        #: Whether, under a driver, a fetch belongs to a training step.
        self.in_training = False
        #: Set by a driver: the step is over, but for its logging and saving.
        self.end_is_due = False
        #: An optimizer that has stepped in compiled code, which cannot call us.
        self.unseen_update: Any = None
        self.hooked_torch = False
        self._optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._updates: list[int] = []
        self._covered: set[int] = set()
        self._closer: int | None = None
        self._fetched = False
        self.has_trained = False
        self._has_backward = False
        self._epoch = 0
        #: The id of a module that has been put in eval mode since the last backward pass.
        self.evaluated: int | None = None
        self._steps = 0
        self._evaluated_at = -2
        #: Whether the agent's mark is where eval mode began, with no fetch since.
        self._has_marked_evaluation = False

    @property
    def has_updated(self) -> bool:
        """Whether an optimizer has stepped in the step under way."""
        return bool(self._updates) or self.unseen_update is not None

    def forget_step(self) -> None:
        self._updates.clear()
        self._covered.clear()
        self._fetched = self.end_is_due = False
        self.unseen_update = None

    def end_step(self, at_mark: bool = False) -> None:
        if held or device_reader.pending:
            collect()
        if self.unseen_update is not None:
            losses.log(self.unseen_update)
        self.forget_step()
        self.feeds.on_step_end()
        self._steps += 1
        self.has_trained = True
        if device_clock.runs:
            device_clock.end_step()
        _native.end_step(at_mark)
        if _profilers.stranded is not None:
            _profilers.stop_stranded()

    def end_if_due(self) -> None:
        if self.end_is_due or (self.driver is None and self.has_updated):
            self.end_step()

    def end_if_complete(self) -> None:
        """For a window that the program opens or closes just after its optimizer has stepped."""
        device_clock.stamp_if_running()
        if self.driver is None and self._updates and self._is_complete():
            self.end_step()

    def on_own_step(self) -> None:
        if held or device_reader.pending:
            collect()
        self._steps += 1
        self.evaluated = None
        if self._fetched or self._updates:
            self.forget_step()
            self.feeds.on_use()
        self.has_trained = True
        if _profilers.stranded is not None:
            _profilers.stop_stranded()
        # Looking for a device is slow, so it is done on ever fewer steps.
        if device_clock.runs or self._steps & (self._steps - 1) == 0:
            device_clock.end_own_step()

    def drive(self, driver: object | None) -> None:
        """Hand the steps to a framework, or with None take them back."""
        if driver is not self.driver:
            device_clock.stamp_if_running()
            self.end_if_due()
            self.forget_step()
            losses.forget_names()
            _native.leave_stage()
        self.driver = driver
        self.in_training = False

    def on_optimizer_built(self, optimizer: Any) -> None:
        self._optimizers[id(optimizer)] = optimizer
        self._closer = None
        _parameters.forget()
        # Without a loader, this is the last that we hear before the first forward pass.
        if self.driver is None and not self.has_trained and not self.feeds.has_loader:
            _native.restart_step()
            _native.begin_step()

    def before_fetch(self, feed: Feed | None, grad_enabled: bool) -> None:
        """`feed` is None for the start of a pass over a loader."""
        self._has_marked_evaluation = False
        if held or device_reader.pending:
            collect()
        if self.driver is not None:
            if self.in_training:
                self.end_if_due()
                _native.begin_step()
            return
        self.end_if_due()
        if feed is None and not self.has_trained:
            _native.restart_step()
        can_train = self._has_backward or bool(self._optimizers)
        if self.feeds.before_fetch(feed, grad_enabled or not can_train):
            _native.begin_step()

    def after_fetch(self, feed: Feed, batch: Any) -> bool:
        """Give whether it was a batch for training."""
        trains = (self.driver is None or self.in_training) and self.feeds.after_fetch(feed, batch)
        self._fetched = self._fetched or trains
        return trains

    def on_eval_mode(self, module: Any) -> None:
        """If it fetches nothing, evaluation shows only as the time between eval() and train()."""
        if self.driver is not None or self.evaluated is not None:
            return
        has_loader = self.feeds.has_loader
        if has_loader:
            # A teacher or a frozen backbone is in eval mode while another model trains.
            if not _parameters.has_any_of(module, self._optimizers.values()):
                return
            self.evaluated = id(module)
            self.feeds.on_eval_mode()
        # Done on every step, it is a part of the step.
        is_routine = self._steps - self._evaluated_at <= 1
        self._evaluated_at = self._steps
        if self._updates:
            is_between_steps = has_loader and self._is_complete()
        else:
            is_between_steps = not self.has_updated and not self._fetched
        self._has_marked_evaluation = is_between_steps and not is_routine
        if self._has_marked_evaluation:
            self.evaluated = id(module)
            device_clock.stamp_if_running()
            _native.mark()

    def on_train_mode(self) -> None:
        self.evaluated = None
        device_clock.stamp_if_running()
        if self.feeds.has_loader:
            self.feeds.on_train_mode()
            if not self._has_marked_evaluation:
                return
            if self._updates:
                self.end_step(at_mark=True)
        _native.claim_evaluation()

    def on_zero_grad(self, holder: Any) -> None:
        """Gradients that are thrown away take their loss with them, if no optimizer has any left."""
        if not losses.is_pending or self.unseen_update is not None or not self._optimizers:
            return
        if _parameters.has_all_of(holder, self._optimizers.values()):
            losses.discard()

    def before_backward(self) -> None:
        self.evaluated = None
        if held or device_reader.pending:
            collect()
        if self.driver is None:
            if self.unseen_update is not None and not self._updates:
                self.end_step()
            _native.begin_step()
        self.has_trained = self._has_backward = True
        if self.feeds.on_use() and self.driver is None:
            self._epoch += 1
            _native.set_progress(self._epoch, UNKNOWN)

    def before_update(self, optimizer: Any) -> None:
        if self.driver is not None or id(optimizer) not in self._updates:
            return
        takes_turns = len(set(self._updates)) > 1 or not self._is_complete()
        on_one_batch = self._fetched and self.feeds.is_mid_pass()
        if takes_turns and on_one_batch and len(self._updates) < _MAX_UPDATES_PER_BATCH:
            return
        # The round has begun again, so now we know which optimizer ends it.
        self._closer = self._updates[-1]
        self.end_step(at_mark=True)
        _native.begin_step()

    def on_inner_update(self, optimizer: Any) -> None:
        self._covered.add(id(optimizer))

    def after_update(self, optimizer: Any, may_end_step: bool) -> None:
        if len(self._updates) < 2 * _MAX_UPDATES_PER_BATCH:
            self._updates.append(id(optimizer))
        self._covered.add(id(optimizer))
        _native.mark()
        if may_end_step:
            self.after_updates()

    def after_updates(self) -> None:
        waits_for_a_fetch = self._fetched and self._closer is None and not self.feeds.fetch_late
        if self.driver is None and self._updates and not waits_for_a_fetch and self._is_complete():
            self.end_step()
            _native.begin_step()

    def _is_complete(self) -> bool:
        if self._closer is not None:
            return self._updates[-1] == self._closer
        return self._covered.issuperset(self._optimizers)

    def finish(self) -> None:
        """At exit: what came after the last optimizer step is no part of a step."""
        if self.has_updated or self.end_is_due:
            if not self._updates:
                device_clock.stamp_if_running()
            self.end_step(at_mark=bool(self._updates))
        elif self.hooked_torch:
            cause = "backward passes ran" if self._has_backward else "PyTorch was imported"
            _native.note(f"{cause}, but no torch.optim optimizer stepped", True)


tracker = Tracker()
