"""Has the agent put CUDA events on the training stream: see lib/agent/training_stream.hpp.

The host runs ahead, so its own times say when work was launched. A hook therefore makes such a
stamp before it tells the agent that a step or a phase begins or ends.
"""

from __future__ import annotations

import functools
import struct
import sys
from collections.abc import Callable
from typing import Any

from profrun import _device, _native
from profrun._numbers import (
    BFLOAT16,
    DONE,
    FAILED,
    FLOAT32,
    FLOAT64,
    FOLLOWING,
    IN_CAPTURE,
    ON_OTHER_DEVICE,
    OPTIONAL,
    REQUIRED,
    UNKNOWN,
)
from profrun._warnings import warn_of

_FIRST_WAIT_BUDGET = 4096
#: Packs the number of a copied scalar, and that of its divisor.
term = struct.Struct("qq").pack


class DeviceClock:
    def __init__(self) -> None:
        #: Whether the job's device is known. Until then nothing is stamped.
        self.runs = False
        #: Whether a loss has shown that device to be the job's.
        self.is_settled = False
        #: The handle of the stream of the latest backward pass, update or replay.
        self.stream = 0
        #: How many more waits for other ranks may be timed in this step, and whether one was not.
        self.wait_budget = sys.maxsize
        self.missed_waits = False
        #: Installs the hooks that a job without a GPU is spared.
        self.on_first_use: list[Callable[[], None]] = []
        #: Each is called once, when the step ends.
        self.on_step_end: list[Callable[[], None]] = []
        self._waits_allowed = _FIRST_WAIT_BUDGET
        self._has_failed = False
        self._index = 0
        self._current_stream: Callable[[int], int] = int
        self._types: dict[Any, int] = {}

    def use(self, device: Any, is_of_loss: bool = False) -> None:
        """Time steps on this device, unless a loss has shown another to be the job's."""
        if not self.runs or (device.index != self._index and not self.is_settled):
            if self._has_failed or not _device.has_context(device) or _device.captures:
                return
            self._switch_to(device.index)
        self.is_settled = self.is_settled or is_of_loss

    def use_for_new_model(self, device: Any) -> None:
        self.is_settled = False
        self.use(device)

    def use_device_of_tensors(self) -> None:
        if not self.runs and (device := _device.holding_tensors()) is not None:
            self.use(device)

    def _switch_to(self, index: int) -> None:
        torch = sys.modules["torch"]
        self.poll()
        self._types = {torch.float32: FLOAT32, torch.float64: FLOAT64, torch.bfloat16: BFLOAT16}
        self._current_stream = torch._C._cuda_getCurrentRawStream
        self._index = _device.index = index
        self.stream = self._current_stream(index)
        if _native.use_device(index, self.stream) == FAILED:
            return self._turn_off()
        self.wait_budget = self._waits_allowed
        self.runs = True
        while self.on_first_use:
            self.on_first_use.pop()()
        self.stamp()

    def is_on_training_stream(self) -> bool:
        return self._current_stream(self._index) == self.stream

    def stamp(self, kind: int = REQUIRED) -> int:
        """Only while the clock runs. Gives the outcome."""
        current = self._current_stream(self._index)
        outcome = _native.stamp(current, kind)
        if outcome != DONE:
            outcome = self._after(outcome, functools.partial(_native.stamp, current, kind))
        if outcome == DONE and kind == FOLLOWING:
            self.stream = current
        return outcome

    def stamp_if_running(self) -> None:
        if self.runs:
            self.stamp()

    def try_stamp(self) -> bool:
        """For what no step's time depends on. Gives whether there is a stamp."""
        return self.runs and self.stamp(OPTIONAL) == DONE

    def stamp_training(self) -> bool:
        """Where training runs on the current stream. Gives False if it is only being recorded."""
        return self.stamp(FOLLOWING) != IN_CAPTURE if self.runs else not _device.captures

    def copy(self, scalar: Any) -> int:
        """Give the number of a copy of a tensor's one element, or UNKNOWN if there can be none."""
        # A subclass may keep its data elsewhere.
        kind = (
            self._types.get(scalar.dtype) if type(scalar) is sys.modules["torch"].Tensor else None
        )
        if (
            kind is None
            or not self.runs
            or not scalar.is_cuda
            or scalar.get_device() != self._index
        ):
            return UNKNOWN
        return _native.copy_scalar(self._current_stream(self._index), scalar.data_ptr(), kind)

    def end_step(self) -> None:
        """Just before the agent is told."""
        timed = self._waits_allowed - self.wait_budget
        self.wait_budget = self._waits_allowed = _native.budget_waits(timed, self.missed_waits)
        self.missed_waits = False
        while self.on_step_end:
            self.on_step_end.pop()()

    def end_own_step(self) -> None:
        """For profrun.step(), whose loop may have no optimizer and log no tensor."""
        try:
            self.use_device_of_tensors()
            if self.runs:
                if not self.stamp_training():
                    self.stamp()
                self.end_step()
        except Exception as error:
            warn_of(error, "steps are no longer timed on the GPU")
            _native.give_up_on_device()
            self._turn_off()

    def poll(self) -> None:
        """Have the agent read what the GPU has finished. Any thread may call it."""
        if self.runs:
            current = self._current_stream(self._index)
            self._after(_native.poll_device(current), lambda: _native.poll_device(current))

    def _after(self, outcome: int, call_again: Callable[[], int]) -> int:
        if outcome == ON_OTHER_DEVICE:
            # Unlike cudaSetDevice, torch goes back to a device without creating a context there.
            with sys.modules["torch"].cuda.device(self._index):
                outcome = call_again()
        if outcome == FAILED:
            self._turn_off()
        return outcome

    def _turn_off(self) -> None:
        self.forget()
        self._has_failed = True

    def forget(self) -> None:
        self.runs = self.is_settled = False
        self.wait_budget = sys.maxsize


device_clock = DeviceClock()
