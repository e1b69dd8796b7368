"""Turns what a program logs into numbers, without ever waiting for a device."""

from __future__ import annotations

import sys
import time
from collections import deque
from typing import Any, NamedTuple

from profrun import _interrupts, _native

_SLOTS = 256


class _Read(NamedTuple):
    event: Any
    slot: int
    ticket: int
    name: str
    automatic: bool


class DeviceReader:
    """Copies scalars to pinned memory, and reads each once its copy is seen to be done."""

    def __init__(self) -> None:
        self.pending: deque[_Read] = deque()
        self._slots: Any = None
        self._free = list(range(_SLOTS))

    def read(self, name: str, tensor: Any, automatic: bool) -> None:
        torch = sys.modules["torch"]
        device = getattr(torch, tensor.device.type)
        self.poll()
        if is_capturing_graph():
            return
        if not self._free:
            warn_once("the device is far behind the host, so some values on it were not read")
            return
        if self._slots is None:
            with torch.inference_mode(False):
                self._slots = torch.empty(_SLOTS, dtype=torch.float64, device="cpu").pin_memory()
        slot = self._free.pop()
        self._slots[slot].copy_(tensor.detach().reshape(()), non_blocking=True)
        event = device.Event()
        event.record(device.current_stream(tensor.device))
        self.pending.append(_Read(event, slot, _native.defer(), name, automatic))

    def poll(self) -> None:
        # Even asking about an older event breaks a graph that is being recorded.
        try:
            while self.pending and not is_capturing_graph() and self.pending[0].event.query():
                read = self.pending.popleft()
                value = self._slots[read.slot].item()
                _native.deliver(read.ticket, read.name, value, read.automatic)
                self._free.append(read.slot)
        except RuntimeError as error:
            warn_of(error, "values on the device could not be read")
            self._give_up()

    def finish(self) -> None:
        """Wait a little for the last values: not for good, since the device may have hung."""
        deadline = time.monotonic() + 2
        while self.pending and time.monotonic() < deadline:
            time.sleep(0.001)
            self.poll()
        self._give_up()

    def _give_up(self) -> None:
        while self.pending:
            _native.deliver(self.pending.popleft().ticket, None, 0.0, False)


device_reader = DeviceReader()
_warned: set[str] = set()


def warn_once(text: str) -> None:
    if text not in _warned and len(_warned) < 100:
        _warned.add(text)
        _native.note(text)


def warn_of(error: Exception, consequence: str) -> None:
    _interrupts.pass_on(error)
    warn_once(f"{consequence}: {type(error).__name__}: {error}")


def is_capturing_graph() -> bool:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return cuda is not None and cuda.is_initialized() and bool(cuda.is_current_stream_capturing())


def local_scalar(tensor: Any) -> Any:
    """A one-element tensor as a float if it is on the CPU, or else detached. None if unreadable."""
    if type(tensor) is sys.modules["torch"].Tensor and tensor.is_cpu:
        return float(tensor.item()) if tensor.numel() == 1 else None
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
        device_reader.read(name, scalar, automatic)


class _Holder:
    """Compiled code cannot call us, but it does set attributes once its graph has run."""


_holder = _Holder()
held = vars(_holder)


def hold(metrics: dict[str, Any]) -> None:
    """log() while torch.compile traces it."""
    for name, value in metrics.items():
        # The prefix keeps a metric's name apart from Python's own attributes.
        setattr(_holder, "=" + name, value.detach() if hasattr(value, "detach") else value)


def collect() -> None:
    """Log what compiled code and the device have ready."""
    for name in list(held):
        log(name[1:], held.pop(name), False)
    device_reader.poll()
