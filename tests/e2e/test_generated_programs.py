"""Programs of random parts print the same, and end the same way, with profrun as without."""

import random
import re
import subprocess

import pytest

from harness import FRAMEWORKS_PYTHON, PROGRAMS, PYTHON, TIMEOUT, needs_frameworks, wait_until

pytestmark = pytest.mark.whole_exit

TORCH = [(PYTHON, "generated.py", seed) for seed in range(8)]
JAX = [
    pytest.param(FRAMEWORKS_PYTHON, "generated_jax.py", seed, marks=needs_frameworks)
    for seed in (1, 3, 5)
]


def own_lines(errors):
    """Kineto complains if it is first started on another thread than the main one."""
    lines = re.sub(r"pid=\d+", "", errors).splitlines()
    return [
        line for line in lines if not line.startswith(("profrun:", "ERROR: External init callback"))
    ]


def status_of(space, process):
    """As a shell shows it. The program may ask for a SIGTERM first."""
    request = space.path / "wants-sigterm"
    wait_until(lambda: request.exists() or process.poll() is not None)
    if request.exists():
        request.unlink()
        process.terminate()
    status = process.wait(TIMEOUT)
    return status if status >= 0 else 128 - status


@pytest.mark.parametrize(
    ("python", "program", "seed"), TORCH + JAX, ids=lambda each: str(each).rpartition("/")[2]
)
def test_a_generated_program_is_unchanged_by_windows(space, python, program, seed):
    draw = random.Random(seed)
    start = draw.randrange(10)
    window = ["--start", start, *draw.choice([[], ["--end", start + draw.randint(1, 5)]])]
    command = [python, PROGRAMS / program, str(seed)]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        command, cwd=space.path, env=space.environment(), text=True, **pipes
    ) as plain:
        status = status_of(space, plain)
        out, err = plain.communicate()
    job = space.start(*map(str, window), "--log-interval", "0", "--", *command)
    assert (status_of(space, job.process), job.out) == (status, out), job.err
    assert own_lines(job.err) == own_lines(err)
    # A process that a signal kills cannot close its last step.
    assert job.fit()["steps"] in ((11, 12) if status == 143 else (12,))
    assert "adapter failed" not in job.err
