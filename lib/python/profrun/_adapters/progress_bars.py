"""Tells the launcher of a live bar of tqdm's or rich's: see lib/launch/live_bar.hpp."""

from __future__ import annotations

import atexit
import contextlib
import os
from typing import Any

from profrun._core import scratch_files
from profrun._core.adapter import Adapter, first_argument

adapter = Adapter("progress bar")

#: For the id of each bar that is shown: how many of its rows lie above the cursor.
_bars: dict[int, int] = {}


class _State:
    told: int | None = None


def _tell() -> None:
    rows = max(_bars.values(), default=None)
    if rows == _State.told:
        return
    _State.told = rows
    if rows is not None:
        scratch_files.write("bar", b"%d" % rows, scratch_files.folder("bar"))
    else:
        with contextlib.suppress(OSError):
            os.unlink(scratch_files.folder("bar"))


def _on_closed(bar: Any, *args: Any) -> None:
    _bars.pop(id(bar), None)
    _tell()


def _forget_all() -> None:
    _bars.clear()
    _tell()


def _forget_in_forked_child() -> None:
    _bars.clear()
    _State.told = None


def _is_at_terminal(file: Any) -> bool:
    try:
        return bool(file.isatty())
    except (AttributeError, OSError, ValueError):
        return False


def _before_tqdm_draws(bar: Any, *args: Any, **kwargs: Any) -> None:
    """tqdm moves the cursor back up to its first bar after it has drawn any other."""
    if id(bar) not in _bars and not bar.disable and _is_at_terminal(bar.fp):
        _bars[id(bar)] = 0
        _tell()


def _after_rich_has_drawn(live: Any, result: Any) -> None:
    shape = getattr(getattr(live, "_live_render", None), "_shape", None)
    if shape is not None and live._started and _is_at_terminal(live.console.file):
        _bars[id(live)] = max(shape[1] - 1, 0)
        _tell()


def install_tqdm(module: Any) -> None:
    adapter.patch(module.tqdm, "display", _before_tqdm_draws)
    adapter.patch(module.tqdm, "close", _on_closed)


def install_rich(module: Any) -> None:
    adapter.patch(module.Live, "refresh", first_argument, _after_rich_has_drawn)
    adapter.patch(module.Live, "stop", _on_closed)


atexit.register(_forget_all)
os.register_at_fork(after_in_child=_forget_in_forked_child)
