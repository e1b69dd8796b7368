"""What the driver asks of Python, off its usual path: see lib/python/native/driver.cpp."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from typing import Any

from profrun._core import parameters
from profrun._core.compiled_values import collect
from profrun._core.device_clock import device_clock
from profrun._core.losses import log_tensor_loss
from profrun._core.values import log
from profrun._native import driver

__all__ = ["call_each", "collect", "describe_optimizer", "log", "log_tensor_loss", "stamp_own_step"]

stamp_own_step = device_clock.stamp_own_step


def call_each(functions: list[Callable[[], object]]) -> None:
    try:
        while functions:
            functions.pop(0)()
    finally:
        # The program may catch what its signal handler has raised here, and train on.
        for function in functions:
            driver.after_step(function)


def describe_optimizer(optimizer: Any) -> tuple[bytes, int]:
    """The ids of its parameters, and a hash of their shapes."""
    parameters.watch_optimizer(optimizer)
    return array("Q", parameters.ids_of(optimizer)).tobytes(), parameters.hash_of_shapes(optimizer)
