"""Reads losses for the driver, which adds them up and names them: see lib/steps/loss_sum.hpp."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from profrun._core import parameters, values
from profrun._core.device_clock import device_clock
from profrun._core.inspection import unobserved
from profrun._core.warnings import warn_of
from profrun._native import UNKNOWN, driver

#: What the losses of this step have been multiplied by: a tensor, or None.
scale: Any = None
#: The sum of the losses on a device that the agent cannot copy from.
_tensor_sum: Any = None


def set_scale(new_scale: Any) -> None:
    global scale
    scale = new_scale


def unscaled(loss: Any) -> Any:
    """A float or a new tensor, from what values.local_scalar() gave. Call it unobserved."""
    if not isinstance(loss, float):
        # A copy: the program may reduce its own in place, and a graph overwrites its outputs.
        loss = loss.detach().to(sys.modules["torch"].float32, copy=True).reshape(())
    return loss if scale is None else loss / values.local_scalar(scale.reshape(()))


def add(tensors: Iterable[Any]) -> None:
    """Each is a tensor or a float. Call it unobserved."""
    global _tensor_sum
    for tensor in tensors:
        try:
            loss = tensor if type(tensor) is float else values.local_scalar(tensor)
            if loss is None or (not isinstance(loss, float) and _add_copy(loss)):
                continue
            if isinstance(loss := unscaled(loss), float):
                driver.add_loss(loss)
            elif terms := driver.add_tensor_loss():
                _tensor_sum = loss if terms == 1 else _tensor_sum + loss
        except (RuntimeError, TypeError) as error:
            warn_of(error, "the loss could not be read")


def _add_copy(loss: Any) -> bool:
    if (copy := device_clock.copy(loss)) == UNKNOWN:
        return False
    divisor = UNKNOWN if scale is None else device_clock.copy(scale)
    return (scale is None or divisor != UNKNOWN) and driver.add_copied_loss(copy, divisor)


def log_update(optimizer: Any) -> None:
    """Log the learning rate of an optimizer that has stepped, and the loss that it stepped on."""
    global scale
    scale = None
    driver.log_update(optimizer, parameters.learning_rate_of(optimizer))


def log_tensor_loss(name: str, addend: float, has_copies: int) -> int:
    """Where other terms are being copied, give the number of a copy of ours. Otherwise log the loss."""
    if has_copies:
        return unobserved(device_clock.copy, _tensor_sum)
    values.log(name, unobserved(_tensor_sum.add, addend) if addend else _tensor_sum, True)
    return UNKNOWN


def tensors() -> tuple[Any, Any]:
    """The tensors that this module keeps alive."""
    return _tensor_sum, scale
