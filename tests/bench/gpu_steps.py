"""What profrun adds to a step of a job on the simulated device.

The machine's speed swings by far more than that. So a job with profrun and one without take turns at
each step on the same cores, and only CPU time around the hooks counts: see programs/hook_clock.py.
Two processes also differ for their whole life, so the margin comes from several pairs of processes.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from statistics import mean, median, stdev

from measure import BUILD, PROFRUN, PROGRAMS, ROOT, need

RANKS = (0, 1)
STEP_US = 100_000
FIRST_STEPS = 10
# For a 90% interval, by the number of pairs.
STUDENTS_T = {4: 2.353, 6: 2.015}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start_job(folder, arguments, turn, is_profiled):
    python = os.environ.get("PROFRUN_TEST_CUDA_PYTHON") or need(BUILD / "tests/sim/python")
    command = [python, PROGRAMS / "gpu_step.py", *arguments, turn]
    env = {
        **os.environ,
        "PYTHONPATH": str(ROOT / "tests/gpu/jobs"),
        "PYTHONHASHSEED": "0",
        "OMP_NUM_THREADS": "1",
        "SIM_SHM": str(folder / f"{turn}.shm"),
    }
    if is_profiled:
        launcher = [PROFRUN, "-o", "run", "--log-interval", "0", "-n", str(len(RANKS)), "--"]
        with (folder / "profrun.log").open("w") as log:
            return [subprocess.Popen([*launcher, *command], cwd=folder, env=env, stderr=log)]
    env |= {"WORLD_SIZE": str(len(RANKS)), "MASTER_ADDR": "127.0.0.1"}
    env |= {"MASTER_PORT": str(free_port())}
    return [subprocess.Popen(command, cwd=folder, env={**env, "RANK": str(rank)}) for rank in RANKS]


def wait_for_all(processes, folder):
    """A job that has failed would leave the other waiting for its turn."""
    while running := [each for each in processes if each.poll() is None]:
        if any(each.returncode for each in processes):
            for each in running:
                each.terminate()
        try:
            running[0].wait(1)
        except subprocess.TimeoutExpired:
            continue
    if any(each.returncode for each in processes):
        sys.exit(f"a job failed:\n{(folder / 'profrun.log').read_text()}")


def run_pair(kind, steps, index):
    """For each rank, the means over steps without profrun and with it."""
    folder = Path(f"{kind}-{index}").resolve()
    folder.mkdir()
    plain, profiled = ("first", "second") if index % 2 else ("second", "first")
    for turn in (plain, profiled):
        for rank in RANKS:
            os.mkfifo(folder / f"{turn}-{rank}.fifo")
    arguments = [kind, str(FIRST_STEPS + steps)]
    processes = start_job(folder, arguments, plain, False)
    processes += start_job(folder, arguments, profiled, True)
    wait_for_all(processes, folder)
    summary = json.loads((folder / "run/summary.json").read_text())
    assert [each["stages"]["fit"]["steps"] for each in summary["ranks"]] == [
        FIRST_STEPS + steps
    ] * 2

    step_ms = summary["ranks"][0]["stages"]["fit"]["step_time_ms"]["p50"]

    def means(turn, rank):
        rows = json.loads((folder / f"{turn}-{rank}.json").read_text())[FIRST_STEPS:]
        columns = map(mean, zip(*rows, strict=True))
        figures = dict(zip(("cpu_us", "calls", "collectives"), columns, strict=True))
        return {**figures, "median_us": median(row[0] for row in rows), "step_ms": step_ms}

    return [(means(plain, rank), means(profiled, rank)) for rank in RANKS]


def measure(name, kind, rounds, steps):
    pairs = [pair for index in range(rounds) for pair in run_pair(kind, steps, index)]

    def without(figure):
        return mean(plain[figure] for plain, _ in pairs)

    def added(figure):
        differences = [profiled[figure] - plain[figure] for plain, profiled in pairs]
        return mean(differences), STUDENTS_T[len(pairs)] * stdev(differences) / len(pairs) ** 0.5

    cpu_us, cpu_margin = added("cpu_us")
    calls, calls_margin = added("calls")
    print(
        f"{name} on the simulated device, {without('collectives'):.0f} collectives a step: "
        f"a mean of {cpu_us:.0f} ± {cpu_margin:.0f} us of host time is added to a step, "
        f"{100 * cpu_us / STEP_US:.2f}% of 100 ms (target 0.5%); "
        f"{added('median_us')[0]:.0f} us to the median step; "
        f"{calls:.1f} ± {calls_margin:.1f} CUDA calls to its {without('calls'):.0f}; "
        f"profrun saw steps of {without('step_ms'):.0f} ms",
        flush=True,
    )


def ddp():
    measure("DDP", "ddp", rounds=3, steps=128)


def fsdp():
    measure("FSDP2", "fsdp", rounds=2, steps=128)
