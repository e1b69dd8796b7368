"""NeMo 2's GPT, held against its own ProgressPrinter, with its NsysCallback beside our window."""

import re

import pytest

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


@pytest.mark.parametrize(
    ("options", "arguments"),
    [(MAIN_COMMAND, ""), ("", "--pipeline 2 --save")],
    ids=["data", "pipeline"],
)
def test_the_figures_are_nemos(gpu, options, arguments):
    env = {**environment_of("nemo", slowdown=100), "CUDA_DEVICE_MAX_CONNECTIONS": 1}
    job = run(gpu, options, [JOBS / "nemo_gpt.py", *arguments.split()], env)
    own_output = (job.directory / "logs/rank-0.output.log").read_text()
    theirs = [line for line in job.lines if line in own_output]
    ours = [line for line in job.lines if line not in own_output]
    assert [line.split(" | ")[0] for line in ours] == [line.split(" | ")[0] for line in theirs]
    assert len(ours) == 3
    theirs, ours = [*map(fields_of, theirs)], [*map(fields_of, ours)]
    for their_line, our_line in zip(theirs, ours, strict=True):
        assert "loss" not in our_line
        assert float(their_line["reduced_train_loss"]) > 2
        for name in ("lr", "global_batch_size", "global_step", "reduced_train_loss"):
            assert float(our_line[name]) == within(0.1, float(their_line[name])), name
    assert float(ours[1][TIME]) == within(2, float(theirs[1][TIME]))

    fit = job.fit(1)
    assert fit["tokens_per_second"] == within(2, TOKENS / float(theirs[1][TIME]))
    assert fit["tflops_per_second"] == within(2, float(ours[1]["TFLOPS_per_GPU"]))
    assert job.summary["warnings"] == []
    if options:
        assert_captured(job)
    else:
        [saving] = re.findall(r"Save duration: ([\d.]+) ?s", own_output)
        assert seconds_saving(job) == within(10, float(saving))
