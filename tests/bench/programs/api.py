"""Prints the nanoseconds of each call: the least of many short rounds, taken in turns."""

import json
import os
import time

from lightning.pytorch.profilers import SimpleProfiler

import profrun

ROUNDS, CALLS = 300, 400


def own_range():
    for _ in range(CALLS):
        with profrun.range("x"):
            pass


def peer_range():
    profiler = SimpleProfiler()
    for _ in range(CALLS):
        with profiler.profile("x"):
            pass


def own_step(loss=2.302585092994046):
    for _ in range(CALLS):
        profrun.step(loss=loss)


def peer_step(loss=2.302585092994046):
    for step in range(CALLS):
        line = json.dumps({"event": "step", "step": step, "metrics": {"loss": loss}})
        os.write(writer, (line + "\n").encode())


reader, writer = os.pipe()
works = {
    "range": own_range,
    "SimpleProfiler": peer_range,
    "step": own_step,
    "dumps and write": peer_step,
}
least = dict.fromkeys(works, float("inf"))
for _ in range(ROUNDS):
    for name, work in works.items():
        began = time.perf_counter_ns()
        work()
        least[name] = min(least[name], (time.perf_counter_ns() - began) / CALLS)
    os.read(reader, 1 << 16)
print(json.dumps({**least, "steps": ROUNDS * CALLS}))
