"""Drives the doubles of the CUDA libraries, loading them locally, as torch loads the real ones."""

import ctypes
import os

_folder = os.environ["DOUBLES"]
_device = ctypes.CDLL(f"{_folder}/libfake_gpu.so")
for _name in os.environ.get("LOAD", "libcuda.so.1 libcudart.so.13 libcupti.so.13").split():
    ctypes.CDLL(f"{_folder}/{_name}")

KERNEL, COPY, PEER_COPY, FILL = range(4)
RUNTIME, DRIVER, GRAPH = range(3)
_u64 = ctypes.c_uint64

create_context = _device.fake_gpu_create_context
capture_graph = _device.fake_gpu_capture_graph


def launch(name, nanoseconds=1000, device=0, how=RUNTIME):
    _device.fake_gpu_launch(name and name.encode(), device, _u64(nanoseconds), how)


def launch_many(name, count):
    _device.fake_gpu_launch_many(name.encode(), _u64(count))


def replay(kind, name, start, end, size=0, device=0, stream=7):
    _device.fake_gpu_replay(kind, name.encode(), device, stream, _u64(start), _u64(end), _u64(size))


def log(line):
    _device.fake_gpu_log(line.encode())
