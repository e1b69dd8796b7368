"""What the launcher costs."""

import json
import random
import shutil
import statistics
import time
from pathlib import Path

from measure import BUILD, PROFRUN, PYTHON, Skipped, cost, profiled, show, wall_time


def launch():
    if not shutil.which("mpirun"):
        raise Skipped("there is no mpirun")
    ours = [PROFRUN, "-n", 8, "--", "true"]
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 8, "true"]
    mpirun[1:1] = ["--mca", "oob_tcp_if_include", "lo"]
    times = [(wall_time(*ours), wall_time(*mpirun)) for _ in range(30)]
    own, peer = map(statistics.median, zip(*times, strict=True))
    show(
        "8 no-op ranks",
        f"{own * 1e3:.1f} ms, {cost(*ours)[1]:.1f} MiB",
        f"mpirun {peer * 1e3:.1f} ms, {cost(*mpirun)[1]:.1f} MiB",
        own / peer,
        "0.5x, 12 MiB",
    )


def intake():
    def event(step):
        values = {"loss": random.random(), "lr": 0.0003}
        return {
            "event": "step",
            "step": step,
            "duration": random.uniform(0.01, 0.02),
            "metrics": values,
        }

    lines = [json.dumps(event(step)) + "\n" for step in range(500_000)]
    Path("events").write_text("".join(lines))
    own, peer = [], []
    for _ in range(5):
        own.append(
            wall_time(PROFRUN, "-o", "run", "--", "sh", "-c", 'cat events > "$PROFRUN_PIPE"')
        )
        summary = json.loads(Path("run/summary.json").read_text())
        assert summary["ranks"][0]["stages"]["fit"]["steps"] == len(lines)
        began = time.perf_counter()
        for line in lines:
            json.loads(line)
        peer.append(time.perf_counter() - began)
    rate, peers = len(lines) / min(own), len(lines) / min(peer)
    show(
        "steps taken in, none lost",
        f"{rate:,.0f} a second",
        f"json.loads {peers:,.0f}",
        rate / peers,
        "1x or more",
    )


def long_run():
    memory = {}
    for steps in (1_000_000, 10_000_000):
        job = ["--", BUILD / "tests/c_bench", "steps", steps]
        _, memory[steps] = cost(PROFRUN, "-o", f"steps-{steps}", *job, repeats=1)
    summary = json.loads(Path(f"steps-{steps}/summary.json").read_text())
    assert summary["ranks"][0]["stages"]["fit"]["steps"] == steps
    size = sum(path.stat().st_size for path in Path(f"steps-{steps}/events").iterdir()) / steps
    few, many = memory.values()
    show(
        "10 million steps",
        f"{many:.1f} MiB, {size:.1f} journal bytes a step",
        f"1 million {few:.1f} MiB",
        many / few,
        "1.2x, 64 MiB, 40 bytes",
    )


def start_up():
    code = """
import subprocess, sys, time, os
os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=os.path.abspath("bytecode"))
def least(env):
    times = []
    for _ in range(60):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", "pass"], env=env)
        times.append(time.perf_counter() - began)
    return min(times) * 1000
plain, ours = least({**os.environ, "PYTHONPATH": ""}), least(os.environ)
print(f"a Python that never trains: {ours:.1f} ms; without profrun {plain:.1f} ms; {ours / plain:.2f}x")
"""
    print(profiled("--", PYTHON, "-c", code)[0], end="")
