"""Times the phases on the GPU, with CUDA events that are read only once they are seen to be done.

The host runs ahead of the device, so its own times say when work was launched, not how long it took.
"""

from __future__ import annotations

import sys
from collections import deque
from typing import Any

from profrun import _native, _values

# Beyond this, the host is many steps ahead, and marks are skipped.
_MAX_PENDING = 1024


class DeviceClock:
    def __init__(self) -> None:
        self._on = True
        #: Whether marks are worth making, as of the last look().
        self.runs = False
        self._pool: list[Any] = []
        #: Events in order, each with the phase that it ends; None for time in no phase.
        self._marks: deque[tuple[Any, int | None]] = deque()
        self._has_gap = False

    def look(self) -> None:
        self.runs = self._on and sys.modules["torch"].cuda.is_initialized()

    def mark(self, ends: int | None) -> None:
        """Call on the training stream, at the end of a phase or with None at the start of one."""
        cuda = sys.modules["torch"].cuda
        try:
            if cuda.is_current_stream_capturing():
                self._has_gap = True
                return
            self._collect()
            if len(self._marks) == _MAX_PENDING:
                self._has_gap = True
                return
            event = self._pool.pop() if self._pool else cuda.Event(enable_timing=True)
            event.record()
            self._marks.append((event, None if self._has_gap else ends))
            self._has_gap = False
        except (RuntimeError, ValueError) as error:
            self._turn_off(error)

    def finish(self) -> None:
        try:
            if self._on and self._marks and not _values.is_capturing_graph():
                self._collect()
        except (RuntimeError, ValueError) as error:
            self._turn_off(error)

    def poll_while_blocked(self) -> None:
        """For another thread, while the training thread is silent."""
        self.finish()

    def forget(self) -> None:
        """In a forked child, the parent's events must not be touched, nor even destroyed."""
        self._on = self._on and not self._marks
        self.runs = False

    def _collect(self) -> None:
        marks = self._marks
        while len(marks) > 1 and marks[1][0].query() and marks[0][0].query():
            start, _ = marks.popleft()
            end, phase = marks[0]
            if phase is not None:
                _native.add_device_time(phase, max(0, round(start.elapsed_time(end) * 1e6)))
            self._pool.append(start)

    def _turn_off(self, error: Exception) -> None:
        _values.warn_of(error, "phases are no longer timed on the GPU")
        self._on = self.runs = False
        self._marks.clear()


device_clock = DeviceClock()
