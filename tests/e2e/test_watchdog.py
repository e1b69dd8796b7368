"""When a job counts as hung, and which rank is blamed for that."""

import os
import re

import pytest

from harness import PROGRAMS, PYTHON, TORCHRUN, wait_until

JOB = PROGRAMS / "faulty_job.py"


def test_the_watchdog_names_the_rank_that_sleeps_and_its_line(space):
    job = space.run("-n", "4", "--hang-timeout", "5", "--", PYTHON, JOB, "sleep", status=124)
    line = JOB.read_text().splitlines().index("        time.sleep(100)") + 1
    assert job.failure == (2, "hang")
    assert (
        f"rank 2 is the odd one out, at {JOB}:{line} in fail: time.sleep(100)" in job.closing_lines
    )
    assert job.err.count("ranks 0,1,3, at step 5 (most recent call last)") == 1
    assert [job.fit(rank)["steps"] for rank in range(4)] == [5] * 4
    assert "odd one out" in (job.directory / "logs/rank-0.stacks.log").read_text()


BLOCKS_IN_C = """
    import ctypes, gates, os, profrun, signal
    signal.signal(signal.SIGUSR1, lambda *_: os._exit(9)); signal.signal(signal.SIGUSR2, lambda *_: os._exit(9))
    profrun.step(); profrun.step()
    if gates.RANK == 1:
        os.mkfifo("fifo"); fifo = os.open("fifo", os.O_RDWR)
        wanted = (ctypes.c_int * 2)(fifo, 1)
        assert ctypes.PyDLL(None).poll(wanted, 1, -1) == 1, "interrupted"
    else:
        open("gate").read()
"""


def test_stacks_are_shown_of_a_rank_that_holds_the_gil_in_c_without_disturbing_it(space):
    os.mkfifo(space.path / "gate")
    job = space.start("-n 3", code=BLOCKS_IN_C)
    space.wait_for("fifo")
    odd = r"rank 1 is the odd one out, at \S+script.py:8 in <module>: assert ctypes"
    wait_until(lambda: re.search(f"(?s)ranks 0,2, at step 2.*{odd}", space.run("ctl stacks").out))
    wait_until(lambda: "if this is a hang, --hang-timeout would end it" in job.err)
    wait_until(lambda: "odd one out" in job.err)
    for name in ("fifo", "gate"):
        fifo = os.open(space.path / name, os.O_WRONLY | os.O_NONBLOCK)
        os.write(fifo, b"x")
        os.close(fifo)
    assert job.wait().err.count("no step for") == 1


def test_a_rank_whose_memory_cannot_be_read_gives_its_stacks_on_a_signal(space):
    refusal = "#include <errno.h>\nlong process_vm_readv(void) { errno = EPERM; return -1; }"
    space.plain("cc", "-shared", "-fPIC", space.script(refusal, "refuse.c"), "-o", "refuse.so")
    code = "import profrun, time\nprofrun.step()\ntime.sleep(100)"
    env = {"LD_PRELOAD": space.path / "refuse.so"}
    job = space.run("--hang-timeout 0.2", code=code, env=env, status=124)
    assert "cause: stuck, on rank 0, at script.py:3: time.sleep(100)" in job.err


def test_the_watchdogs_clock_starts_at_the_first_step(space):
    step = """echo '{"event":"step"}' > $PROFRUN_PIPE"""
    job = space.run(
        "--hang-timeout", "0.2", "--", "sh", "-c", f"sleep 1; {step}; sleep 100", status=124
    )
    assert (job.fit()["steps"], job.failure) == (1, (0, "hang"))


STEPS_ONCE = "import gates, profrun; profrun.step(); gates.wait_for('seen')"


def run_with_a_pause(space, code, rest):
    """The script ends once profrun has shown its step. `rest` follows, and outlasts the timeout."""
    command = f"python {space.script(code)}; {rest}"
    job = space.start("--hang-timeout", "2", "--log-interval", "1", "--", "sh", "-c", command)
    wait_until(lambda: job.lines)
    space.touch("seen")
    return job.wait()


def test_what_a_command_does_after_training_is_no_hang(space):
    job = run_with_a_pause(space, STEPS_ONCE, "sleep 4; echo uploaded")
    assert job.out.splitlines()[-1] == "uploaded"


def test_the_watchdog_rests_between_two_programs_even_if_the_first_failed(space):
    job = run_with_a_pause(space, STEPS_ONCE + "; 1 / 0", "sleep 4; python script.py; true")
    assert job.fit()["steps"] == 2


@pytest.mark.parametrize(
    ("fault", "reason", "words"),
    [
        ("signal.raise_signal(signal.SIGSTOP)", "hang", "odd one out, as it is suspended"),
        (
            "threading.Timer(100, print).start(); raise KeyError('lost')",
            "exception",
            "rank 1 failed at step 1: KeyError: 'lost'",
        ),
    ],
    ids=["suspended", "raised"],
)
def test_a_hang_is_blamed_on_the_rank_that_cannot_go_on(space, fault, reason, words):
    code = f"""
        import gates, profrun, signal, sys, threading, time
        gates.announce(f"ready-{{gates.RANK}}"); gates.wait_for(f"ready-{{1 - gates.RANK}}")
        profrun.step()
        if gates.RANK == 1: {fault}
        time.sleep(100)
    """
    job = space.run("-n 2 --hang-timeout 3 --shutdown-timeout 1", code=code, status=124)
    assert job.failure == (1, reason)
    assert words in job.closing_lines


def test_a_rank_that_is_done_is_not_blamed_for_anothers_hang(space):
    code = """
        import gates, profrun, time
        gates.announce(f"ready-{gates.RANK}"); gates.wait_for(f"ready-{1 - gates.RANK}")
        profrun.step()
        if gates.RANK == 1: time.sleep(100)
    """
    job = space.run("-n 2 --hang-timeout 3", code=code, status=124)
    assert job.failure == (1, "hang")
    assert "rank 0, at step 1: has exited" in job.err


SLOW_RESTART = """
    import gates, os, time
    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    if attempt == 1: time.sleep(6)
    gates.announce(f"up-{{attempt}}-{{gates.RANK}}"); gates.wait_for(f"up-{{attempt}}-{{1 - gates.RANK}}")
    for _ in range(4): {step}
    gates.announce(f"on-{{attempt}}-{{gates.RANK}}"); gates.wait_for(f"on-{{attempt}}-{{1 - gates.RANK}}")
    assert (attempt, gates.RANK) != (0, 1)
    if attempt == 0 or os.environ.get("HANG"): time.sleep(100)
"""


STEPS = {
    "agent": "import profrun; profrun.step()",
    "pipe": """open(os.environ["PROFRUN_PIPE"], "w").write('{"event":"step","rank":%d}\\n' % gates.RANK)""",
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(("hang", "status"), [("", 0), ("1", 124)], ids=["healthy", "hung"])
def test_the_watchdog_rests_while_torchrun_restarts_its_workers(space, step, hang, status):
    script = space.script(SLOW_RESTART.format(step=STEPS[step]))
    command = [*TORCHRUN, "--max-restarts", "1", script]
    job = space.run("--hang-timeout", "4", "--", *command, env={"HANG": hang}, status=status)
    assert [job.fit(rank)["steps"] for rank in (0, 1)] == [8, 8]


def test_a_job_is_ended_if_one_rank_has_died_and_the_other_hangs(space):
    code = """
        import gates, os, profrun, time
        gates.announce(f"ready-{gates.RANK}"); gates.wait_for(f"ready-{1 - gates.RANK}")
        profrun.step()
        os.kill(os.getpid(), 9) if gates.RANK == 1 else time.sleep(100)
    """
    command = f"python {space.script(code)}; true"
    job = space.run("-n", "2", "--hang-timeout", "3", "--", "sh", "-c", command, status=124)
    assert job.summary["failure"]["reason"] == "hang"


GLOO_HANG = """
    import gates, profrun, time, torch, torch.distributed as dist
    dist.init_process_group("gloo")
    rank, x = gates.RANK, torch.zeros(4)
    left, right = dist.new_group([0, 1]), dist.new_group([1, 2])
    def wait(work):
        while not work.is_completed(): time.sleep(0.01)
    for step in range(3):
        dist.all_reduce(x); profrun.step()
        if rank > 0: (dist.send if rank == 2 else dist.recv)(x, 3 - rank)
    {}
    time.sleep(100)
"""


@pytest.mark.parametrize(
    ("fault", "culprit", "evidence"),
    [
        (
            "if rank < 2: wait(dist.all_reduce(x, group=(left, right)[rank], async_op=True))",
            2,
            ["rank 0 waits for rank 1 in gloo:all_reduce", "rank 1 waits for rank 2 in gloo:all"],
        ),
        (
            "if rank < 2: wait(dist.all_reduce(x, async_op=True))",
            2,
            ["ranks 0,1 wait for rank 2 in gloo:all_reduce"],
        ),
        (
            "if rank < 2: dist.recv(x, 2) if rank else wait(dist.all_reduce(x, group=left, async_op=True))",
            2,
            ["rank 0 waits for rank 1 in gloo:all_reduce"],
        ),
        (
            "dist.barrier(left) if rank == 1 else dist.all_reduce(x)",
            1,
            ["ranks 0,2 wait for rank 1 in gloo:all", "rank 1 waits for rank 0 in gloo:barrier"],
        ),
    ],
    ids=["a chain", "uneven sends", "through a recv", "a deadlock"],
)
def test_gloos_flight_recorder_says_who_waits_for_whom(space, fault, culprit, evidence):
    job = space.run("-n 3 --hang-timeout 4", code=GLOO_HANG.format(fault), status=124)
    assert job.failure == (culprit, "hang")
    assert f"rank {culprit} is the odd one out" in job.closing_lines
    details = "\n".join(job.summary["failure"]["details"])
    assert [line for line in evidence if line not in details] == []
