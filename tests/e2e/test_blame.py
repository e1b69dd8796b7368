"""Which rank is blamed when a job dies, and in what words."""

import os
import re

import pytest

from harness import PROGRAMS, PYTHON, TORCHRUN

pytestmark = pytest.mark.whole_exit

JOB = PROGRAMS / "faulty_job.py"
LAUNCHERS = {
    "-n": ["-n", "2", "--", PYTHON],
    "mp.spawn": ["--", PYTHON],
    "torchrun": ["--", *TORCHRUN],
}
PROBE = "python -c 'import an_optional_package' 2> /dev/null"
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_the_rank_that_raised_is_blamed_with_its_step_and_traceback(space, launcher):
    job = space.run(*LAUNCHERS[launcher], JOB, "raise", status=1)
    assert job.failure == (1, "exception")
    words = job.closing_lines
    assert "profrun: rank 1 failed at step 5: ValueError: a bad batch" in words
    assert re.search(r'faulty_job.py", line \d+, in fail\nprofrun: +raise ValueError', words)
    assert "rank 0 ended as a consequence of rank 1's failure" in words
    assert "ValueError: a bad batch" in job.report(0)


@pytest.mark.parametrize(("launcher", "status"), [("-n", 137), ("mp.spawn", 1), ("torchrun", 1)])
def test_a_killed_rank_is_blamed_and_the_oom_killer_is_not(space, launcher, status):
    job = space.run(
        "--start", "2", "--ranks", "1", *LAUNCHERS[launcher], JOB, "kill", status=status
    )
    assert job.summary["failure"]["rank"] == 1
    assert (job.fit(1)["steps"], job.windows(1)) == (5, [(2, 5, "torch")])
    assert "was lost with its process" in job.err
    if launcher != "-n" and KERNEL < (6, 15):
        pytest.skip(
            "before Linux 6.15, the rank's parent may take its status before profrun sees it"
        )
    assert "rank 1 was killed by SIGKILL at step 5" in job.closing_lines
    assert job.summary["failure"]["kind"] == "unknown"


def test_the_culprit_keeps_the_blame_and_its_status_when_it_exits_last(space):
    code = """
        import atexit, gates, os, sys, time
        if gates.RANK == 0:
            gates.announce("innocent", os.getpid()); gates.wait_for("leaving"); sys.exit(3)
        def linger():
            gates.announce("leaving"); gates.wait_for("innocent")
            while os.path.exists("/proc/" + open("innocent").read()): time.sleep(0.01)
        atexit.register(linger)
        raise KeyError("first")
    """
    assert space.run("-n 2", code=code, status=1).failure == (1, "exception")


def test_an_exception_that_the_job_lives_through_is_no_failure(space):
    code = "import subprocess, sys; subprocess.run([sys.executable, '-c', '1 / 0'])"
    assert space.run("", code=code).summary["failure"] is None


def test_an_exception_that_a_rank_recovers_from_hides_no_later_one(space):
    code = """
        import profrun, torch.distributed as dist
        dist.init_process_group("gloo")
        profrun.step()
        try: raise MemoryError
        except MemoryError: dist.destroy_process_group()
        for _ in range(3): profrun.step()
        raise ValueError("the real one")
    """
    job = space.run("-n 1", code=code, status=1)
    assert job.summary["failure"]["message"] == "rank 0 failed at step 4: ValueError: the real one"


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ("raise ValueError('the real cause')", 1, "ValueError: the real cause"),
        ("sys.exit(1)", 1, "exited with status 1"),
        ("os.abort()", 134, "killed by SIGABRT"),
    ],
)
@pytest.mark.parametrize("steps_after", [0, 5])
def test_a_subprocess_that_a_rank_has_survived_is_not_its_cause_of_death(
    space, ending, status, words, steps_after
):
    code = f"""
        import os, profrun, sys, time
        profrun.step(); os.system({PROBE!r})
        for _ in range({steps_after}): profrun.step()
        if {steps_after == 0 and "exit" in ending}: time.sleep(1.5)
        {ending}
    """
    job = space.run("", code=code, status=status, before=["prlimit", "--core=0"])
    assert words in job.summary["failure"]["message"]


@pytest.mark.parametrize(
    ("rest", "status", "words"),
    [
        ("python -c 'open(\"data.bin\")'; exit $?", 1, "FileNotFoundError"),
        ("exit 3", 3, "exited with status 3"),
        ("sleep 1.5; false", 1, "exited with status 1"),
        ("exit $?", 1, "ModuleNotFoundError"),
    ],
)
@pytest.mark.parametrize("options", [[], ["-n", "1"]])
def test_a_probe_in_a_launch_script_is_blamed_only_if_it_ended_the_job(
    space, options, rest, status, words
):
    job = space.run(*options, "--", "bash", "-c", f"{PROBE}; {rest}", status=status)
    assert words in job.summary["failure"]["message"]


def test_ranks_that_end_before_their_first_step_have_still_appeared(space):
    script = space.script(
        "import gates, time\nassert gates.RANK == 0, 'bad configuration'\ntime.sleep(100)"
    )
    job = space.run("--start", "10", "--ranks", "0,1", "--", *TORCHRUN, script, status=1)
    assert job.summary["failure"]["message"] == "rank 1 failed: AssertionError: bad configuration"
    assert ([each["rank"] for each in job.summary["ranks"]], job.summary["warnings"]) == (
        [0, 1],
        [],
    )
