"""Bursts of 1 ms of Python between calls that release the GIL. Prints each function's seconds.

A Python without torch hashes instead, which releases the GIL too.
"""

import hashlib
import json
import time

import profrun

try:
    import torch

    torch.set_num_threads(1)
    matrix = torch.rand(400, 400)
    operator, operands = torch.mm, (matrix, matrix)
except ImportError:
    operator, operands = hashlib.sha512, (bytes(2_000_000),)


def model():
    operator(*operands)


def logging():
    until = time.perf_counter() + 0.001
    while time.perf_counter() < until:
        pass


def metrics():
    until = time.perf_counter() + 0.001
    while time.perf_counter() < until:
        pass


seconds = {"model": 0, "logging": 0, "metrics": 0}
while sum(seconds.values()) < 30:
    for function in (model, logging, model, metrics, model, logging):
        began = time.perf_counter()
        function()
        seconds[function.__name__] += time.perf_counter() - began
    profrun.step()
print(json.dumps(seconds))
