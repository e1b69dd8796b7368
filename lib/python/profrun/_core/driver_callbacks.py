"""What the driver asks of Python, off its usual path: see lib/python/native/driver.cpp."""

from __future__ import annotations

from collections.abc import Callable

from profrun._core.compiled_values import collect
from profrun._core.device_clock import device_clock
from profrun._core.losses import log_tensor_loss
from profrun._core.parameters import watch_optimizer
from profrun._core.values import log
from profrun._native import driver

__all__ = ["call_each", "collect", "log", "log_tensor_loss", "stamp_own_step", "watch_optimizer"]

stamp_own_step = device_clock.stamp_own_step


def call_each(functions: list[Callable[[], object]]) -> None:
    try:
        while functions:
            functions.pop(0)()
    finally:
        # The program may catch what its signal handler has raised here, and train on.
        for function in functions:
            driver.after_step(function)
