"""What the stack sampler costs, and how true its shares are."""

import json
import os
from pathlib import Path
from statistics import mean, stdev

from measure import PROFRUN, PROGRAMS, PYTHON, need, profiled, run, show

# The usual rate, which a job has once it has trained for this many seconds.
RATE, SETTLED = 20, 40


def under(*launcher, workers=4, warm_up=5, seconds=15):
    """The launcher's share of a core, that of its sampler, and its MiB."""
    job = [PYTHON, PROGRAMS / "sampled.py", workers, warm_up, seconds]
    out = run(*launcher, "--", *job, statuses=(0, 1))
    return [float(word) for word in out.partition("result")[2].split()[:3]]


def ours(*options, **job):
    return under(PROFRUN, "-o", "run", "--log-interval", 0, *options, **job)


def cpu():
    py_spy = need(Path(PYTHON).with_name("py-spy"))
    peer = under(py_spy, "record", "--nonblocking", "--subprocesses", "-o", "spy", "-r", RATE)[0]
    whole, own, _ = ours("--sample-rate", RATE)
    show(
        f"sampling a rank with four workers at {RATE} Hz",
        f"{own:.2%} of a core; the whole launcher {whole:.2%}",
        f"py-spy {peer:.2%}",
        own / peer,
        "0.5x",
    )
    first, early = (ours(warm_up=0.01, seconds=seconds)[1] for seconds in (2, 8))
    print(
        f"at the default rate: {first:.2%} of a core in the first 2 s of training, {early:.2%} in "
        f"the first 8 s, and {ours(warm_up=SETTLED)[1]:.2%} after {SETTLED} s (target 0.5%)"
    )
    out, _ = profiled("--sample-rate", RATE, "--", PYTHON, PROGRAMS / "sampled_step.py")
    ratios = [float(line) for line in out.split()]
    # A 90% interval.
    margin = 1.65 * stdev(ratios) / len(ratios) ** 0.5
    print(
        f"the CPU time of a sampled step: {mean(ratios):.3f} ± {margin:.3f}x unsampled (target 1x)"
    )


def memory():
    """At 1,000 Hz, 90 seconds have the samples of an hour."""
    few, many = (ours("--sample-rate", 1000, seconds=seconds)[2] for seconds in (4, 85))
    show("90 s at 1,000 Hz", f"{many:.1f} MiB", f"9 s {few:.1f} MiB", many / few, "1.2x")


def shares():
    """At a rate at which chance alone is under a point, so that a bias would show."""
    for python in (PYTHON, *filter(None, os.environ.get("PROFRUN_TEST_PYTHONS", "").split(":"))):
        out, summary = profiled("--sample-rate", 200, "--", python, PROGRAMS / "bursts.py")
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
