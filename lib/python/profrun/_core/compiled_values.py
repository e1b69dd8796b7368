"""Compiled code cannot call the driver, but it does set attributes once its graph has run.

So while torch.compile traces them, log() and an optimizer's step() leave their values here. The
driver has them collected at its next event.
"""

from __future__ import annotations

from typing import Any

from profrun._core import losses, values
from profrun._native import driver

# Keeps a metric's name apart from Python's own attributes.
_METRIC = "="


class _Holder:
    optimizer: Any


_holder = _Holder()
waiting = vars(_holder)


def hold_metrics(metrics: dict[str, Any]) -> None:
    for name, value in metrics.items():
        setattr(
            _holder, _METRIC + name, value.detach().clone() if hasattr(value, "detach") else value
        )


def hold_update(optimizer: Any, *args: Any, **kwargs: Any) -> None:
    _holder.optimizer = optimizer


def collect() -> None:
    held = dict(waiting)
    waiting.clear()
    optimizer = held.pop("optimizer", None)
    for name, value in held.items():
        values.log(name.removeprefix(_METRIC), value, False)
    if optimizer is not None:
        losses.log_update(optimizer)
        driver.compiled_update()
