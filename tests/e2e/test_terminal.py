"""Under a real shell and its job control, a terminal works as it does without profrun."""

import os
import select
import subprocess
import time

import pytest

from harness import PROFRUN, TIMEOUT, wait_until

CTRL_C, CTRL_Z = "\x03", "\x1a"


class Shell:
    def __init__(self, space):
        self.space, self.unread = space, ""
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
        deadline = time.monotonic() + TIMEOUT
        while text not in self.unread:
            assert time.monotonic() < deadline, f"no {text!r} in {self.unread!r}"
            if select.select([self.screen], [], [], 0.1)[0]:
                self.unread += os.read(self.screen, 4096).decode()
        before, _, self.unread = self.unread.partition(text)
        return before

    def run(self, options, code, wrapper="", after="; echo status=$?."):
        self.type(f"profrun {options} -- {wrapper} python {self.space.script(code)} {after}\n")


@pytest.fixture
def shell(space):
    made = Shell(space)
    made.expect("prompt> ")
    yield made
    made.process.kill()
    made.process.wait()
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
def test_ctrl_c_at_a_pdb_prompt_gets_nobody_killed(shell, options):
    code = """
        import gates
        if gates.RANK == 0:
            breakpoint()
            print("resumed"); gates.announce("go")
        gates.wait_for("go")
    """
    shell.run(f"--shutdown-timeout 0.2 {options}", code)
    shell.expect("(Pdb) ")
    shell.type("p 6 * 7\n", then="42")
    shell.expect("(Pdb) ")
    for _ in range(2):
        time.sleep(0.3)
        shell.type(CTRL_C, then="(Pdb) ")
    time.sleep(0.6)
    shell.type("c\n", then="resumed")
    shell.expect("status=0.")


def test_a_job_can_ask_for_a_password_be_suspended_and_give_the_terminal_back(shell):
    code = "import getpass; print('length', len(getpass.getpass())); print('got', input())"
    shell.run("--hang-timeout 1", code, after="")
    shell.expect("Password: ")
    assert "hunter" not in shell.type("hunter2\n", then="length 7")
    shell.type(CTRL_Z, then="Stopped")
    shell.type("fg\n", then="script.py")
    shell.type("more\n", then="got more")
    shell.expect("prompt> ")
    # A script that goes on after profrun has no job control to take the terminal back with.
    shell.type("sh -c 'profrun -- head -n 1; echo ended=$?; read word; echo read=$word'\n")
    shell.type("first\n", then="ended=0")
    shell.type("second\n", then="read=second")


COUNTS = """
    import gates, profrun, signal, sys, time
    presses = []
    signal.signal(signal.SIGINT, lambda *_: (presses.append(1), print("press", len(presses), flush=True)))
    print("ready", flush=True)
    while not gates.os.path.exists("go"): time.sleep(0.01); profrun.step()
    raise ValueError(f"after {len(presses)}")
"""


def test_a_ctrl_c_that_the_job_lives_through_is_forgotten(shell, space):
    shell.run("--shutdown-timeout 0.2 --log-interval 0", COUNTS)
    shell.expect("ready")
    shell.type(CTRL_C, then="press 1")
    time.sleep(0.6)
    space.touch("go")
    shown = shell.expect("status=1.")
    assert "rank 0 failed at step" in shown
    assert "ValueError: after 1" in shown


def test_a_second_ctrl_c_ends_a_job_that_will_not_stop(shell):
    shell.run("--shutdown-timeout 0.2 --log-interval 0", COUNTS)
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
