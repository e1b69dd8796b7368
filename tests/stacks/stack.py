"""Runs a framework that `./dev test --stacks` has installed, on two ranks of the simulated device."""

import os
from pathlib import Path

import pytest

from harness import QUICK_JOBS, spans, steps_in

JOBS = Path(__file__).with_name("jobs")
MAIN_COMMAND = "--start 10 --end 20 --ranks 0,1"
H100_TFLOPS = 989


def folder_of(name):
    folder = os.environ.get(f"PROFRUN_TEST_{name.upper()}")
    if not folder:
        pytest.skip(f"./dev test --stacks installs {name}, where there is micromamba or conda")
    return folder


def environment_of(name, slowdown):
    """`slowdown` keeps the device busier than the host. No framework may use the network."""
    return {
        "PYTHONPATH": f"{folder_of(name)}:{QUICK_JOBS}",
        "SIM_SLOWDOWN": slowdown,
        "TORCHDYNAMO_DISABLE": 1,
        "HF_DATASETS_OFFLINE": 1,
        "HF_HOME": "hugging-face",
        "WANDB_MODE": "disabled",
    }


def run(gpu, options, arguments, env):
    command = ["--strict", "-n", 2, *options.split(), "--", gpu.machine.python, *arguments]
    return gpu.space.run(*command, env=gpu.environment(2, env))


def within(percent, theirs):
    return pytest.approx(theirs, rel=percent / 100)


def fields_of(line):
    """Of "a: 1 | b: 2", with the values as text."""
    pairs = (field.rpartition(":") for field in line.split("|"))
    return {name.strip(): value.strip() for name, _, value in pairs if name}


def assert_captured(job, steps=range(10, 20)):
    for rank in (0, 1):
        assert steps_in(job.trace(rank)) == list(steps)
        assert spans(job.trace(rank), "kernel")


def seconds_saving(job):
    return job.summary["time_s"]["checkpoint"]
