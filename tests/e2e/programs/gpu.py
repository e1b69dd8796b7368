"""Drives the simulated device without torch, loading its libraries locally, as torch loads them."""

import ctypes
import os
from pathlib import Path

_build = Path(os.environ.get("PROFRUN_BUILD", Path(__file__).resolve().parents[3] / "build"))
_folder = _build / "tests/sim"
_device = ctypes.CDLL(_folder / "libsim_device.so")
for _name in os.environ.get("LOAD", "libcuda.so.1 libcudart.so.13 libcupti.so.13").split():
    ctypes.CDLL(_folder / _name)

KERNEL, COPY, PEER_COPY, FILL = range(4)
RUNTIME, DRIVER, GRAPH = range(3)
GLOBAL, THREAD_LOCAL, RELAXED = range(3)
_u64 = ctypes.c_uint64

create_context = _device.sim_create_context


def launch(name, nanoseconds=1000, device=0, how=RUNTIME):
    _device.sim_launch(name and name.encode(), device, _u64(nanoseconds), how)


def launch_many(name, count):
    _device.sim_launch_many(name.encode(), _u64(count))


def replay(kind, name, start, end, size=0, device=0, stream=7):
    _device.sim_replay(kind, name.encode(), device, stream, _u64(start), _u64(end), _u64(size))


def begin_capture(blocking=True, mode=GLOBAL):
    """Captures a new stream, to which this thread's launches go until end_capture()."""
    _device.sim_begin_capture(blocking, mode)


def end_capture():
    if error := _device.sim_end_capture():
        raise RuntimeError(f"the capture ended with CUDA error {error}")


def log(line):
    _device.sim_log(line.encode())
