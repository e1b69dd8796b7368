"""Runs jobs under PyTorch's CUDA wheel, on the simulated device or on hardware.

$PROFRUN_TEST_CUDA_PYTHON names the Python that has the wheel. By default it is the simulated
device's, which `./dev test` writes.
"""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import PROGRAMS, QUICK_JOBS, SIM, TIMEOUT, free_port

JOBS = Path(__file__).with_name("jobs")


@dataclass(frozen=True)
class Machine:
    python: str
    is_simulated: bool = True
    devices: int = 8
    sleep_cycles_per_ms: float = 1e6


def find_machine():
    python = os.environ.get("PROFRUN_TEST_CUDA_PYTHON")
    if not python:
        if not SIM.is_dir():
            pytest.skip("the simulated device is built only with the CUDA Toolkit's headers")
        assert (SIM / "python").exists(), "the simulated device is not linked: run ./dev test"
        return Machine(str(SIM / "python"))
    probe = subprocess.run(
        [python, JOBS / "probe.py"], capture_output=True, text=True, timeout=TIMEOUT
    )
    assert probe.returncode == 0, f"{python} cannot use a GPU:\n{probe.stderr}"
    found = json.loads(probe.stdout.splitlines()[-1])
    return Machine(python) if found["is_simulated"] else Machine(python, **found)


class Gpu:
    """A Space whose jobs have a GPU for each rank.

    A job is a script of jobs/ with its arguments, as "train.py item=10", or `code`.
    """

    def __init__(self, space, machine):
        self.space = space
        self.machine = machine
        self._runs = 0
        self._may_share = False

    def allow_sharing(self):
        """For a case that measures no time: ranks take turns on a GPU where there are too few."""
        self._may_share = True

    def need_devices(self, count):
        if count > self.machine.devices:
            pytest.skip(f"this case needs {count} GPUs, and there are {self.machine.devices}")

    def need_simulation(self, why):
        if not self.machine.is_simulated:
            pytest.skip(f"only the simulated device {why}")

    def need_hardware(self, why):
        if self.machine.is_simulated:
            pytest.skip(f"the simulated device {why}")

    def command(self, job="", code=None):
        if code is not None:
            return [self.machine.python, self.space.script(code), *job.split()]
        script, *arguments = job.split()
        return [self.machine.python, JOBS / script, *arguments]

    def environment(self, ranks=1, extra=None):
        """For one run: its ranks meet in a file that no other run may have used."""
        if not self._may_share:
            self.need_devices(ranks)
        self._runs += 1
        return {
            "SHARED_GPUS": self.machine.devices if ranks > self.machine.devices else None,
            "PYTHONPATH": f"{JOBS}:{PROGRAMS}:{QUICK_JOBS}",
            "QUICK_EXIT": None,
            "NCCL_SOCKET_IFNAME": "lo",
            "SLEEP_CYCLES_PER_MS": self.machine.sleep_cycles_per_ms,
            "SIM_SHM": self.space.path / f"tmp/collectives-{self._runs}",
            "SIM_GPUS": max(ranks, 2),
            **(extra or {}),
        }

    def start(self, options="", job="", *, code=None, ranks=1, env=None, **more):
        """Options are a list, or a string to split at spaces. Several ranks are started by -n."""
        words = options.split() if isinstance(options, str) else list(options)
        if ranks > 1:
            words += ["-n", ranks]
        env = self.environment(ranks, env)
        return self.space.start(*words, "--", *self.command(job, code), env=env, **more)

    def run(self, options="", job="", *, status=0, **more):
        return self.start(options, job, **more).wait(status)

    def alone(self):
        """The environment in which a lone process can make a process group."""
        return {"RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}

    def plain(self, job="", *, code=None, env=None):
        """Run one rank without profrun."""
        env = self.environment(extra={**self.alone(), **(env or {})})
        return self.space.plain(*self.command(job, code), env=env)

    def truth(self, rank=0):
        """What the latest job gave to gpu_work.save_truth()."""
        return json.loads((self.space.path / f"truth-{rank}.json").read_text())
