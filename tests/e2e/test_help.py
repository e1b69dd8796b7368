"""--help, the man page, the completions and colour."""

import os
import re
import select
import subprocess

import pytest

from harness import PROFRUN, ROOT, TIMEOUT, read_until, wait_until

COMMANDS = ["", "ctl", "report", "compare", "doctor"]
BASH = ROOT / "share/bash-completion/completions/profrun"
ZSH = ROOT / "share/zsh/site-functions/_profrun"


def options_in(text):
    return set(re.findall(r"--[a-z][a-z-]*", text))


def options_of(space, *commands):
    return set().union(*(options_in(space.run(f"{each} --help").out) for each in commands))


def in_bash(space, *words):
    script = f'. {BASH}; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _profrun "$1"; echo "${{COMPREPLY[@]}}"'
    return set(space.plain("bash", "-c", script, "bash", PROFRUN, *words).stdout.split())


def test_the_help_the_man_page_and_the_completions_have_the_same_options(space):
    options = options_of(space, *COMMANDS)
    assert options_in((ROOT / "man/profrun.1").read_text()) == options
    assert options_in(ZSH.read_text()) == options
    assert set().union(*(in_bash(space, *command.split(), "--") for command in COMMANDS)) == options


def test_the_help_has_examples_and_fits_a_terminal(space):
    assert "Examples:\n" in space.run("--help").out
    for command in COMMANDS:
        assert max(map(len, space.run(f"{command} --help").out.splitlines())) <= 100


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["c"], {"ctl", "compare"}),
        (["ctl", "sta"], {"start", "status", "stacks"}),
        (["--backend", "cu"], {"cuda", "cupti"}),
        (["--timers", "=", "m"], {"minmax", "max"}),
        (["compare", "--t"], {"--threshold"}),
        (["--", "python", "--st"], set()),
    ],
)
def test_bash_completes(space, words, expected):
    assert in_bash(space, *words) == expected


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("--capt", "--capture-slow"),  # zsh drops the "=" that it added when the line ends.
        ("--backend to", "--backend torch"),
        ("ctl stac", "ctl stacks"),
    ],
)
def test_zsh_completes(space, typed, completed):
    screen, terminal = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    shell = subprocess.Popen(["setsid", "--ctty", "zsh", "-f", "-i"], cwd=space.path, **streams)
    setup = f"fpath+=({ZSH.parent}); autoload compinit; compinit -u -D; profrun() {{ echo $* > said }}; touch ready\n"
    try:
        os.write(screen, setup.encode())
        space.wait_for("ready")
        # Until the line editor has the terminal, a tab would be taken as it is.
        seen = b""
        while (
            b"\x1b[?2004h" not in seen.rpartition(b"\x1b[?2004l")[2] or b"\x1b[?2004l" not in seen
        ):
            assert select.select([screen], [], [], TIMEOUT)[0]
            seen += os.read(screen, 4096)
        os.write(screen, f"profrun {typed}\t\n".encode())
        said = space.path / "said"
        assert wait_until(lambda: said.exists() and said.read_text()).strip() == completed
    finally:
        shell.kill()
        shell.wait(TIMEOUT)
        os.close(screen)
        os.close(terminal)


@pytest.mark.parametrize(
    ("env", "coloured"),
    [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": 1}, False), ({"TERM": "dumb"}, False)],
)
def test_a_failure_is_coloured_on_a_terminal_unless_that_is_refused(space, env, coloured):
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        space.run(
            "-- false", stderr=stderr, env={"TERM": "xterm", "NO_COLOR": None, **env}, status=1
        )
        text = read_until(shown.fileno(), b"status 1")
    assert (b"\x1b" in text) == coloured
    assert "\x1b" not in space.run("-- false", env={"TERM": "xterm"}, status=1).err
