"""Prints the seconds that profrun adds to a step of a tiny model.

A copy of this script runs without profrun on the same core, and the two take turns. Each turn is
compared with the one just before it, since the machine's speed swings by more than the hooks take.
"""

import os
import statistics
import subprocess
import sys
import time

import torch
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils.data import DataLoader, TensorDataset

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
torch.set_num_threads(1)
# A peer that is never waited for: every hook runs, and no network adds its noise.
torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = iter(DataLoader(TensorDataset(torch.zeros(100_000, 4))))


def turn():
    times = []
    for _ in range(10):
        # Steps this far apart each get the agent's reading of the processor.
        until = time.perf_counter() + 0.002
        while (began := time.perf_counter()) < until:
            pass
        model(next(batches)[0]).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


if "PROFRUN_PIPE" not in os.environ:
    for _ in sys.stdin:
        print(turn(), flush=True)
else:
    env = {name: value for name, value in os.environ.items() if name != "PROFRUN_PIPE"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__], env=env, **pipes) as plain:
        added = []
        for _ in range(300):
            print(file=plain.stdin, flush=True)
            without = float(plain.stdout.readline())
            added.append(turn() - without)
    print(statistics.median(added))
