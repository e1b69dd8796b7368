"""Tells the launcher of a live bar of tqdm's or rich's: see lib/launch/output/live_bar.hpp."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import os
import time
from collections.abc import Callable
from typing import Any

from profrun._core import scratch_files
from profrun._core.adapter import Adapter

adapter = Adapter("progress bar")

#: The launcher holds the lock only while it writes a line.
_MILLISECONDS_TO_WAIT = 20

#: For the id of each bar that is shown: how many of its rows lie above the cursor.
_bars: dict[int, int] = {}


def _lock() -> int | None:
    try:
        file = os.open(scratch_files.folder("bar"), os.O_WRONLY | os.O_CREAT, 0o600)
    except OSError:
        return None
    for _ in range(_MILLISECONDS_TO_WAIT):
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            break
        time.sleep(0.001)
    return file


def _tell_and_unlock(file: int | None) -> None:
    if file is not None:
        with contextlib.suppress(OSError):
            os.ftruncate(file, os.write(file, b"%d" % max(_bars.values()) if _bars else b""))
            fcntl.flock(file, fcntl.LOCK_UN)
        os.close(file)


def _forget_all() -> None:
    if _bars:
        _bars.clear()
        _tell_and_unlock(_lock())


def _is_terminal(file: Any) -> bool:
    try:
        return bool(file.isatty())
    except (AttributeError, OSError, ValueError):
        return False


def _watch(
    kind: type, name: str, file_of: Callable[[Any], Any], rows_above: Callable[[Any], int | None]
) -> None:
    """For a method that draws. `rows_above` is asked after it, and gives None if the bar is gone."""

    def before(bar: Any, *args: Any, **kwargs: Any) -> tuple[Any, int | None] | None:
        return (bar, _lock()) if _is_terminal(file_of(bar)) else None

    def after(drawing: tuple[Any, int | None] | None, result: Any) -> None:
        if drawing is not None:
            bar, file = drawing
            _bars.pop(id(bar), None)
            if (rows := rows_above(bar)) is not None:
                _bars[id(bar)] = rows
            _tell_and_unlock(file)

    adapter.patch(kind, name, before, after)


def install_tqdm(module: Any) -> None:
    """tqdm moves the cursor back up to its first bar after it has drawn any other."""
    for name in ("display", "clear", "close"):
        _watch(
            module.tqdm,
            name,
            lambda bar: None if getattr(bar, "disable", True) else getattr(bar, "fp", None),
            lambda bar: None if bar.disable else 0,
        )


def _rows_above_in_rich(live: Any) -> int | None:
    shape = getattr(getattr(live, "_live_render", None), "_shape", None)
    return max(int(shape[1]) - 1, 0) if shape is not None and live._started else None


def install_rich(module: Any) -> None:
    for name in ("refresh", "stop"):
        _watch(module.Live, name, lambda live: live.console.file, _rows_above_in_rich)


atexit.register(_forget_all)
os.register_at_fork(after_in_child=_bars.clear)
