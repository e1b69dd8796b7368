"""What the stack sampler costs, and how true its shares are."""

import json
import os
from pathlib import Path

from measure import PROFRUN, PROGRAMS, PYTHON, Skipped, profiled, run, show

DEFAULT_RATE = 50


def under(*launcher, workers, seconds=15):
    """The launcher's share of a core, its MiB, and the CPU time of the job's step."""
    out = run(*launcher, "--", PYTHON, PROGRAMS / "sampled.py", workers, seconds, statuses=(0, 1))
    return [float(word) for word in out.partition("result")[2].split()[:3]]


def ours(rate, **job):
    return under(PROFRUN, "-o", "run", "--log-interval", 0, "--sample-rate", rate, **job)


def cpu():
    if not (py_spy := os.environ.get("PROFRUN_TEST_PY_SPY")):
        raise Skipped("PROFRUN_TEST_PY_SPY names no py-spy")
    record = [py_spy, "record", "--nonblocking", "--subprocesses", "-o", "spy", "-r", DEFAULT_RATE]
    for workers in (0, 4):
        off, _, step_off = ours(0, workers=workers)
        on, _, step_on = ours(DEFAULT_RATE, workers=workers)
        peer = under(*record, workers=workers)[0]
        show(
            f"sampling a rank with {workers} workers",
            f"{on - off:.2%} of a core, beside the launcher's other {off:.2%}",
            f"py-spy {peer:.2%}",
            (on - off) / peer,
            "0.5x, 0.5%",
        )
        show(
            "its step",
            f"{step_on * 1e6:.0f} us",
            f"unsampled {step_off * 1e6:.0f} us",
            step_on / step_off,
            "1x",
        )


def memory():
    """At 1,000 Hz, 90 seconds have the samples of half an hour."""
    few, many = (ours(1000, workers=4, seconds=seconds)[1] for seconds in (4, 85))
    show("90 s at 1,000 Hz", f"{many:.1f} MiB", f"9 s {few:.1f} MiB", many / few, "1.2x")


def shares():
    for python in (PYTHON, *filter(None, os.environ.get("PROFRUN_TEST_PYTHONS", "").split(":"))):
        out, summary = profiled("--", python, PROGRAMS / "bursts.py")
        truth = json.loads(out)
        seen = {
            name: sum(e["share_percent"] for e in summary["hot_spots"] if e["function"] == name)
            for name in truth
        }
        error = max(
            abs(seen[name] / sum(seen.values()) - truth[name] / sum(truth.values()))
            for name in truth
        )
        environment = Path(python).parents[1].name
        print(f"{environment}: the worst share is off by {100 * error:.1f} points (target 3)")
