"""Usage: sampled.py WORKERS WARM_UP SECONDS. A job with stacks 30 deep, and workers like it.

It prints the share of a core that its parent took, and that the parent's thread named "sampler" did.
Then comes the parent's memory in MiB.
"""

import os
import signal
import sys
import time
from pathlib import Path

try:
    from profrun import step
except ImportError:
    step = int

PARENT = Path(f"/proc/{os.getppid()}")


def work(depth):
    if depth:
        return work(depth - 1)
    sum(number * number for number in range(20_000))
    return time.sleep(0.1)


def train(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        work(30)
        step()


def parents_seconds():
    threads = [
        ((each / "comm").read_text(), int((each / "schedstat").read_text().split()[0]) / 1e9)
        for each in PARENT.glob("task/*")
    ]
    return sum(t for _, t in threads), sum(t for name, t in threads if name == "sampler\n")


workers = []
for _ in range(int(sys.argv[1])):
    if (pid := os.fork()) == 0:
        while True:
            work(30)
    workers.append(pid)
train(float(sys.argv[2]))
before = parents_seconds()
train(seconds := float(sys.argv[3]))
shares = [(now - then) / seconds for now, then in zip(parents_seconds(), before, strict=True)]
pages = int((PARENT / "statm").read_text().split()[1])
for pid in workers:
    os.kill(pid, signal.SIGKILL)
print("result", *shares, pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
