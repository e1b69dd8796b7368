"""Programs of random parts print the same, and end the same way, with profrun as without."""

import random
import subprocess

import pytest

from harness import PROGRAMS, PYTHON, TIMEOUT


@pytest.mark.parametrize("seed", range(8))
def test_a_generated_program_is_unchanged_by_a_window(space, seed):
    draw = random.Random(seed)
    start = draw.randrange(10)
    window = ["--start", start, *draw.choice([[], ["--end", start + draw.randint(1, 5)]])]
    command = [PYTHON, PROGRAMS / "generated.py", str(seed)]
    plain = subprocess.run(
        command,
        cwd=space.path,
        env=space.environment(),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert "Traceback" not in plain.stderr
    job = space.run(
        *map(str, window), "--log-interval", "0", "--", *command, status=plain.returncode
    )
    assert job.out == plain.stdout
    assert (job.fit()["steps"], "adapter failed" in job.err) == (12, False)
