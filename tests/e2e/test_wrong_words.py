"""What is said of a job's processes and its failure is true, and agrees with itself."""

import subprocess

import pytest

from harness import PYTHON, TORCHRUN

PROBE = "python -c 'import an_optional_package' 2> /dev/null"


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ("raise ValueError('the real cause')", 1, "ValueError: the real cause"),
        ("sys.exit(1)", 1, "exited with status 1"),
        ("os.abort()", 134, "killed by SIGABRT"),
    ],
)
@pytest.mark.parametrize("steps_after", [0, 5])
def test_a_subprocess_that_a_rank_has_lived_through_is_not_its_cause_of_death(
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


def test_trainers_side_by_side_are_told_apart(space):
    script = space.script("""
        import gates, profrun, sys
        own = int(sys.argv[1])
        profrun.step(loss=own); gates.announce(f"on-{own}"); gates.wait_for(f"on-{3 - own}")
        for _ in range(99): profrun.step(loss=own)
    """)
    job = space.run(
        "--log-interval", "50", "--", "sh", "-c", f"python {script} 1 & python {script} 2 & wait"
    )
    runs = {(job.fit(rank)["steps"], job.fit(rank)["metrics"]["loss"]["mean"]) for rank in (0, 1)}
    assert (runs, len(job.lines)) == ({(100, 1), (100, 2)}, 2)
    assert "two processes train at once as rank 0" in job.err


def test_two_writers_on_one_pipe_get_a_warning(space):
    job = space.send("", [{"event": "step", "step": step // 2} for step in range(40)])
    assert job.err.count("as if two processes wrote as the same rank") == 1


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


def test_a_window_that_holds_part_of_a_step_has_been_reached(space):
    code = "import os, profrun\nfor _ in range(5): profrun.step()\nos.kill(os.getpid(), 9)"
    job = space.run("--start 5 --end 9", code=code, status=137)
    assert ("holds part of step 5" in job.err, "never reached" in job.err) == (True, False)


def test_ranks_in_pid_namespaces_of_their_own_are_told_apart(space):
    own_namespace = ["unshare", "-rpf", "--mount-proc", "--kill-child"]
    if subprocess.run([*own_namespace, "true"], check=False).returncode != 0:
        pytest.skip("this user may not make a PID namespace")
    script = space.script("""
        import ctypes, gates, profrun, time
        gates.announce(f"on-{gates.RANK}"); [gates.wait_for(f"on-{rank}") for rank in range(3)]
        profrun.step()
        if gates.RANK == 1: ctypes.PyDLL(None).sleep(100)
        time.sleep(100)
    """)
    options = ["-n", "3", "--hang-timeout", "2", "--shutdown-timeout", "0"]
    job = space.run(*options, "--", *own_namespace, "sh", "-c", f"{PYTHON} {script}; :", status=124)
    assert "rank 1 is the odd one out, at " in job.summary["failure"]["message"]
    assert "script.py:5" in job.summary["failure"]["message"]
