"""The job's CUDA device, and when it may be asked about.

The device is that of the loss or the parameters. The thread's current one may have no context, and
almost any CUDA call would create one there.
"""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from profrun import _interrupts, _native

R = TypeVar("R")

#: None until it is known. Until then, nothing of ours calls CUDA.
index: int | None = None
#: How many graphs torch is recording, on any thread.
captures = 0
#: Held while Python asks about events. Asking during a capture spoils it, even from another thread.
querying = _thread.allocate_lock()


def has_context(device: Any) -> bool:
    torch = sys.modules["torch"]
    # In a forked child, torch says that CUDA is not initialized.
    if device.type != "cuda" or device.index is None or not torch.cuda.is_initialized():
        return False
    return bool(torch._C._cuda_hasPrimaryContext(device.index))


def holding_tensors() -> Any:
    """The one device on which torch's allocator has memory, or None."""
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "cuda") or not torch.cuda.is_initialized():
        return None
    used = [each for each in range(torch.cuda.device_count()) if torch.cuda.memory_reserved(each)]
    return torch.device("cuda", used[0]) if len(used) == 1 else None


def call_on(device_index: int, function: Callable[[], R]) -> R:
    torch = sys.modules["torch"]
    if torch._C._cuda_getDevice() == device_index:
        return function()
    with torch.cuda.device(device_index):
        return function()


def is_capturing_graph() -> bool:
    if captures or index is None:
        return captures > 0
    # Libraries also record graphs without torch.cuda.CUDAGraph.
    try:
        return bool(call_on(index, sys.modules["torch"]._C._cuda_isCurrentStreamCapturing))
    except RuntimeError as error:
        # The program meets a broken context itself. Meanwhile we leave CUDA alone, as in a capture.
        _interrupts.pass_on(error)
        return True


def begin_capture() -> None:
    global captures
    captures += 1
    _native.set_capturing(True)
    if querying.acquire(timeout=1):
        querying.release()


def end_capture() -> None:
    global captures
    captures = max(captures - 1, 0)
    _native.set_capturing(captures > 0)


def forget() -> None:
    """In a forked child, which cannot use CUDA if its parent has."""
    global index, captures, querying
    index, captures, querying = None, 0, _thread.allocate_lock()
