"""How often findings and comparisons are right, on real runs with planted faults."""

import json
import os
from collections import Counter
from pathlib import Path
from statistics import median

from measure import DDP_SPAWN, PROFRUN, PROGRAMS, PYTHON, SHARED, need, profiled, run

TRIALS = 20
FAULTS = {"straggler:1": [1], "data": None, "gc": None, "checkpoint": [0]}
#: The jobs of programs/advice.py, with their ranks and the words of the advice that they follow.
ADVISED = {
    "slow_decoding": (1, "give it workers"),
    "slow_storage": (1, "give it workers"),
    "short_epochs": (1, "persistent_workers=True"),
    "new_iterator": (1, "iterator once"),
    "idle_workers": (1, "num_workers=0"),
    "busy_workers": (1, "make that line cheaper"),
    "too_many_threads": (1, "OMP_NUM_THREADS="),
    "empty_queue": (1, "add producers"),
    "remote_logger": (1, "background thread"),
    "python_metric": (1, "whole tensors"),
    "many_objects": (1, "gc.freeze()"),
    "saving": (1, "Save less often"),
    "slow_saving": (1, "async_save"),
    "retained_graph": (1, "detach()"),
    "evaluation_workers": (1, "persistent_workers=True"),
    "lone_evaluation": (2, "give each a share"),
    "accumulation": (2, "no_sync()"),
    "pipeline": (2, "micro-batches"),
}


def findings():
    def of_a_run(fault):
        return profiled("--", PYTHON, need(DDP_SPAWN), FAULT=fault)[1]["findings"]

    for fault, ranks in FAULTS.items():
        tops = [top for _ in range(10) for top in of_a_run(fault)[:1]]
        right = sum(
            fault.startswith(top["cause"]) and ranks in (None, top["ranks"]) for top in tops
        )
        print(f"FAULT={fault}: the top finding in {right} of 10 (target 9)", flush=True)
    clean = sum(all(each["cause"] == "contention" for each in of_a_run("none")) for _ in range(10))
    print(f"no fault: nothing but contention in {clean} of 10 (target 9)", flush=True)


def exam():
    path = f"{PROFRUN.parent}:{Path(PYTHON).parent}:{os.environ['PATH']}"
    grade = need(SHARED / "exam/grade.py")
    print(run(PYTHON, grade, SHARED / "exam/slow", statuses=(0, 1), PATH=path), end="", flush=True)


def cures():
    """Sets each top finding's cost beside what its job's cure gives back, in three pairs of runs."""

    def time_of(summary, is_of_wall_time):
        if is_of_wall_time:
            return summary["time_s"]["wall"]
        return max(rank["stages"]["fit"]["step_time_ms"]["mean"] for rank in summary["ranks"])

    folder, errors = need(SHARED / "exam/slow"), []
    for name, answer in json.loads((folder / "answers.json").read_text()).items():
        script = folder / f"{name}.py"
        cure = ["--fixed"] if "--fixed" in script.read_text() else []
        if not (cure or "FIXED" in script.read_text()) or "memory-growth" in answer["causes"]:
            continue
        command, costs, gains = [*answer["options"].split(), "--", PYTHON, script], [], []
        for _ in range(3):
            slow, cured = profiled(*command)[1], profiled(*command, *cure, FIXED=1)[1]
            top = next((each for each in slow["findings"] if each["cause"] in answer["causes"]), {})
            is_of_wall_time = "of the wall time" in top.get("message", "")
            costs.append(top.get("cost_percent", 0))
            gains.append(
                100 - 100 * time_of(cured, is_of_wall_time) / time_of(slow, is_of_wall_time)
            )
        errors.append(abs(median(costs) - median(gains)))
        print(f"{name}: cost {median(costs):.0f}%, gain {median(gains):.0f}%", flush=True)
    print(f"cures: median error {median(errors):.1f} points in {len(errors)} jobs (target 8)")


def advice():
    """Runs each job, has it follow the advice, and gives the time that this saves in three pairs."""

    def run_of(job, ranks, advice=""):
        summary = profiled("-n", ranks, "--", PYTHON, PROGRAMS / "advice.py", job, ADVICE=advice)[1]
        return summary, sum(
            summary["time_s"][part] for part in ("steps", "evaluation", "checkpoint")
        )

    helped = 0
    for job, (ranks, words) in ADVISED.items():
        gains = []
        for _ in range(3):
            summary, before = run_of(job, ranks)
            if given := [each["advice"] for each in summary["findings"] if words in each["advice"]]:
                gains.append(100 - 100 * run_of(job, ranks, given[0])[1] / before)
        helped += len(gains) > 1 and median(gains) >= 5
        saved = f", and saved {median(gains):.0f}%" if gains else ""
        print(f"{job}: '{words}' was advised in {len(gains)} of 3{saved}", flush=True)
    print(f"advice: saved 5% or more in {helped} of {len(ADVISED)} jobs (target all)")


def compare():
    """Each trial has three new runs of equal code and three slow ones. Its base is the trial before."""

    def record(trial, faults):
        for index in range(3):
            for fault in faults:
                profiled(
                    "--",
                    PYTHON,
                    need(DDP_SPAWN),
                    into=f"{fault}-{trial}/{index}",
                    FAULT=fault,
                    STEPS=100,
                )

    verdicts = {"none": Counter(), "slowdown:20": Counter()}
    record(-1, ["none"])
    for trial in range(TRIALS):
        record(trial, verdicts)
        for fault, counts in verdicts.items():
            out = run(
                PROFRUN,
                "compare",
                f"none-{trial - 1}",
                f"{fault}-{trial}",
                "--json",
                statuses=(0, 3),
            )
            counts[json.loads(out)["verdict"]] += 1
    for fault, counts in verdicts.items():
        print(f"compare, FAULT={fault}: {dict(counts)} (target: 1 wrong and 4 undecided at most)")
