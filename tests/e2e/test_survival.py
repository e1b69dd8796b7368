"""What is left of a run after a killed rank, a stopped launcher, a full disk or a cut journal."""

import fcntl
import json
import os
import re
import shutil
import signal

from harness import (
    BUILD,
    PROFRUN,
    PYTHON,
    TORCHRUN,
    skip_unless_it_runs,
    steps_in,
)


def test_a_rank_killed_after_1000_steps_has_them_all(space):
    assert (
        space.run("--", BUILD / "tests/c_client", "1000", "kill", status=137).fit()["steps"] == 1000
    )


def test_a_window_that_holds_part_of_a_step_has_been_reached(space):
    code = "import os, profrun\nfor _ in range(5): profrun.step()\nos.kill(os.getpid(), 9)"
    job = space.run("--start 5 --end 9", code=code, status=137)
    assert ("holds part of step 5" in job.err, "never reached" in job.err) == (True, False)


STEPS_AROUND_A_GATE = """
    import gates, profrun, random
    for _ in range(10): profrun.step()
    gates.announce("ready"); gates.wait_for("go")
    for _ in range(30_000): profrun.step(loss=random.random())
    gates.announce("done")
"""


def test_a_stopped_launcher_holds_nothing_up_and_loses_nothing(space):
    code = (
        "\n    import gates, os; gates.announce('supervisor', os.getppid())" + STEPS_AROUND_A_GATE
    )
    job = space.start("-n 1", code=code)
    space.wait_for("ready")
    halves = (job.process.pid, space.pid_in("supervisor"))
    for pid in halves:
        os.kill(pid, signal.SIGSTOP)
    space.touch("go")
    space.wait_for("done")
    for pid in halves:
        os.kill(pid, signal.SIGCONT)
    assert (job.wait().fit()["steps"], job.rank()["dropped_events"]) == (30_010, 0)
    assert [int(line.split()[4]) for line in job.lines] == list(range(9, 30_010, 10))


def test_a_run_directory_that_vanishes_comes_back_whole(space):
    job = space.start("-o out --start 20 --end 22", code=STEPS_AROUND_A_GATE)
    space.wait_for("ready")
    shutil.rmtree(job.directory)
    space.touch("go")
    summary = job.wait().summary
    assert (job.fit()["steps"], job.trace() is not None) == (30_010, True)
    assert json.loads(space.run("report out --json").out) == summary


def test_a_full_disk_does_not_stop_training(space):
    space.touch("go")
    # A limit on file sizes fails writes as a full disk does, for the journal and the spools alike.
    limit = ["prlimit", "--fsize=40000"]
    job = space.run("--log-interval 0", code=STEPS_AROUND_A_GATE, before=limit)
    assert (space.path / "done").exists()
    assert "the journal" in job.err
    assert job.fit()["steps"] > 1000


def test_what_a_full_disk_cannot_take_is_kept_until_there_is_room(space):
    skip_unless_it_runs(["unshare", "-rm", "true"], "this user may not mount a small file system")
    space.touch("go")
    script = """
        mkdir small; mount -t tmpfs -o size=64k none small
        head -c 64k /dev/zero > small/ballast
        "$0" -o small/out -- true 2> refusal || test $? = 2
        truncate -s -16k small/ballast
        "$0" --log-interval 0 --start 5 --end 7 -o small/out -- "$@"
        "$0" report small/out > /dev/null; ls tmp > while-full
        mount -o remount,size=20m small
        "$0" report small/out > /dev/null; cp -r small/out out
    """
    job = [PROFRUN, PYTHON, space.script(STEPS_AROUND_A_GATE)]
    done = space.plain("unshare", "-rm", "sh", "-ec", script, *job)
    assert re.search(
        r"what could not be saved is kept in .* profrun report /.*small/out", done.stderr
    )
    assert "cannot be written: No space left" in (space.path / "refusal").read_text()
    assert (space.path / "while-full").read_text()
    assert list((space.path / "tmp").iterdir()) == []
    report = space.run("report out --json")
    report.directory = space.path / "out"
    assert (report.summary["complete"], report.fit()["steps"]) == (True, 30_010)
    assert steps_in(report.trace()) == [5, 6]


def test_an_output_directory_that_stalls_holds_up_no_rank(space):
    code = """
        import gates, os, profrun
        # Writing a rank's log now blocks. So does writing reports, once the test holds the lock.
        os.makedirs("out/logs"); os.mkfifo("out/logs/rank-0.output.log")
        gates.announce("ready"); gates.wait_for("go")
        for step in range(3000): print("x" * 1000); profrun.step()
        gates.announce("done")
    """
    job = space.start("-n 1 -o out --start 1 --end 2", code=code)
    space.wait_for("ready")
    with open(job.directory / "events/.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        space.touch("go")
        space.wait_for("done")
    assert job.wait().fit()["steps"] == 3000


def test_workers_that_torchrun_restarts_continue_their_report(space):
    code = """
        import os, profrun
        for _ in range(4): profrun.step()
        assert os.environ["TORCHELASTIC_RESTART_COUNT"] == "1" or os.environ["RANK"] == "0"
    """
    job = space.run("--", *TORCHRUN, "--max-restarts", "1", space.script(code))
    assert (job.fit(1)["steps"], job.fit(1)["first_steps"]["steps"]) == (8, 2)
    assert job.summary["failure"] is None


def test_report_gives_what_lies_before_any_cut_in_the_journal(space):
    job = space.send("", [{"event": "step", "metrics": {"x": step**3}} for step in range(400)])
    [journal] = job.directory.glob("events/*.gz")
    whole, counts = journal.read_bytes(), []
    for size in (*range(0, len(whole) - 40, 37), len(whole) - 40):
        journal.write_bytes(whole[:size])
        summary = json.loads(space.run("report --json").out)
        assert not summary["complete"] or counts[-1] == 400
        counts.append(sum(rank["stages"]["fit"]["steps"] for rank in summary["ranks"]))
    assert counts == sorted(counts)
    assert (counts[0], counts[-1]) == (0, 400)
    assert len(set(counts)) > 20


def test_a_damaged_journal_and_a_mix_of_runs_are_named(space):
    runs = [space.send(f"-o {name}", [{"event": "step"}] * 20) for name in ("a", "b")]
    (journal,) = runs[0].directory.glob("events/*.gz")
    shutil.copy(journal, runs[1].directory / "events")
    assert "holds journals of the runs" in space.run("report b", status=2).err
    packed = journal.read_bytes()
    journal.write_bytes(packed[:-8] + bytes([packed[-8] ^ 1]) + packed[-7:])
    assert f"{journal.name} is damaged" in " ".join(space.run("report a").out.split())
    assert not json.loads(space.run("report a --json").out)["complete"]
    assert runs[0].summary["complete"]
