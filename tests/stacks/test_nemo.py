"""NeMo 2's GPT, held against its own ProgressPrinter, with its NsysCallback beside our window."""

import re
from statistics import fmean

from stack import (
    JOBS,
    MAIN_COMMAND,
    assert_captured,
    environment_of,
    fields_of,
    run,
    seconds_saving,
    within,
)

TOKENS = 4 * 2048
TIME = "train_step_timing in s"


def train(gpu, options, arguments, slowdown):
    """Give the job, and the fields of NeMo's lines and of ours, which must agree."""
    env = {**environment_of("nemo", slowdown), "CUDA_DEVICE_MAX_CONNECTIONS": 1}
    job = run(gpu, options, [JOBS / "nemo_gpt.py", *arguments.split()], env)
    own_output = (job.directory / "logs/rank-0.output.log").read_text()
    theirs = [line for line in job.lines if line in own_output]
    ours = [line for line in job.lines if line not in own_output]
    assert [line.split(" | ")[0] for line in ours] == [line.split(" | ")[0] for line in theirs]
    theirs, ours = [*map(fields_of, theirs)], [*map(fields_of, ours)]
    for their_line, our_line in zip(theirs, ours, strict=True):
        assert "loss" not in our_line
        assert float(their_line["reduced_train_loss"]) > 2
        for name in ("lr", "global_batch_size", "global_step", "reduced_train_loss"):
            assert float(our_line[name]) == within(0.1, float(their_line[name])), name
    assert job.summary["warnings"] == []
    return job, theirs, ours


def test_the_main_command(gpu):
    job, theirs, ours = train(gpu, MAIN_COMMAND, "", slowdown=100)
    assert len(ours) == 3
    assert float(ours[1][TIME]) == within(2, float(theirs[1][TIME]))
    assert job.fit(1)["tokens_per_second"] == within(2, TOKENS / float(theirs[1][TIME]))
    assert job.fit(1)["tflops_per_second"] == within(2, float(ours[1]["TFLOPS_per_GPU"]))
    assert_captured(job)


def test_the_rates_of_short_steps_and_the_time_of_saving_are_nemos(gpu):
    """The time between two batches, which NeMo's timer leaves out, is then over 2% of a step."""
    job, theirs, _ = train(gpu, "--log-interval 1", "--pipeline 2 --save --interval 1", slowdown=1)
    seconds = [float(line[TIME]) for line in theirs]
    assert len(seconds) == 30
    fit = job.fit(0)
    assert fit["tokens_per_second"] == within(0.1, TOKENS / fmean(seconds[1:]))
    step_tflop = float(theirs[20]["TFLOPS_per_GPU"]) * fmean(seconds[10:20])
    assert fit["tflops_per_second"] == within(2, step_tflop / fmean(seconds[1:]))
    assert "as NeMo counts them, by its own step times" in job.report()
    [saving] = re.findall(r"Save duration: ([\d.]+) ?s", job.out)
    assert seconds_saving(job) == within(10, float(saving))
