"""Prints the seconds that the hooks' bare measurements add to the step of hooks.py.

They are the loss, one autograd callback, three readings of the scheduler and one write to a pipe,
with no hook, detector or encoding around them. It runs without profrun.
"""

import os
import statistics
import time
from collections import OrderedDict

import torch
from tiny_step import TURNS, loss_of_next_batch, turn

# As long as the line that the agent writes for such a step, with its phases and its loss.
STEP_LINE = bytes(330)

queue_callback = torch.autograd.Variable._execution_engine.queue_callback
scheduler = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
reader, writer = os.pipe()


def on_gradient(gradient):
    queue_callback(time.perf_counter)


def measured_passes():
    os.pread(scheduler, 80, 0)
    os.write(writer, STEP_LINE)
    loss = loss_of_next_batch()
    loss.item()
    loss._backward_hooks = OrderedDict({-1: on_gradient})
    loss.grad_fn._register_hook_dict(loss)
    loss.backward()
    os.pread(scheduler, 80, 0)
    os.pread(scheduler, 80, 0)


added = []
for _ in range(TURNS):
    added.append(turn(measured_passes) - turn())
    os.read(reader, 1 << 16)
print(statistics.median(added))
