"""Keeps CUDA calls that take the thread's current device on the job's own.

On a new thread, and in a job that never calls set_device(), the current device is GPU 0. A call
there would create a context on it.
"""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from profrun import _device


def find() -> int | None:
    """The job's CUDA device, or until that is known one with a context. None if none has."""
    if _device.index is not None:
        return _device.index
    torch = sys.modules.get("torch")
    if torch is None or not hasattr(torch, "cuda") or not torch.cuda.is_initialized():
        return None
    candidates = [torch.cuda.current_device(), *range(torch.cuda.device_count())]
    return next((int(each) for each in candidates if torch._C._cuda_hasPrimaryContext(each)), None)


def made_current() -> contextlib.AbstractContextManager[Any]:
    """Leaving it creates no context on the device that was current before."""
    index = find()
    return contextlib.nullcontext() if index is None else sys.modules["torch"].cuda.device(index)


def is_capturing_graph() -> bool:
    """A window can open before the job's device is known, and with no adapter to count captures."""
    if _device.index is not None or _device.captures:
        return _device.is_capturing_graph()
    index = find()
    return index is not None and bool(
        _device.call_on(index, sys.modules["torch"].cuda.is_current_stream_capturing)
    )
