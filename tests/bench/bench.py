"""Measures profrun beside a peer, in one run, and prints each ratio. Usage: bench.py [NAME...]"""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROFRUN = str(ROOT / "build/bin/profrun")
LARGE_TRACE = ROOT.parent / "shared/traces/large.json.gz"


def cost(*command, repeats=5):
    """The least CPU time in seconds, and the peak memory in MiB."""
    runs = []
    for _ in range(repeats):
        # A child of this process would start out with this process's peak.
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%U %S %M", *map(str, command)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            check=True,
        )
        user, system, kibibytes = map(float, done.stderr.splitlines()[-1].split())
        runs.append((user + system, kibibytes / 1024))
    return min(runs)


def traces():
    if not LARGE_TRACE.exists():
        print("traces: skipped, since ../shared is absent")
        return
    peer, _ = cost("gzip", "-dc", LARGE_TRACE)
    ours, memory = cost(PROFRUN, "report", LARGE_TRACE)
    print(
        f"a 54 MB trace: {ours:.2f} s and {memory:.0f} MiB; gzip -dc {peer:.2f} s; {ours / peer:.1f}x"
    )

    text = gzip.decompress(LARGE_TRACE.read_bytes())
    first = text.index(b"[", text.index(b'"traceEvents"')) + 1
    events = text[first : text.rindex(b"]", 0, text.rindex(b'"traceName"'))]
    at = events.index(b'"ts": ')
    leading = events[at : at + 8]
    with gzip.open("ten.json.gz", "wb", 6) as larger:
        # Each copy comes later than the one before.
        copies = (events.replace(leading, leading[:7] + b"%d" % copy) for copy in range(10))
        larger.write(b'{"traceEvents": [' + b",".join(copies) + b"]}")
    tenfold, memory = cost(PROFRUN, "report", "ten.json.gz", repeats=2)
    print(f"ten times as large: {tenfold:.2f} s and {memory:.0f} MiB; {tenfold / ours:.1f}x")


def start_up():
    code = """
import subprocess, sys, time, os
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
    subprocess.run(
        [PROFRUN, "--", sys.executable, "-c", code], stderr=subprocess.DEVNULL, check=True
    )


BENCHMARKS = {"traces": traces, "start-up": start_up}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name]()
