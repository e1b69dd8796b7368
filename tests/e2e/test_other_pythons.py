"""Pythons that cannot load the agent run unharmed. `./dev test` installs some."""

import os

import pytest


def python(name):
    path = os.environ.get(f"PROFRUN_TEST_{name}")
    return pytest.param(
        path, id=name, marks=pytest.mark.skipif(not path, reason="it is not installed")
    )


@pytest.mark.parametrize("other", [python("PYTHON_2"), python("PYTHON_3_9")])
def test_an_old_python_is_left_alone(space, other):
    space.script("", "torch.py")
    space.script("import sys; sys.stdout.write('their own, ')", "sitecustomize.py")
    code = "import sys, torch; print((len(sys.meta_path), sys.excepthook is sys.__excepthook__)); 1 / 0"
    command = ["sh", "-c", '"$0" -c "$1" 2>&1; echo $?', other, code]
    env = {"PYTHONPATH": space.path}
    assert space.run("--", *command, env=env).out == space.plain(*command, env=env).stdout


@pytest.mark.parametrize("other", [python("FREE_THREADED"), python("PYTHON_3_9")])
def test_a_python_without_the_agent_gets_one_warning(space, other):
    space.script("", "torch.py")
    script = space.script("""
        import torch, profrun
        with profrun.range("x"): profrun.step(loss=1)
        print("trained"); raise ValueError("mine")
    """)
    job = space.run("-n", "2", "--", "sh", "-c", f"{other} {script}; [ $? = 1 ]")
    assert (job.out, job.err.count("ValueError: mine")) == ("trained\n" * 2, 2)
    assert job.err.count("runs unobserved") == 1
    assert "use another Python" in job.err
