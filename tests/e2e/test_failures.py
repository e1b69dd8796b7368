"""Who is blamed when a job dies or hangs, and what survives."""

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import BUILD, PROFRUN, PROGRAMS, PYTHON, TORCHRUN, is_alive, steps_in, wait_until

JOB = PROGRAMS / "faulty_job.py"
LAUNCHERS = {
    "-n": ["-n", "2", "--", PYTHON],
    "mp.spawn": ["--", PYTHON],
    "torchrun": ["--", *TORCHRUN],
}


def failure_of(job):
    return job.summary["failure"]["rank"], job.summary["failure"]["reason"]


def last_words(job):
    return job.err.rpartition("profrun: reports are in")[2]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_the_rank_that_raised_is_blamed_with_its_step_and_traceback(space, launcher):
    job = space.run(*LAUNCHERS[launcher], JOB, "raise", status=1)
    assert failure_of(job) == (1, "exception")
    words = last_words(job)
    assert "profrun: rank 1 failed at step 5: ValueError: a bad batch" in words
    assert re.search(r'faulty_job.py", line \d+, in fail\nprofrun: +raise ValueError', words)
    assert "rank 0 ended as a consequence of rank 1's failure" in words
    assert "ValueError: a bad batch" in job.report(0)


@pytest.mark.parametrize(("launcher", "status"), [("-n", 137), ("mp.spawn", 1), ("torchrun", 1)])
def test_a_killed_rank_is_blamed_and_the_oom_killer_suspected(space, launcher, status):
    job = space.run(
        "--start", "2", "--ranks", "1", *LAUNCHERS[launcher], JOB, "kill", status=status
    )
    assert job.summary["failure"]["rank"] == 1
    # Before Linux 6.15, the rank's parent may take its status before profrun sees it.
    known = re.search(r"rank 1 was killed by SIGKILL at step 5; .* OOM killer", last_words(job))
    assert known or (launcher != "-n" and "rank 1 ended abruptly at step 5" in last_words(job))
    assert (job.fit(1)["steps"], job.windows(1)) == (5, [(2, 5, "torch")])
    assert "was lost with its process" in job.err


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
    assert failure_of(space.run("-n 2", code=code, status=1)) == (1, "exception")


def test_an_exception_that_the_job_lives_through_is_no_failure(space):
    code = "import subprocess, sys; subprocess.run([sys.executable, '-c', '1 / 0'])"
    assert space.run("", code=code).summary["failure"] is None


def test_the_watchdog_names_the_rank_that_sleeps_and_its_line(space):
    job = space.run("-n", "4", "--hang-timeout", "5", "--", PYTHON, JOB, "sleep", status=124)
    line = JOB.read_text().splitlines().index("        time.sleep(100)") + 1
    assert failure_of(job) == (2, "hang")
    assert f"rank 2 is the odd one out, at {JOB}:{line} in fail: time.sleep(100)" in last_words(job)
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
    wait_until(lambda: job.directory.exists())
    space.wait_for("fifo")
    odd = r"rank 1 is the odd one out, at \S+script.py:8 in <module>: assert ctypes"
    wait_until(lambda: re.search(f"(?s)ranks 0,2, at step 2.*{odd}", space.run("ctl stacks").out))
    wait_until(lambda: "if this is a hang, --hang-timeout would end it" in job.err)
    wait_until(lambda: "odd one out" in job.err)
    for name in ("fifo", "gate"):
        (space.path / name).write_text("x")
    assert job.wait().err.count("no step for") == 1


def test_the_watchdogs_clock_starts_at_the_first_step(space):
    step = """echo '{"event":"step"}' > $PROFRUN_PIPE"""
    job = space.run(
        "--hang-timeout", "0.2", "--", "sh", "-c", f"sleep 1; {step}; sleep 100", status=124
    )
    assert (job.fit()["steps"], failure_of(job)) == (1, (0, "hang"))


def test_a_rank_killed_after_1000_steps_has_them_all(space):
    assert (
        space.run("--", BUILD / "tests/c_client", "1000", "kill", status=137).fit()["steps"] == 1000
    )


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
    halves = (job.process.pid, int((space.path / "supervisor").read_text()))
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


def test_an_output_directory_that_stalls_holds_up_no_rank(space):
    code = """
        import gates, os, profrun
        # Writing a rank's log, and taking a turn at the reports, now block.
        os.makedirs("out/logs"); os.mkfifo("out/logs/rank-0.output.log")
        gates.announce("ready"); gates.wait_for("go")
        for step in range(3000): print("x" * 1000); profrun.step()
        gates.announce("done")
    """
    job = space.start("-n 1 -o out --start 1 --end 2", code=code)
    space.wait_for("ready")
    with open(job.directory / "events/.lock") as lock:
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


SURVIVORS = """
    import gates, os, signal, subprocess, time
    signal.signal(signal.SIGUSR1, lambda *_: gates.announce(f"warned-{gates.RANK}"))
    daemon = subprocess.Popen(["sleep", "100"], start_new_session=True)
    gates.announce(f"pids-{gates.RANK}", f"{os.getpid()} {os.getppid()} {daemon.pid}")
    time.sleep(100)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_over_torchrun_usr1_reaches_the_ranks_and_a_stop_leaves_nothing(space, number):
    job = space.start("--", *TORCHRUN, space.script(SURVIVORS))
    pids = []
    for rank in (0, 1):
        space.wait_for(f"pids-{rank}")
        pids += (space.path / f"pids-{rank}").read_text().split()
    job.signal(signal.SIGUSR1)
    for rank in (0, 1):
        space.wait_for(f"warned-{rank}")
    assert all(map(is_alive, pids))
    job.signal(number)
    wait_until(lambda: not any(map(is_alive, pids)))
    assert job.process.wait() != 0


def test_pdb_works_on_rank_0(space):
    screen, terminal = os.openpty()
    code = "import gates\nif gates.RANK == 0: answer = 6 * 7; breakpoint()\npass"
    with open(screen, "r+b", buffering=0) as user, open(terminal, "r+b", buffering=0) as device:
        job = space.start("-n 2", code=code, stdin=device, stdout=device, stderr=device)
        for awaited, typed in ((b"(Pdb) ", b"p answer\n"), (b"42", b"continue\n")):
            shown = b""
            while awaited not in shown:
                shown += user.read(4096)
            user.write(typed)
        job.wait()


def test_the_job_is_private_and_its_environment_is_not_recorded(space):
    code = """
        import os, profrun
        profrun.step()
        for path in (os.environ["PROFRUN_PIPE"], os.path.dirname(os.environ["PROFRUN_PIPE"])):
            assert os.stat(path).st_mode & 0o077 == 0
        profrun.step(); 1 / 0
    """
    job = space.run("-n 1 --start 1 --no-gzip", code=code, env={"API_TOKEN": "hunter2"}, status=1)
    assert "ZeroDivisionError" in job.summary["failure"]["message"]
    everything = space.plain("sh", "-c", "find profrun-out -type f | xargs zcat -f").stdout
    assert "profrun journal 1" in everything
    assert "hunter2" not in everything


def test_report_gives_what_lies_before_any_cut_in_the_journal(space):
    job = space.send("", [{"event": "step", "metrics": {"x": step**3}} for step in range(400)])
    [journal] = job.directory.glob("events/*.gz")
    whole, counts = journal.read_bytes(), []
    for size in range(0, len(whole) - 40, 37):
        journal.write_bytes(whole[:size])
        summary = json.loads(space.run("report --json").out)
        assert not summary["complete"] or counts[-1] == 400
        counts.append(sum(rank["stages"]["fit"]["steps"] for rank in summary["ranks"]))
    assert counts == sorted(counts)
    assert (counts[0], counts[-1]) == (0, 400)
    assert len(set(counts)) > 20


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


def test_what_a_command_does_after_training_is_no_hang(space):
    script = space.script("import profrun, time; profrun.step(); time.sleep(0.5)")
    job = space.run(
        "--hang-timeout", "2", "--", "sh", "-c", f"python {script}; sleep 4; echo uploaded"
    )
    assert job.out.splitlines()[-1] == "uploaded"


@pytest.mark.parametrize(
    ("trap", "receiver"), [("", "rank"), ("trap 'touch shell' USR1;", "shell")]
)
def test_usr1_passes_a_shell_unless_the_shell_traps_it(space, trap, receiver):
    code = """
        import gates, profrun, signal
        signal.signal(signal.SIGUSR1, lambda *_: gates.announce("rank"))
        profrun.step(); gates.announce("ready"); gates.wait_for("go")
    """
    job = space.start(
        "-n", "1", "--", "bash", "-c", f"{trap} python {space.script(code)} & wait; wait"
    )
    space.wait_for("ready")
    job.signal(signal.SIGUSR1)
    space.wait_for(receiver)
    space.touch("go")
    job.wait()
    assert [name for name in ("rank", "shell") if (space.path / name).exists()] == [receiver]


def test_what_a_full_disk_cannot_take_is_kept_until_there_is_room(space):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("this user may not mount a small file system")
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
    assert failure_of(job) == (1, reason)
    assert words in last_words(job)


def test_a_rank_that_is_done_is_not_blamed_for_anothers_hang(space):
    code = """
        import gates, profrun, time
        gates.announce(f"ready-{gates.RANK}"); gates.wait_for(f"ready-{1 - gates.RANK}")
        profrun.step()
        if gates.RANK == 1: time.sleep(100)
    """
    job = space.run("-n 2 --hang-timeout 3", code=code, status=124)
    assert failure_of(job) == (1, "hang")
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


def test_the_watchdog_rests_between_two_programs_even_if_the_first_failed(space):
    script = space.script("import profrun, time; profrun.step(); time.sleep(0.2); 1 / 0")
    command = f"python {script}; sleep 4; python {script}; true"
    assert space.run("--hang-timeout", "2", "--", "sh", "-c", command).fit()["steps"] == 2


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
    assert failure_of(job) == (culprit, "hang")
    assert f"rank {culprit} is the odd one out" in last_words(job)
    details = "\n".join(job.summary["failure"]["details"])
    assert [line for line in evidence if line not in details] == []
