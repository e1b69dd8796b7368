"""Under a real shell and its job control, a terminal works as it does without profrun."""

import os
import re
import subprocess
import time

import pytest

from harness import (
    PROFRUN,
    PYTHON,
    TIMEOUT,
    descendants,
    kill_all,
    process_stat,
    read_until,
    wait_until,
)

CTRL_C, CTRL_Z = "\x03", "\x1a"


class Shell:
    def __init__(self, space):
        self.space, self.unread = space, b""
        self.screen, terminal = os.openpty()
        env = space.environment({"PS1": "prompt> ", "TERM": "dumb", "HISTFILE": "/dev/null"})
        env["PATH"] = f"{PROFRUN.parent}:{env['PATH']}"
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        command = ["setsid", "--ctty", "bash", "--norc", "-i", "-b"]
        self.process = subprocess.Popen(command, cwd=space.path, env=env, **streams)
        os.close(terminal)

    def type(self, text, then=None):
        os.write(self.screen, text.encode())
        return self.expect(then) if then else None

    def expect(self, text):
        """Gives what was shown before it."""
        shown = read_until(self.screen, text.encode(), self.unread)
        before, _, self.unread = shown.partition(text.encode())
        return before.decode()

    def run(self, options, code, wrapper="", after="; echo status=$?."):
        self.type(f"profrun {options} -- {wrapper} python {self.space.script(code)} {after}\n")


@pytest.fixture
def shell(space):
    made = Shell(space)
    try:
        made.expect("prompt> ")
        yield made
    finally:
        kill_all({made.process.pid, *descendants(made.process.pid)})
        made.process.wait(TIMEOUT)
        os.close(made.screen)


@pytest.mark.parametrize(("options", "wrapper"), [("", ""), ("-n 1", ""), ("", "timeout 100")])
def test_a_background_job_waits_for_fg_and_reads_nothing_of_the_shells(shell, options, wrapper):
    shell.run(options, "print('got', input())", wrapper, after="&")
    shell.expect("Stopped")
    shell.type("echo shell=$((6 * 7))\n", then="shell=42")
    shell.type("bg\n", then="Stopped")
    shell.type("fg; echo status=$?.\n", then="script.py")
    shell.type("mine\n", then="got mine")
    shell.expect("status=0.")


@pytest.mark.parametrize("options", ["", "-n 2"])
def test_ctrl_c_at_a_pdb_prompt_gets_nobody_killed(shell, space, options):
    code = """
        import gates
        if gates.RANK == 0:
            gates.announce("rank-0", gates.os.getpid())
            breakpoint()
            print("resumed"); gates.announce("go")
        gates.wait_for("go")
    """
    shell.run(f"--shutdown-timeout 0.2 {options}", code)
    shell.expect("(Pdb) ")
    shell.type("p 6 * 7\n", then="42")
    shell.expect("(Pdb) ")
    for _ in range(2):
        # Python misses a Ctrl-C between its prompt and its read.
        wait_until(lambda: process_stat(space.pid_in("rank-0"))[0] == "S")
        shell.type(CTRL_C, then="(Pdb) ")
    # Nothing is to happen, so there is no condition to wait for: outlast --shutdown-timeout.
    time.sleep(0.6)
    shell.type("c\n", then="resumed")
    shell.expect("status=0.")


def test_a_job_can_ask_for_a_password_be_suspended_and_give_the_terminal_back(shell, space):
    code = """
        import gates, getpass
        gates.announce("rank-0", gates.os.getpid())
        print("length", len(getpass.getpass())); print("got", input())
    """
    shell.run("--hang-timeout 1", code, after="")
    shell.expect("Password: ")
    assert "hunter" not in shell.type("hunter2\n", then="length 7")
    shell.type(CTRL_Z, then="Stopped")
    shell.expect("prompt> ")
    # profrun may stop a moment before the job does, whose read would then take what is typed.
    wait_until(lambda: process_stat(space.pid_in("rank-0"))[0] == "T")
    shell.type("fg\n", then="script.py")
    shell.type("more\n", then="got more")
    shell.expect("prompt> ")
    # A script that goes on after profrun has no job control to take the terminal back with.
    shell.type("sh -c 'profrun -- head -n 1; echo ended=$?; read word; echo read=$word'\n")
    shell.type("first\n", then="ended=0")
    shell.type("second\n", then="read=second")


COUNTS_PRESSES = """
    import gates, os, profrun, signal, time
    presses = []
    signal.signal(signal.SIGINT, lambda *_: (presses.append(1), os.write(1, b"press %d\\n" % len(presses))))
    print("ready", flush=True)
    while not presses: time.sleep(0.01); profrun.step()
    for _ in range(60): time.sleep(0.01); profrun.step()  # Outlasts --shutdown-timeout.
    gates.wait_for("go")
    raise ValueError(f"after {len(presses)}")
"""


def test_a_ctrl_c_that_the_job_lives_through_is_forgotten(shell, space):
    shell.run("--shutdown-timeout 0.2 --log-interval 0", COUNTS_PRESSES)
    shell.expect("ready")
    shell.type(CTRL_C, then="press 1")
    space.touch("go")
    shown = shell.expect("status=1.")
    assert "rank 0 failed at step" in shown
    assert "ValueError: after 1" in shown


def test_a_second_ctrl_c_ends_a_job_that_will_not_stop(shell):
    shell.run("--shutdown-timeout 0.2 --log-interval 0", COUNTS_PRESSES)
    shell.expect("ready")
    shell.type(CTRL_C, then="press 1")
    shell.type(CTRL_C, then="interrupted again")
    shell.expect("status=137.")


def test_a_ctrl_c_that_one_rank_obeys_ends_all(shell, space):
    code = """
        import gates, signal, time
        if gates.RANK == 1: signal.signal(signal.SIGINT, signal.SIG_IGN)
        gates.announce(f"ready-{gates.RANK}"); time.sleep(100)
    """
    shell.run("-n 2 --shutdown-timeout 2", code)
    wait_until(lambda: len(list(space.path.glob("ready-*"))) == 2)
    assert "rank 0 was stopped by SIGINT" in shell.type(CTRL_C, then="status=130.")


def test_pdb_works_on_rank_0(space):
    screen, terminal = os.openpty()
    code = "import gates\nif gates.RANK == 0: answer = 6 * 7; breakpoint()\npass"
    with open(screen, "r+b", buffering=0) as user, open(terminal, "r+b", buffering=0) as device:
        job = space.start("-n 2", code=code, stdin=device, stdout=device, stderr=device)
        for awaited, typed in ((b"(Pdb) ", b"p answer\n"), (b"42", b"continue\n")):
            read_until(screen, awaited)
            user.write(typed)
        job.wait()


BARS = {
    "tqdm": """
        from tqdm import tqdm
        for epoch in tqdm(range(2), desc="UPPER"):
            for _ in tqdm(range(20), desc="lower", leave=False, mininterval=0): step()
    """,
    "rich": """
        from rich.progress import Progress
        with Progress(refresh_per_second=50) as bar:
            tasks = [bar.add_task(name, total=40) for name in ("UPPER", "lower")]
            for _ in range(40): step(); bar.advance(tasks[0]); bar.advance(tasks[1])
    """,
}


@pytest.mark.parametrize("options", ["", "-n 1"])
@pytest.mark.parametrize("bar", BARS)
def test_progress_lines_and_a_live_bar_both_stay_whole(space, bar, options):
    prelude = """
        import profrun, time
        def step(): time.sleep(0.02); profrun.step(a_name_long_enough_to_wrap_the_line=1)
        print("filler\\n" * 20)"""
    script = space.script(prelude + BARS[bar])
    tmux = ["tmux", "-S", "socket", "-f", "/dev/null"]
    command = f"{PROFRUN} {options} -- {PYTHON} {script}; touch done; sleep 100"
    space.plain(*tmux, "new-session", "-d", "-x", "80", "-y", "12", command)
    try:
        space.wait_for("done")
        screen = wait_until(
            lambda: (
                "reports are in"
                in (shown := space.plain(*tmux, "capture-pane", "-pJ", "-S", "-").stdout)
                and shown
            )
        )
    finally:
        space.plain(*tmux, "kill-server")
    lines = re.findall(
        r"^Training epoch 0, iteration (\d+) .* a_name_long.*: 1\b", screen, re.MULTILINE
    )
    assert (lines, screen.count("UPPER"), screen.count("filler")) == (
        ["9", "19", "29", "39"],
        1,
        20,
    ), screen
