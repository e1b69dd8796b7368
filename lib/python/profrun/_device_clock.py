"""Puts CUDA events on the training stream, and tells the agent when the GPU has reached each.

The host runs ahead, so its own times say when work was launched. A hook therefore calls stamp()
before it tells the agent that a step or a phase begins or ends: see lib/agent/device_clock.hpp.
Events are read only once they are seen to be done, so nothing here waits for the GPU.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from profrun import _device, _native
from profrun._numbers import UNKNOWN
from profrun._warnings import warn_of

# CUDA lets a host queue about a thousand launches, each of which may be a whole step.
_MAX_PENDING = 16_384
_FIRST_WAIT_BUDGET = 4096


class DeviceClock:
    def __init__(self) -> None:
        #: Whether the job's device is known. Until then nothing is stamped.
        self.runs = False
        #: The stream of the latest backward pass, update or replay.
        self.stream: Any = None
        #: How many more waits for other ranks may be timed in this step, and whether one was not.
        self.wait_budget = sys.maxsize
        self.missed_waits = False
        self._waits_allowed = _FIRST_WAIT_BUDGET
        #: Installs the hooks that a job without a GPU is spared.
        self.on_first_use: list[Callable[[], None]] = []
        self._has_failed = False
        self._is_settled = False
        self._index = 0
        self._raw_stream: int | None = None
        self._pool: list[Any] = []
        self._pending: deque[tuple[int, Any]] = deque()
        self._resolved: Any = None

    def use(self, device: Any, is_of_loss: bool = False) -> None:
        """Follow this device's current stream, unless a loss has shown another to be the job's."""
        if not self.runs or (device.index != self._index and not self._is_settled):
            if self._has_failed or not _device.has_context(device) or _device.captures:
                return
            self._switch_to(device.index)
        self._is_settled = self._is_settled or is_of_loss
        self.follow_stream()

    def use_for_new_model(self, device: Any) -> None:
        self._is_settled = False
        self.use(device)

    def use_device_of_tensors(self) -> None:
        if not self.runs and (device := _device.holding_tensors()) is not None:
            self.use(device)

    def _switch_to(self, index: int) -> None:
        if self.runs:
            self.poll()
            _native.abandon_stamps()
        # An event belongs to one device.
        self._pool, self._pending, self._resolved, self._raw_stream = [], deque(), None, None
        self._index = _device.index = index
        self.wait_budget = self._waits_allowed
        self.runs = True
        _native.use_device(index)
        while self.on_first_use:
            self.on_first_use.pop()()
        self.follow_stream()
        self.stamp()

    def is_on_training_stream(self) -> bool:
        return bool(
            sys.modules["torch"]._C._cuda_getCurrentRawStream(self._index) == self._raw_stream
        )

    def follow_stream(self) -> None:
        if self.is_on_training_stream() or (
            self.stream is not None and _device.is_capturing_graph()
        ):
            return
        self.stream = sys.modules["torch"].cuda.current_stream(self._index)
        self._raw_stream = self.stream.cuda_stream

    def stamp(self) -> None:
        if not self.try_stamp(polls=True):
            _native.stamp(False)

    def stamp_if_running(self) -> None:
        if self.runs:
            self.stamp()

    def try_stamp(self, polls: bool = False) -> bool:
        """For what the step's time does not depend on. Gives whether there is a stamp."""
        if not self.runs:
            return False
        try:
            if _device.is_capturing_graph():
                return False
            # First, so that our own time is not charged to a phase that begins here.
            if polls:
                self._poll()
            if len(self._pending) >= _MAX_PENDING:
                return False
            pool = self._pool
            event = pool.pop() if pool else sys.modules["torch"].cuda.Event(enable_timing=True)
            event.record(self.stream)
        except RuntimeError as error:
            self._turn_off(error)
            return False
        self._pending.append((_native.stamp(True), event))
        return True

    def end_step(self) -> None:
        """Just before the agent is told."""
        timed = self._waits_allowed - self.wait_budget
        self.wait_budget = self._waits_allowed = _native.budget_waits(timed, self.missed_waits)
        self.missed_waits = False

    def end_own_step(self) -> None:
        """For profrun.step(), whose loop may have no optimizer and log no tensor."""
        try:
            self.use_device_of_tensors()
            if self.runs:
                self.follow_stream()
                self.stamp()
                self.end_step()
        except Exception as error:
            self._turn_off(error)

    def poll(self) -> None:
        """Tell the agent of the stamps that the GPU has reached."""
        try:
            if self._pending and not _device.is_capturing_graph():
                self._poll()
        except RuntimeError as error:
            self._turn_off(error)

    def poll_while_blocked(self) -> None:
        """For another thread, while the training thread is silent."""
        self.poll()

    @property
    def pending(self) -> int:
        return len(self._pending)

    def _poll(self) -> None:
        lock = _device.querying
        if not lock.acquire(False):
            return
        try:
            if not _device.captures:
                _device.call_on(self._index, self._resolve)
        finally:
            lock.release()

    def _resolve(self) -> None:
        pending = self._pending
        while pending:
            number, event = pending[0]
            if not event.query():
                _native.note_device_lag()
                return
            previous = self._resolved
            since = UNKNOWN if previous is None else max(0, int(previous.elapsed_time(event) * 1e6))
            _native.resolve_stamp(number, since)
            self._resolved = pending.popleft()[1]
            if previous is not None:
                self._pool.append(previous)

    def _turn_off(self, error: Exception) -> None:
        warn_of(error, "steps are no longer timed on the GPU")
        _native.abandon_stamps()
        self.forget()
        self._has_failed = True

    def forget(self) -> None:
        """Let go of the events without destroying them, which a forked child must never do."""
        _native.leak((self._pool, self._pending, self._resolved, self.stream))
        self._pool, self._pending, self._resolved = [], deque(), None
        self.runs = False
        self.wait_budget = sys.maxsize


device_clock = DeviceClock()
