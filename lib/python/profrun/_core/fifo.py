"""A FIFO on which the launcher calls this process."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select

#: See lib/sys/guest_fd.hpp, which this follows.
_LOWEST_NUMBER = 920


class Fifo:
    def __init__(self, path: str) -> None:
        self._path = path
        # After an exec, it is there already.
        if not os.path.exists(path):
            os.mkfifo(path, 0o600)
        self._open()

    def _open(self) -> None:
        self._descriptor = low = os.open(self._path, os.O_RDWR)
        with contextlib.suppress(OSError):
            self._descriptor = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _LOWEST_NUMBER)
            os.close(low)
        self._identity = os.fstat(self._descriptor)

    def _is_open(self) -> bool:
        """The program may have closed it, and opened a file of its own under that number."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), self._identity)
        except OSError:
            return False

    def _own_descriptor(self) -> int:
        if not self._is_open():
            self._open()
        return self._descriptor

    def wait(self) -> bytes:
        """Give the next call. A read holds the FIFO open, even if the program closes it."""
        return os.read(self._own_descriptor(), 4096)

    def take_call(self, seconds: float) -> bool:
        """Give whether one has come within that time."""
        poll = select.poll()
        poll.register(self._own_descriptor(), select.POLLIN)
        has_come = bool(poll.poll(seconds * 1000)) and self._is_open()
        if has_come:
            self.wait()
        return has_come

    def signal_calls(self, signal: int | None) -> None:
        """Have the kernel send this process that signal for each call, or none."""
        descriptor = self._own_descriptor()
        if signal is not None:
            fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal)
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC if signal else 0)

    def close(self) -> None:
        if self._is_open():
            os.close(self._descriptor)
