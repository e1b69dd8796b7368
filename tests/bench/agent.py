"""What the agent costs the training thread."""

import json
import statistics

from measure import BUILD, DDP_SPAWN, PROGRAMS, PYTHON, ROOT, need, profiled, run, show


def api():
    out, summary = profiled("--", PYTHON, PROGRAMS / "api.py")
    ns = json.loads(out)
    assert summary["ranks"][0]["stages"]["fit"]["steps"] == ns["steps"]
    for work, peer, target in (
        ("range", "SimpleProfiler", "0.15x"),
        ("step", "dumps and write", "0.5x"),
    ):
        show(
            f"profrun.{work}",
            f"{ns[work]:.0f} ns",
            f"{peer} {ns[peer]:.0f} ns",
            ns[work] / ns[peer],
            target,
        )
    own, peer = map(float, profiled("--", BUILD / "tests/c_bench", "ranges")[0].split())
    show("a range in C", f"{own:.0f} ns", f"two clock_gettime {peer:.0f} ns", own / peer, "2x")


def hooks():
    _, summary = profiled("--", PYTHON, need(DDP_SPAWN), STEPS=100)
    step = summary["ranks"][0]["stages"]["fit"]["step_time_ms"]["p50"]
    added = float(profiled("--", PYTHON, PROGRAMS / "hooks.py")[0])
    floor = float(run(PYTHON, PROGRAMS / "hooks_floor.py"))
    for work, seconds in (("all hooks", added), ("their bare measurements", floor)):
        show(
            work,
            f"{seconds * 1e6:.1f} us a step",
            f"1% of a step of ddp_spawn.py {step * 10:.0f} us",
            seconds * 1e5 / step,
            "0.25x for all hooks",
        )


def window():
    script, own, peer = PROGRAMS / "window.py", [], []
    for _ in range(3):
        own.append(float(profiled("--", PYTHON, script, "profrun")[0]))
        peer.append(float(run(PYTHON, script, "torch")))
    own, peer = statistics.median(own), statistics.median(peer)
    show(
        "closing a torch window",
        f"{own * 1e3:.0f} ms",
        f"stop, export and table {peer * 1e3:.0f} ms",
        own / peer,
        "0.1x",
    )


def cupti():
    need(BUILD / "tests/sim")
    env = {"PYTHONPATH": ROOT / "tests/e2e/programs"}
    runs = []
    for _ in range(3):
        out, summary = profiled(
            "--backend", "cupti", "--no-gzip", "--", PYTHON, PROGRAMS / "cupti.py", **env
        )
        ns = json.loads(out)
        assert summary["ranks"][0]["windows"][0]["gpu"]["events"] == ns["launches"]
        runs.append((ns["elsewhere"], ns["closing"]))
    elsewhere, closing = min(runs)
    print(f"a CUPTI record, from the simulated device: {elsewhere:.0f} ns (target 200)", end="; ")
    print(f"on the training thread, at the close, {closing:.2f} ns")
