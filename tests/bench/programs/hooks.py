"""Prints the seconds that profrun adds to a step of a tiny model.

A copy of this script runs without profrun on the same core, and the two take turns. Each turn is
compared with the one just before it, since the machine's speed swings by more than the hooks take.
"""

import os
import statistics
import subprocess
import sys

import torch
from tiny_step import TURNS, turn
from torch.testing._internal.distributed.fake_pg import FakeStore

# A peer that is never waited for: every hook runs, and no network adds its noise.
torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())

if "PROFRUN_PIPE" not in os.environ:
    for _ in sys.stdin:
        print(turn(), flush=True)
else:
    env = {name: value for name, value in os.environ.items() if name != "PROFRUN_PIPE"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, __file__], env=env, **pipes) as plain:
        added = []
        for _ in range(TURNS):
            print(file=plain.stdin, flush=True)
            without = float(plain.stdout.readline())
            added.append(turn() - without)
    print(statistics.median(added))
