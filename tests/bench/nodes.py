"""What a job of very many launchers costs at its end, and to ask while it runs."""

import contextlib
import fcntl
import json
import os
import random
import resource
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import PROFRUN, run, show

LAUNCHERS, LOCAL_RANKS, SLOW_LAUNCHER = 2048, 8, 77
SEND = 'cat events-$(($0 ? 16 : RANK % 16)) > "$PROFRUN_PIPE"'


def write_events(steps):
    """Sixteen kinds of healthy rank, and a slow one."""
    for kind in range(17):
        with open(f"events-{kind}", "w") as file:
            for step in range(steps):
                work = round(random.uniform(0.09, 0.1) + (0.03 if kind == 16 else 0), 6)
                duration = round(random.uniform(0.131, 0.14), 6)
                times = {"wait": round(duration - work, 6), "timers": {"forward": work}}
                values = {"duration": duration, "metrics": {"loss": 1 / (step + 1)}, **times}
                print(json.dumps({"event": "step", "step": step, **values}), file=file)


def launcher(index, script=SEND):
    place = f"-n {LOCAL_RANKS} --nnodes {LAUNCHERS} --node-rank {index} --master-addr 127.0.0.1"
    options = f"-o run --run-id job --log-interval 0 {place}".split()
    job = ["sh", "-c", script, str(int(index == SLOW_LAUNCHER))]
    return ["env", f"SLURMD_NODENAME=gpu{index:04}", PROFRUN, *options, "--", *job]


def answer_for(journals, steps, board):
    """As their launchers would, each at its own moment of a second."""
    while not (requests := board.read_text().split()):
        time.sleep(0.01)
    folder = board.with_name("answers-" + json.loads(requests[-1])["id"])
    began = time.perf_counter()
    for at, journal in enumerate(journals):
        time.sleep(max(began + at / len(journals) - time.perf_counter(), 0))
        index = int(journal.name.split("-")[0])
        pace = {"steps": steps, "last_step": steps - 1, "step_time": 0.135}
        state = {
            "node": f"gpu{index:04}",
            "ranks": [{"rank": index * LOCAL_RANKS + rank, **pace} for rank in range(LOCAL_RANKS)],
            **{"has_steps": True, "next_step": steps, "peak_rate": 7, "usual_rate": 7},
        }
        (folder / "draft").write_text(json.dumps({"state": state}))
        (folder / "draft").rename(folder / journal.name)


def time_status(steps):
    """Two cores cannot run so many launchers at once, so those that have ended are acted."""
    shared = Path("run/events/.launchers")
    snapshots = list(shared.glob("*.snapshot"))
    journals = [shared.parent / f"{path.stem}.journal.gz" for path in snapshots]
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    with contextlib.ExitStack() as stack:
        for snapshot, journal in zip(snapshots, journals, strict=True):
            fcntl.flock(stack.enter_context(journal.open()), fcntl.LOCK_EX)
            stack.callback(snapshot.rename(shared / "live" / snapshot.name).rename, snapshot)
        actors = threading.Thread(target=answer_for, args=(journals, steps, shared / "live/board"))
        actors.start()
        began = time.perf_counter()
        status = run(PROFRUN, "ctl", "status", "run")
        seconds = time.perf_counter() - began
        actors.join()
    assert f"{LAUNCHERS * LOCAL_RANKS} ranks" in status, status
    assert f"gpu{SLOW_LAUNCHER:04}" in status, status
    return seconds


def time_job(steps):
    """The last launcher's seconds and MiB, and the seconds of ctl status."""
    write_events(steps)
    os.mkfifo("end")
    waiting = launcher(0, SEND + '; [ "$RANK" != 0 ] || cat end')
    timed = ["/usr/bin/time", "-f", "%M", *waiting]
    with subprocess.Popen(timed, stderr=subprocess.PIPE, text=True) as last:
        with open("end", "w"):
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(lambda index: run(*launcher(index)), range(1, LAUNCHERS)))
            os.sync()
            status = time_status(steps)
            began = time.perf_counter()
        memory = int(last.communicate()[1].splitlines()[-1]) / 1024
        seconds = time.perf_counter() - began
    summary = json.loads(Path("run/summary.json").read_text())
    counts = [rank["stages"]["fit"]["steps"] for rank in summary["ranks"]]
    assert counts == [steps] * LAUNCHERS * LOCAL_RANKS
    assert summary["findings"][0]["hosts"] == [f"gpu{SLOW_LAUNCHER:04}"]
    shutil.rmtree("run")
    os.unlink("end")
    return seconds, memory, status


def many_launchers():
    few, many = time_job(200), time_job(2000)
    for at, (work, unit, target) in enumerate(
        [
            ("the last of 2,048 launchers ends", "s", "0.8x to 1.2x, 10 s"),
            ("its memory", "MiB", "0.8x to 1.2x, 1 GiB"),
            ("ctl status", "s", "3 s"),
        ]
    ):
        ours, peer = (f"{each[at]:.2f} {unit}" for each in (many, few))
        show(work, f"{ours} after 2,000 steps", f"{peer} after 200", many[at] / few[at], target)
