"""What the driver asks of Python, off its usual path: see lib/python/native/driver.cpp."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from typing import Any

from profrun._core import parameters, values
from profrun._core.compiled_values import collect
from profrun._core.losses import log_tensor_loss

__all__ = ["call_each", "collect", "describe_optimizer", "log_rate", "log_tensor_loss"]


def call_each(functions: list[Callable[[], object]]) -> None:
    for function in functions:
        function()


def describe_optimizer(optimizer: Any) -> tuple[bytes, int]:
    """The ids of its parameters, and a hash of their shapes."""
    parameters.watch(optimizer)
    return array("Q", parameters.ids_of(optimizer)).tobytes(), parameters.hash_of_shapes(optimizer)


def log_rate(name: str, rate: object) -> None:
    values.log(name, rate, True)
