"""Chooses the GPU on which the agent times steps: see lib/agent/training_stream.hpp.

The host runs ahead, so its own times say only when work was launched. While this clock runs, the
driver therefore records a CUDA event, a stamp, wherever a step or a phase begins or ends.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from profrun import _native
from profrun._core import job_device
from profrun._core.warnings import warn_of
from profrun._native import (
    BFLOAT16,
    BOUNDING,
    FAILED,
    FLOAT32,
    FLOAT64,
    ON_OTHER_DEVICE,
    REQUIRED,
    UNKNOWN,
)


class DeviceClock:
    def __init__(self) -> None:
        #: Whether the job's device is known. Until then nothing is stamped.
        self.runs = False
        #: Whether a loss has shown that device to be the job's.
        self.is_settled = False
        #: Gives the handle of torch's current stream on that device, for the calling thread.
        self.current_stream: Callable[[], int] = int
        self._first_use_calls: list[Callable[[], None]] = []
        self._has_failed = False
        self._index = 0
        self._scalar_types: dict[Any, int] = {}

    def on_first_use(self, function: Callable[[], None]) -> None:
        """For the hooks that a job without a GPU is spared."""
        self._first_use_calls.append(function)

    def use(self, device: Any, is_of_loss: bool = False) -> None:
        """Time steps on this device, unless a loss has shown another to be the job's."""
        if not self.runs or (device.index != self._index and not self.is_settled):
            if self._has_failed or not job_device.has_context(device) or job_device.captures:
                return
            self._switch_to(device.index)
        self.is_settled = self.is_settled or is_of_loss

    def use_for_new_model(self, device: Any) -> None:
        self.is_settled = False
        self.use(device)

    def use_device_of_tensors(self) -> None:
        if not self.runs and (device := job_device.holding_tensors()) is not None:
            self.use(device)

    def _switch_to(self, index: int) -> None:
        torch = sys.modules["torch"]
        self.poll()
        self._scalar_types = {
            torch.float32: FLOAT32,
            torch.float64: FLOAT64,
            torch.bfloat16: BFLOAT16,
        }
        self.current_stream = functools.partial(torch._C._cuda_getCurrentRawStream, index)
        self._index = job_device.index = index
        if _native.use_device(index, self.current_stream()) == FAILED:
            return self._turn_off()
        self.runs = True
        _native.use_device_clock(self)
        while self._first_use_calls:
            self._first_use_calls.pop()()
        _native.stamp(BOUNDING)

    def is_training_stream(self, stream: Any = None) -> bool:
        """None stands for the current stream."""
        handle = self.current_stream() if stream is None else getattr(stream, "cuda_stream", None)
        return handle == _native.training_stream()

    def copy(self, scalar: Any) -> int:
        """Give the number of a copy of a tensor's one element, or UNKNOWN if there can be none."""
        # A subclass may keep its data elsewhere.
        if not self.runs or type(scalar) is not sys.modules["torch"].Tensor:
            return UNKNOWN
        kind = self._scalar_types.get(scalar.dtype)
        if kind is None or not scalar.is_cuda or scalar.get_device() != self._index:
            return UNKNOWN
        return _native.copy_scalar(self.current_stream(), scalar.data_ptr(), kind)

    def stamp_own_step(self, looks_for_device: int) -> None:
        """For profrun.step(), whose loop may have no optimizer and log no tensor."""
        try:
            if looks_for_device:
                self.use_device_of_tensors()
            if self.runs and not _native.stamp_training():
                _native.stamp(REQUIRED)
        except Exception as error:
            warn_of(error, "steps are no longer timed on the GPU")
            _native.give_up_on_device()
            self._turn_off()

    def poll(self) -> None:
        """Have the agent read what the GPU has finished. Any thread may call it."""
        if self.runs:
            poll = functools.partial(_native.poll_device, self.current_stream())
            self._recover(poll(), poll)

    def recover_stamp(self, outcome: int, stream: int, kind: int) -> int:
        """The extension calls this when the agent has refused a stamp."""
        return self._recover(outcome, lambda: _native.stamp_stream(stream, kind))

    def _recover(self, outcome: int, call_again: Callable[[], int]) -> int:
        if outcome == ON_OTHER_DEVICE:
            # Unlike cudaSetDevice, torch goes back to a device without creating a context there.
            with sys.modules["torch"].cuda.device(self._index):
                outcome = call_again()
        if outcome == FAILED:
            self._turn_off()
        return outcome

    def _turn_off(self) -> None:
        self.stop()
        self._has_failed = True

    def stop(self) -> None:
        self.runs = self.is_settled = False
        _native.use_device_clock(None)


device_clock = DeviceClock()
