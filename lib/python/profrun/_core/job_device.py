"""The job's CUDA device, and when it may be asked about.

The device is that of the loss or the parameters. The thread's current one may have no context, and
almost any CUDA call would create one there: on a new thread, and in a job that never calls
set_device(), the current device is GPU 0.
"""

from __future__ import annotations

import _thread
import contextlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from profrun import _native
from profrun._core import interrupts

R = TypeVar("R")

#: The index of the job's device, or None until that is known. Until then, nothing of ours calls CUDA.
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


def _torch_with_cuda() -> Any:
    """torch, if the program has used CUDA through it, or else None."""
    torch = sys.modules.get("torch")
    is_used = torch is not None and hasattr(torch, "cuda") and torch.cuda.is_initialized()
    return torch if is_used else None


def holding_tensors() -> Any:
    """The one device on which torch's allocator has memory, or None."""
    if (torch := _torch_with_cuda()) is None:
        return None
    used = [each for each in range(torch.cuda.device_count()) if torch.cuda.memory_reserved(each)]
    return torch.device("cuda", used[0]) if len(used) == 1 else None


def call_on(device_index: int, function: Callable[[], R]) -> R:
    torch = sys.modules["torch"]
    if torch._C._cuda_getDevice() == device_index:
        return function()
    with torch.cuda.device(device_index):
        return function()


def find() -> int | None:
    """The job's CUDA device, or until that is known one with a context. None if none has."""
    if index is not None or (torch := _torch_with_cuda()) is None:
        return index
    candidates = [torch.cuda.current_device(), *range(torch.cuda.device_count())]
    return next((int(each) for each in candidates if torch._C._cuda_hasPrimaryContext(each)), None)


def made_current() -> contextlib.AbstractContextManager[Any]:
    """Leaving it creates no context on the device that was current before."""
    found = find()
    return contextlib.nullcontext() if found is None else sys.modules["torch"].cuda.device(found)


def is_capturing_graph() -> bool:
    """A window can open before the job's device is known, and with no adapter to count captures."""
    if captures or (found := find()) is None:
        return captures > 0
    # Libraries also record graphs without torch.cuda.CUDAGraph.
    try:
        return bool(call_on(found, sys.modules["torch"]._C._cuda_isCurrentStreamCapturing))
    except RuntimeError as error:
        # The program meets a broken context itself. Meanwhile we leave CUDA alone, as in a capture.
        interrupts.pass_on(error)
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
    if captures:
        _native.set_capturing(False)
    index, captures, querying = None, 0, _thread.allocate_lock()
