"""What the benchmarks share."""

import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PROFRUN_BUILD", ROOT / "build"))
PROFRUN = BUILD / "bin/profrun"
PROGRAMS = Path(__file__).with_name("programs")
SHARED = ROOT.parent / "shared"
DDP_SPAWN = SHARED / "workloads/ddp_spawn.py"
PYTHON = sys.executable


class Skipped(Exception):
    pass


def need(path):
    if not path.exists():
        raise Skipped(f"{path} is absent")
    return path


def run(*command, statuses=(0,), **env):
    """Give its stdout."""
    done = subprocess.run(
        [str(word) for word in command],
        env={
            **os.environ,
            "GLOO_SOCKET_IFNAME": "lo",
            **{name: str(value) for name, value in env.items()},
        },
        capture_output=True,
        text=True,
    )
    if done.returncode not in statuses:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def profiled(*arguments, into="run", **env):
    """Give the job's stdout and the run's summary."""
    out = run(PROFRUN, "-o", into, "--log-interval", 0, *arguments, **env)
    return out, json.loads(Path(into, "summary.json").read_text())


def wall_time(*command):
    began = time.perf_counter()
    run(*command)
    return time.perf_counter() - began


def cost(*command, repeats=5):
    """The least CPU time in seconds, and the peak memory in MiB."""
    runs = []
    for _ in range(repeats):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        # A child of this process would start out with this process's peak.
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M", *map(str, command)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            check=True,
        )
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        runs.append((seconds, int(done.stderr.splitlines()[-1]) / 1024))
    return min(runs)


def show(work, ours, peer, ratio, target):
    print(f"{work}: {ours}; {peer}; {ratio:.2f}x (target {target})", flush=True)
