"""Tells the launcher of an exception as early as it is certain to end the process.

The rank that fails first is often not the first to exit: its peers break as soon as it leaves its
process group, and may be quicker about it.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from profrun import _native
from profrun._core import scratch_files, stacks

_MAX_TRACEBACK = 2800
_MAX_WHOLE_TRACEBACK = 1 << 18
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + "/"


class _State:
    #: Identifies the exception that was reported last, without keeping its frames alive.
    reported: object = None


def report(error: BaseException | None) -> None:
    if error is None or isinstance(error, GeneratorExit):
        return
    if isinstance(error, SystemExit) and not error.code:
        return
    if _State.reported == (key := (os.getpid(), id(error), type(error))):
        return
    import traceback

    described = traceback.TracebackException.from_exception(error)
    frames = described.stack
    frames[:] = [frame for frame in frames if not frame.filename.startswith(_PACKAGE)]
    text = _encoded("".join(described.format()))
    scratch_files.write("raised", text[-_MAX_WHOLE_TRACEBACK:])
    stacks.leave_state(has_failed=True)
    if len(text) > _MAX_TRACEBACK:
        text = b"...\n" + text[-_MAX_TRACEBACK:].partition(b"\n")[2]
    summary = next(line for line in described.format_exception_only() if not line.startswith(" "))
    _native.report_failure(_encoded(summary.strip().partition("\n")[0]), text)
    # Only now: a signal handler may raise in here, as torch's does when a loader's worker has died.
    _State.reported = key
    _native.read_device()


def has_reported() -> bool:
    return _State.reported is not None


def _encoded(text: str) -> bytes:
    return text.replace("\0", "\\0").encode(errors="backslashreplace")


def report_unwinding(*args: Any, **kwargs: Any) -> None:
    """For a function that programs call from `finally`."""
    report(sys.exc_info()[1])
