"""torchtitan's debug model, held against the figures that torchtitan writes for TensorBoard."""

import json
import re
from statistics import fmean

import pytest

from harness import spans
from stack import (
    H100_TFLOPS,
    JOBS,
    MAIN_COMMAND,
    assert_captured,
    environment_of,
    fields_of,
    run,
    seconds_saving,
    within,
)

ARGUMENTS = """
    -m torchtitan.train --model.name llama3 --model.flavor debugmodel --model.hf_assets_path tokenizer
    --training.dataset c4_test --training.dataset_path texts --training.seq_len 1024 --training.local_batch_size 4
    --training.steps 30 --lr_scheduler.warmup_steps 5 --metrics.enable_tensorboard
"""
SAVING = "--checkpoint.enable --checkpoint.interval 15"
VALIDATION = """
    --validation.enable --validation.dataset c4_test --validation.dataset_path texts --validation.freq 10
    --validation.steps 2 --validation.seq_len 1024 --validation.local_batch_size 4
"""
READ_BOARD = """
import glob, json
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
board = EventAccumulator(max(glob.glob("outputs/tb/*"))).Reload()
print(json.dumps({tag: {each.step: each.value for each in board.Scalars(tag)} for tag in board.Tags()["scalars"]}))
"""


class Titan:
    def __init__(self, gpu):
        self.gpu = gpu
        self.env = environment_of("torchtitan", slowdown=40)
        self._python(JOBS / "titan_assets.py")

    def _python(self, *arguments):
        return self.gpu.space.plain(self.gpu.machine.python, *arguments, env=self.env).stdout

    def run(self, options, arguments, **env):
        """Give the job, and torchtitan's figures by their tags and its own numbers of steps."""
        job = run(self.gpu, options, f"{ARGUMENTS} {arguments}".split(), {**self.env, **env})
        board = json.loads(self._python("-c", READ_BOARD))
        return job, {
            tag: {int(step): value for step, value in each.items()} for tag, each in board.items()
        }


@pytest.fixture
def titan(gpu):
    return Titan(gpu)


def assert_same_lines(job, board, steps=(10, 20, 30), total=30):
    assert [line.split()[4] for line in job.lines] == [f"{step - 1}/{total - 1}" for step in steps]
    for line, step in zip(job.lines, steps, strict=True):
        ours = fields_of(line)
        assert float(ours["loss"]) == within(0.1, board["loss_metrics/global_avg_loss"][step])
        assert float(ours["lr"]) == within(0.1, board["lr"][step])


def assert_same_pace(job, board):
    """torchtitan's rates are one device's, and its first interval has nine steps."""
    steps = {10: 9, 20: 10, 30: 10}
    seconds = {step: 10 * board["time_metrics/end_to_end(s)"][step] for step in steps}
    fit = job.fit(1)

    def mean_of(tag):
        return fmean([board[tag][step] for step in steps], seconds.values())

    for line, step in zip(job.lines[1:], (20, 30), strict=True):
        assert float(fields_of(line)["train_step_timing in s"]) == within(2, seconds[step] / 10)
    assert fit["step_time_ms"]["mean"] == within(2, 1e3 * sum(seconds.values()) / 29)
    assert fit["tokens_per_second"] == within(2, 2 * mean_of("throughput(tps)"))
    assert fit["tflops_per_second"] == within(2, mean_of("tflops"))
    assert fit["mfu_percent"] == within(2, mean_of("mfu(%)"))
    assert fit["peak_tflops"] == H100_TFLOPS


@pytest.mark.parametrize(
    ("arguments", "slowdown"),
    [
        (SAVING, 40),
        ("--parallelism.tensor_parallel_degree 2 --parallelism.disable_loss_parallel", 15),
        ("--parallelism.pipeline_parallel_degree 2", 8),
        ("--parallelism.context_parallel_degree 2", 40),
    ],
    ids=["fsdp2", "tensor", "pipeline", "context"],
)
def test_the_figures_are_torchtitans(titan, arguments, slowdown):
    job, board = titan.run("", arguments, SIM_SLOWDOWN=slowdown)
    assert board["loss_metrics/global_avg_loss"][30] > 2
    assert_same_lines(job, board)
    assert_same_pace(job, board)
    assert job.summary["warnings"] == []


def test_the_main_command_with_saving_validation_and_a_resume(titan):
    job, board = titan.run(
        MAIN_COMMAND, f"{SAVING} {VALIDATION} --checkpoint.no-last-save-model-only"
    )
    assert_same_lines(job, board)
    assert_captured(job)
    validation = job.rank()["stages"]["validate"]
    assert validation["metrics"]["loss"]["last"] == within(
        0.1, board["validation_metrics/loss"][30]
    )
    # torchtitan times all but the last step's save, on each rank.
    saves = re.findall(r"Finished saving the checkpoint\D+([\d.]+) seconds", job.out)
    ours = next(each for each in spans(job.trace()) if each["name"] == "checkpoint")
    assert ours["dur"] / 1e6 == within(10, fmean(map(float, saves)))
    assert job.fit()["gpu_phases"]["checkpoint"]["calls"] == 1
    assert seconds_saving(job) > job.fit()["gpu_phases"]["checkpoint"]["total_ms"] / 1e3 + 0.05

    job, board = titan.run("--start 32 --end 34 --ranks 0,1", f"{SAVING} --training.steps 40")
    assert (job.fit()["first_step"], job.fit()["steps"]) == (30, 10)
    assert_same_lines(job, board, steps=[40], total=40)
    assert_captured(job, range(32, 34))
    assert job.summary["warnings"] == []
