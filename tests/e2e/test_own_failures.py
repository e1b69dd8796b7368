"""What goes wrong in profrun, or is done to its files, costs the job nothing and loses nothing."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import PROFRUN, TIMEOUT, descendants, read_until, steps_in, wait_until

STEP = {"event": "step"}
AROUND_A_GATE = """
    import gates, os, profrun
    for _ in range(10): profrun.step()
    gates.announce("supervisor", os.getppid()); gates.wait_for("go")
    for step in range(3000): print(step, "x" * 100); profrun.step()
    gates.announce("done")
"""


def test_a_task_that_throws_is_one_warning(space):
    job = space.start("--log-interval 0", code=AROUND_A_GATE)
    space.pid_in("supervisor")
    [scratch] = (space.path / "tmp").iterdir()
    space.plain(
        "sh",
        "-c",
        f"touch {scratch}/x; until mv -T {scratch}/x {scratch}/spills; do rmdir {scratch}/spills; done",
    )
    wait_until(lambda: "profrun failed at keeping its files" in job.err)
    space.touch("go")
    assert (job.wait().fit()["steps"], job.err.count("the job goes on")) == (3010, 1)


@pytest.mark.parametrize("options", ["", "-n 1"])
def test_a_job_outlives_a_crash_of_the_supervisor_with_all_its_steps(space, options):
    code = AROUND_A_GATE + "    exit(5)"
    job = space.start(f"--log-interval 0 {options}", code=code, before=["prlimit", "--core=0"])
    os.kill(space.pid_in("supervisor"), signal.SIGSEGV)
    wait_until(lambda: "supervisor has crashed" in job.err)
    space.touch("go")
    assert (job.wait(5).fit()["steps"], job.summary["complete"]) == (3010, True)
    wait_until(lambda: len(job.out.splitlines()) == 3000)


def test_reports_come_from_a_process_without_threads_and_also_if_that_is_killed(space):
    job = space.start("--log-interval 0", code=AROUND_A_GATE)
    supervisor = space.pid_in("supervisor")
    (reporter,) = (
        pid
        for pid in descendants(supervisor)
        if Path(f"/proc/{pid}/comm").read_text() == "profrun\n"
    )
    assert len(os.listdir(f"/proc/{reporter}/task")) == 1
    os.kill(reporter, signal.SIGKILL)
    space.touch("go")
    assert job.wait().fit()["steps"] == 3010


def test_ranks_print_on_while_they_end_after_both_halves_are_killed(space):
    code = """
        import gates, os, signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: (print("saved\\n" * 3000, end="last words"), sys.exit()))
        gates.announce("supervisor", os.getppid()); time.sleep(100)
    """
    job = space.start("-n 1", code=code)
    supervisor = space.pid_in("supervisor")
    # The supervisor answers once it has set everything up.
    space.run("ctl status")
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in (job.process.pid, supervisor):
            os.kill(pid, number)
    log = job.directory / "logs/rank-0.output.log"
    wait_until(
        lambda: log.exists() and log.read_text() == job.out == "saved\n" * 3000 + "last words"
    )


def test_a_rank_still_gets_its_sigpipe(space):
    command = f"'{PROFRUN}' -n 1 -- yes | head -n 1"
    assert "rank 0 was killed by SIGPIPE" in space.plain("sh", "-c", command).stderr


def test_ctl_gives_up_on_a_stopped_launcher_and_its_request_lapses(space):
    job = space.start("--log-interval 0", code=AROUND_A_GATE)
    supervisor = space.pid_in("supervisor")
    os.kill(supervisor, signal.SIGSTOP)
    assert "does not answer" in space.run("ctl start", status=2).err
    os.kill(supervisor, signal.SIGCONT)
    space.touch("go")
    assert job.wait().windows() == []


def test_a_report_that_nobody_reads_does_not_hold_the_jobs_end(space):
    events = "".join(
        json.dumps({**STEP, "rank": rank, "duration": 1}) + "\n" for rank in range(500)
    )
    (space.path / "events").write_text(events)
    command = 'cat events > "$PROFRUN_PIPE"; touch sent; until [ -e go ]; do sleep 0.01; done'
    job = space.start("--", "sh", "-c", command)
    space.wait_for("sent")
    wait_until(lambda: "500 ranks" in space.run("ctl status").out)
    pager = space.start("report --json", stdout=subprocess.PIPE).process
    read_until(pager.stdout.fileno(), b"{")
    space.touch("go")
    assert (job.wait().summary["complete"], pager.poll()) == (True, None)
    pager.communicate(timeout=TIMEOUT)


def test_more_ranks_than_the_soft_limit_on_files_allows_still_run(space):
    job = space.run(
        "-n", "40", "--", "sh", "-c", "ulimit -Sn", before=["prlimit", "--nofile=100:1000"]
    )
    assert job.out.split() == ["100"] * 40
    job = space.run("-n 40 -- true", before=["prlimit", "--nofile=100"], status=125)
    assert "raise ulimit -Hn" in job.err


@pytest.mark.parametrize(
    ("damage", "status", "words"),
    [
        (lambda data: data[: len(data) // 2], 0, "were not rewritten"),
        (lambda data: b"", 0, "were not rewritten"),
        (bytes.swapcase, 2, "is not a profrun journal"),
    ],
    ids=["cut", "empty", "garbled"],
)
def test_a_damaged_journal_replaces_no_good_report(space, damage, status, words):
    job = space.send("-o out", [{**STEP, "metrics": {"x": step**3}} for step in range(400)])
    reports = {path: path.read_bytes() for path in job.directory.glob("*.*")}
    [journal] = job.directory.glob("events/*.gz")
    journal.write_bytes(damage(journal.read_bytes()))
    assert words in space.run("report out", status=status).err
    assert {path: path.read_bytes() for path in reports} == reports


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"garbage" * 9]
)
def test_a_damaged_journal_blocks_no_other_node(space, damage):
    def node(number):
        events = [{**STEP, "metrics": {"x": step**3}} for step in range(400)]
        return space.send(
            f"-o out -n 1 --nnodes 2 --node-rank {number} --master-addr 127.0.0.1", events
        )

    first = node(0)
    good = first.report(0)
    [journal] = first.directory.glob("events/*.gz")
    journal.write_bytes(damage(journal.read_bytes()))
    job = node(1)
    assert (job.fit(1)["steps"], job.summary["complete"], job.report(0)) == (400, False, good)
    assert "400 steps" in space.run("report out").out


@pytest.mark.parametrize("what", ["tmp/*", "tmp/*/*", "tmp"])
def test_a_cleaner_of_tmpdir_breaks_nothing(space, what):
    script = space.script("""
        import gates, profrun, sys
        for step in range(10):
            if step == 5: gates.announce("ready"); gates.wait_for("go")
            if step == 8: gates.announce("later"); gates.wait_for("asked")
            profrun.step()
    """)
    pipe = """echo '{"event":"step","stage":"test"}' > $PROFRUN_PIPE"""
    command = f"python {script} && python {script} && {pipe}"
    job = space.start("-o", "out", "--start", "6", "--end", "8", "--", "sh", "-c", command)
    space.wait_for("ready")
    space.plain("sh", "-c", f"rm -rf {what} || true")
    assert "step 4" in space.run("ctl status out").out
    space.touch("go")
    space.wait_for("later")
    assert "script.py" in space.run("ctl stacks out").out
    space.touch("asked")
    summary = job.wait().summary
    assert (job.fit()["steps"], job.rank()["stages"]["test"]["steps"]) == (20, 1)
    assert [steps_in(job.trace(0, index)) for index in (0, 1)] == [[6, 7], [6, 7]]
    assert json.loads(space.run("report out --json").out) == summary
    assert list((space.path / "tmp").iterdir()) == []


def test_reports_that_cannot_be_written_in_time_are_named(space):
    job = space.start("-o out --log-interval 0", code=AROUND_A_GATE)
    space.pid_in("supervisor")
    lock = ["flock", "out/events/.lock", "sh", "-c", "touch go; cat"]
    with subprocess.Popen(lock, cwd=space.path, stdin=subprocess.PIPE):
        wait_until(lambda: "are still being written to" in job.err)
    assert job.wait().fit()["steps"] == 3010


def test_odd_metrics_and_unknown_events_cost_no_step_and_fail_no_gate(space):
    events = [{**STEP, "metrics": {"loss": 2, "norm": value}} for value in (1, None, True, [1], {})]
    events += [{"event": "Step", "step": "5"}, {"event": "stpe"}, {"event": "stpe"}]
    job = space.send("--strict", events)
    assert (job.fit()["steps"], job.fit()["metrics"]["norm"]["mean"]) == (6, 1)
    assert (job.summary["unknown_events"], job.err.count("stpe"), job.err.count("norm")) == (
        2,
        1,
        1,
    )


def test_the_ranges_of_many_coroutines_all_count(space):
    code = """
        import asyncio, profrun
        @profrun.range("rollout")
        async def rollout(): await asyncio.sleep(0.02)
        async def main(): await asyncio.gather(*[rollout() for _ in range(500)])
        for _ in range(2): asyncio.run(main()); profrun.step()
    """
    ranges = space.run("", code=code).fit()["ranges"]
    assert (ranges["rollout"]["calls"], ranges["rollout"]["total_ms"] >= 20_000) == (1000, True)
