"""Turns what a program logs into numbers, without ever waiting for a device."""

from __future__ import annotations

import sys
from typing import Any

from profrun import _native
from profrun._device_clock import device_clock, term
from profrun._device_reader import device_reader
from profrun._numbers import UNKNOWN
from profrun._warnings import warn_of


def local_scalar(tensor: Any) -> Any:
    """A one-element tensor as a float if it is on the CPU, or else as a tensor. None if unreadable."""
    if type(tensor) is sys.modules["torch"].Tensor:
        if tensor.is_cpu:
            return float(tensor.item()) if tensor.numel() == 1 else None
        if tensor.is_cuda:
            return tensor if tensor.numel() == 1 else None
    if hasattr(tensor, "placements"):
        # Reading any other DTensor would start a collective.
        if not all(placement.is_replicate() for placement in tensor.placements):
            return None
        tensor = tensor._local_tensor
    if tensor.numel() != 1 or hasattr(tensor, "fake_mode"):
        return None
    if tensor.is_cpu:
        return float(tensor.item())
    return tensor.detach() if tensor.device.type in ("cuda", "xpu") else None


def log(name: str, value: Any, automatic: bool) -> None:
    try:
        if isinstance(value, (float, int, str)):
            _native.log(name, value, automatic)
        elif isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
            _log_tensor(name, value, automatic)
        elif value is not None:
            _native.log(name, float(value), automatic)
    except Exception as error:
        warn_of(error, f"the metric {name} is left out")


def _log_tensor(name: str, tensor: Any, automatic: bool) -> None:
    scalar = local_scalar(tensor)
    if scalar is None:
        raise ValueError("a tensor must have one element, on a CPU, CUDA or XPU device")
    if isinstance(scalar, float):
        _native.log(name, scalar, automatic)
    else:
        if not device_clock.runs:
            device_clock.use(scalar.device)
        if (copy := device_clock.copy(scalar)) != UNKNOWN:
            _native.log_copies(name, term(copy, UNKNOWN), 0.0, automatic)
        else:
            device_reader.read(name, scalar, automatic)


class _Holder:
    """Compiled code cannot call us, but it does set attributes once its graph has run."""


_holder = _Holder()
held = vars(_holder)


def hold(metrics: dict[str, Any]) -> None:
    """log() while torch.compile traces it."""
    for name, value in metrics.items():
        # The prefix keeps a metric's name apart from Python's own attributes.
        setattr(_holder, "=" + name, value.detach().clone() if hasattr(value, "detach") else value)


def collect() -> None:
    """Log what compiled code and the device have ready."""
    for name in list(held):
        log(name[1:], held.pop(name), False)
    device_reader.poll()
