"""Prints the seconds that the hooks' bare measurements add to the step of hooks.py.

They are the loss, one autograd callback, three readings of the scheduler and one write to a pipe,
with no hook, detector or encoding around them. It runs without profrun.
"""

import os
import statistics
import time
from collections import OrderedDict

import torch
from torch.utils.data import DataLoader, TensorDataset

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
torch.set_num_threads(1)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = iter(DataLoader(TensorDataset(torch.zeros(100_000, 4))))
queue_callback = torch.autograd.Variable._execution_engine.queue_callback
scheduler = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
reader, writer = os.pipe()
line = bytes(330)


def on_gradient(gradient):
    queue_callback(time.perf_counter)


def plain_step():
    model(next(batches)[0]).sum().backward()


def measured_step():
    os.pread(scheduler, 80, 0)
    os.write(writer, line)
    loss = model(next(batches)[0]).sum()
    loss.item()
    loss._backward_hooks = OrderedDict({-1: on_gradient})
    loss.grad_fn._register_hook_dict(loss)
    loss.backward()
    os.pread(scheduler, 80, 0)
    os.pread(scheduler, 80, 0)


def turn(step):
    times = []
    for _ in range(10):
        until = time.perf_counter() + 0.002
        while (began := time.perf_counter()) < until:
            pass
        step()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


added = []
for _ in range(300):
    added.append(turn(measured_step) - turn(plain_step))
    os.read(reader, 1 << 16)
print(statistics.median(added))
