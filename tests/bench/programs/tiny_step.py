"""A model so small that the hooks are much of its step, on one core."""

import os
import statistics
import time

import torch
from torch.utils.data import DataLoader, TensorDataset

TURNS, STEPS_IN_TURN = 300, 10

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
torch.set_num_threads(1)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = iter(DataLoader(TensorDataset(torch.zeros(100_000, 4))))


def loss_of_next_batch():
    return model(next(batches)[0]).sum()


def plain_passes():
    loss_of_next_batch().backward()


def turn(forward_and_backward=plain_passes):
    """The median seconds of a few steps."""
    times = []
    for _ in range(STEPS_IN_TURN):
        # Steps this far apart each get the agent's reading of the processor.
        until = time.perf_counter() + 0.002
        while (began := time.perf_counter()) < until:
            pass
        forward_and_backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter() - began)
    return statistics.median(times)
