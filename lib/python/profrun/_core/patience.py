"""The bound on a wait for a device, which may have hung."""

from __future__ import annotations

import time


class Patience:
    def __init__(self) -> None:
        self._began = self._progressed = time.monotonic()
        self._pending: int | None = None

    def standstill(self, pending: int) -> float:
        """For how many seconds the amount of pending work has not changed."""
        if pending != self._pending:
            self._pending, self._progressed = pending, time.monotonic()
        return time.monotonic() - self._progressed

    def lasts(self, pending: int, longest_standstill: float, longest: float) -> bool:
        is_moving = self.standstill(pending) < longest_standstill
        return is_moving and time.monotonic() - self._began < longest
