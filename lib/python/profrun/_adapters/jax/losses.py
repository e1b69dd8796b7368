"""Keeps the losses of gradients until the update that follows them."""

from __future__ import annotations

from collections import deque
from typing import Any

from profrun._core import jax_results

_MAX_MICRO_BATCHES = 1024


class _State:
    #: The function that has given the latest losses, or None for a gradient outside of any.
    source: object = None
    #: The fewest losses that an update has had. A loop may also evaluate with its gradient's function.
    micro_batches = _MAX_MICRO_BATCHES


_latest: deque[Any] = deque(maxlen=_MAX_MICRO_BATCHES)


def add(loss: Any, source: object = None) -> None:
    if source is not _State.source:
        _latest.clear()
    _State.source = source
    _latest.append(loss)


def log_update() -> None:
    """Log the mean of the update's micro-batches."""
    if not _latest:
        return
    _State.micro_batches = min(_State.micro_batches, len(_latest))
    *earlier, last = losses = [*_latest][-_State.micro_batches :]
    _latest.clear()
    if not any(each.is_deleted() for each in losses):
        jax_results.log("loss", last, True, earlier)
