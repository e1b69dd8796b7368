"""Processes, signals and exit statuses."""

import json
import os
import shutil
import signal

import pytest

from harness import PROFRUN, PYTHON, SHARED, TORCHRUN, is_alive, needs_shared, wait_until

pytestmark = pytest.mark.whole_exit

PRINT_ENVIRONMENT = "import json, os; print(json.dumps(dict(os.environ)))"
WAITS = """
    import gates, os, signal, sys, time
    def leave(number, frame):
        gates.announce(f"got-{gates.RANK}", number)
        sys.exit(3)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1): signal.signal(number, leave)
    gates.announce(f"pid-{gates.RANK}", os.getpid())
    time.sleep(100)
"""


@needs_shared
def test_all_seventeen_fault_scenarios_pass(space):
    # A scenario deletes its folder as soon as the ranks are gone. The reports of a killed launcher
    # are being written just then, so they go elsewhere.
    launcher = ["sh", "-c", f"""exec "$0" -o '{space.path}'/run-$$ -n 2 -- "$@" """, PROFRUN]
    done = space.plain(PYTHON, SHARED / "faults/faults.py", "--", *launcher)
    assert "17 passed, 0 failed" in done.stdout


def test_ranks_get_torchruns_environment(space):
    options = "-n 2 --nnodes 3 --node-rank 1 --master-addr 127.0.0.9 --run-id mine"
    env = {"TORCHELASTIC_USE_AGENT_STORE": "True", "OMP_NUM_THREADS": None}
    job = space.run(options, code=PRINT_ENVIRONMENT, env=env)
    first, second = sorted(map(json.loads, job.out.splitlines()), key=lambda each: each["RANK"])
    expected = {
        "RANK": "3",
        "LOCAL_RANK": "1",
        "WORLD_SIZE": "6",
        "LOCAL_WORLD_SIZE": "2",
        "GROUP_RANK": "1",
        "MASTER_ADDR": "127.0.0.9",
        "MASTER_PORT": "29500",
        "OMP_NUM_THREADS": "1",
        "TORCHELASTIC_RUN_ID": "mine",
        "TORCHELASTIC_USE_AGENT_STORE": None,
    }
    assert {name: second.get(name) for name in expected} == expected
    assert first["PROFRUN_PIPE"] != second["PROFRUN_PIPE"]
    assert json.loads((job.directory / "logs/rank-3.output.log").read_text()) == second


def test_the_masters_port_is_none_that_linux_gives_to_connections(space):
    port = json.loads(space.run("-n 1", code=PRINT_ENVIRONMENT).out)["MASTER_PORT"]
    assert 1024 <= int(port) < 32768


def test_a_lone_command_gets_our_streams_and_nothing_else_of_ours(space):
    before = json.loads(space.plain(PYTHON, "-c", PRINT_ENVIRONMENT).stdout)
    after = json.loads(space.run("", code=PRINT_ENVIRONMENT).out)
    assert {name for name in after if after[name] != before.get(name)} == {
        "PROFRUN_PIPE",
        "PYTHONPATH",
    }
    probe = ["sh", "-c", "ls /proc/$$/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status"]
    assert space.run("--", *probe).out == space.plain(*probe).stdout
    with (space.path / space.script("typed", "input")).open() as typed:
        assert space.run("-- cat", stdin=typed).out == "typed"


def test_arguments_arrive_as_they_were(space):
    words = ["two words", '"quoted"', "", "--", "--log_interval", "a\\b\n", "训练"]
    job = space.run("--", PYTHON, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *words)
    assert json.loads(job.out) == job.summary["command"][3:] == words


@pytest.mark.parametrize(
    ("action", "status", "reason", "words"),
    [
        ("exit 7", 7, "exit", "rank 1 exited with status 7"),
        ("kill -SEGV $$", 139, "signal", "rank 1 was killed by SIGSEGV"),
    ],
)
def test_the_first_failure_stops_the_job_and_is_its_status(space, action, status, reason, words):
    job = space.run(
        "-n", "2", "--", "sh", "-c", f"[ $RANK = 1 ] && {action}; sleep 100", status=status
    )
    assert (job.summary["failure"]["rank"], job.summary["failure"]["reason"]) == (1, reason)
    assert words in job.err
    assert job.summary["exit_code"] == status


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_is_passed_on(space, number):
    job = space.start("", code=WAITS)
    space.wait_for("pid-0")
    job.signal(number)
    job.wait(3)
    assert (space.path / "got-0").read_text() == str(int(number))


def test_a_job_that_ignores_sigterm_is_killed_after_the_grace_period(space):
    job = space.start(
        "--shutdown-timeout", "0.2", "--", "sh", "-c", "trap '' TERM; touch ready; sleep 100"
    )
    space.wait_for("ready")
    job.signal(signal.SIGTERM)
    assert "--shutdown-timeout" in job.wait(137).err


def test_under_nohup_a_hangup_is_ignored(space):
    job = space.start(
        "", code="import gates; gates.announce('ready'); gates.wait_for('go')", before=["nohup"]
    )
    space.wait_for("ready")
    job.signal(signal.SIGHUP)
    space.run("ctl status")
    space.touch("go")
    job.wait()


@pytest.mark.parametrize("victim", ["guardian", "supervisor"])
def test_a_killed_launcher_leaves_no_process_and_loses_no_step(space, victim):
    code = """
        import gates, os, profrun, subprocess, time
        gates.announce("supervisor", os.getppid())
        gates.announce("daemon", subprocess.Popen(["sleep", "100"], start_new_session=True).pid)
        gates.wait_for("go")
        for step in range(30_000): profrun.step(loss=step)
        gates.announce("rank", os.getpid())
        time.sleep(100)
    """
    job = space.start("--log-interval 0", code=code)
    supervisor = space.pid_in("supervisor")
    # So many steps overflow the pipe while nobody reads it.
    os.kill(supervisor, signal.SIGSTOP)
    space.touch("go")
    processes = [supervisor, space.pid_in("rank"), space.pid_in("daemon")]
    if victim == "guardian":
        os.kill(supervisor, signal.SIGCONT)
    os.kill(supervisor if victim == "supervisor" else job.process.pid, signal.SIGKILL)
    job.wait(137 if victim == "supervisor" else -9)
    wait_until(lambda: not any(map(is_alive, processes)))
    for summary in (job.summary, json.loads(space.run("report --json").out)):
        fit = summary["ranks"][0]["stages"]["fit"]
        assert (summary["complete"], fit["steps"], fit["metrics"]["loss"]["last"]) == (
            False,
            30_000,
            29_999,
        )
    assert not list((space.path / "tmp").iterdir())


@pytest.mark.parametrize("deleted", ["before the kill", "after the kill"])
def test_a_killed_launcher_puts_back_only_a_run_that_was_deleted_before(space, deleted):
    code = """
        import gates, os, profrun, signal
        signal.signal(signal.SIGTERM, lambda *_: gates.announce("stopping"))
        profrun.step()
        gates.announce("supervisor", os.getppid())
        gates.wait_for("go")
    """
    job = space.start("-o run", code=code)
    supervisor, run = space.pid_in("supervisor"), space.path / "run"
    if deleted == "before the kill":
        shutil.rmtree(run)
    job.signal(signal.SIGKILL)
    job.wait(-9)
    space.wait_for("stopping")
    if deleted == "after the kill":
        os.kill(supervisor, signal.SIGSTOP)
        shutil.rmtree(run)
        os.kill(supervisor, signal.SIGCONT)
    space.touch("go")
    wait_until(lambda: not is_alive(supervisor))
    assert (run / "summary.json").exists() == run.exists() == (deleted == "before the kill")
    assert not list((space.path / "tmp").iterdir())


def test_any_warning_signal_reaches_the_job_which_runs_on(space):
    names = ["XCPU", "ALRM", "URG", "PWR", "PROF", "VTALRM", "IO", "RTMIN", "RTMAX"]
    script = space.script(f"""
        import gates, profrun, signal
        for name in {names}:
            signal.signal(getattr(signal, "SIG" + name), lambda *_, name=name: gates.announce(name))
        profrun.step(); gates.announce("ready"); gates.wait_for("go")
    """)
    job = space.start("--shutdown-timeout", "0", "--", "sh", "-c", f"python {script}; exit $?")
    space.wait_for("ready")
    for name in names:
        job.signal(getattr(signal, "SIG" + name))
        space.wait_for(name)
    space.touch("go")
    job.wait()


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("10m", 0),
        ("2h", 0),
        ("1h30m", 0),
        ("200ms", 124),
        ("0m0.2s", 124),
        ("3w", 2),
        ("m", 2),
        ("0m", 2),
        ("-1m", 2),
    ],
)
def test_a_timeout_takes_units(space, text, status):
    command = """echo '{"event":"step"}' > $PROFRUN_PIPE; sleep """ + ("100" if status else "0.3")
    space.run(
        f"--hang-timeout={text}",
        "--shutdown-timeout=1min",
        "--",
        "sh",
        "-c",
        command,
        status=status,
    )


@pytest.mark.parametrize("work", ["pass", "import profrun; profrun.step()"])
def test_an_uncaught_keyboard_interrupt_still_ends_python_by_sigint(space, work):
    space.run("--end 5", code=f"{work}\nraise KeyboardInterrupt", status=130)


RANKS_WITH_DAEMONS = """
    import gates, os, signal, subprocess, time
    signal.signal(signal.SIGUSR1, lambda *_: gates.announce(f"warned-{gates.RANK}"))
    daemon = subprocess.Popen(["sleep", "100"], start_new_session=True)
    gates.announce(f"pids-{gates.RANK}", f"{os.getpid()} {os.getppid()} {daemon.pid}")
    time.sleep(100)
"""


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 1), (signal.SIGTERM, 1), (signal.SIGKILL, -9)]
)
def test_over_torchrun_usr1_reaches_the_ranks_and_a_stop_leaves_nothing(space, number, status):
    job = space.start("--", *TORCHRUN, space.script(RANKS_WITH_DAEMONS))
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
    job.wait(status)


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
