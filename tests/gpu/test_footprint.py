"""profrun adds no context and no wait to a job, and leaves its tensors and its children alone."""

import re
import time
from itertools import pairwise

import pytest

from truth import assert_true_median

CHANGED_LOSSES = """
    import torch
    from torch.utils.data import DataLoader
    from gpu_work import occupy

    class Loss(torch.autograd.Function):
        # Copies are all that the simulated device computes.
        @staticmethod
        def forward(context, weight, value):
            return value.clone()
        @staticmethod
        def backward(context, gradient):
            return gradient, None

    weight = torch.nn.Parameter(torch.tensor(0.0).cuda())
    optimizer = torch.optim.SGD([weight], lr=0.1)
    values, wrong = torch.arange(100.0, 120.0).cuda(), torch.tensor(-1.0).cuda()
    for step in DataLoader(range(20), None):
        occupy(20)
        optimizer.zero_grad()
        loss = Loss.apply(weight, values[step])
        loss.backward()
        loss.detach().copy_(wrong)
        optimizer.step()
"""

TEN_STEPS = """
    import gc, os, sys, torch
    from gpu_work import occupy, save_truth

    model, batch = torch.nn.Linear(4, 4).cuda(), torch.zeros(4, device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    def train(*step_ms):
        for milliseconds in step_ms:
            occupy(milliseconds)
            model(batch).sum().backward()
            optimizer.step()
    train(*[30] * 10)
"""


def added_in_each_step(truth):
    return [after - before for before, after in pairwise([0, *truth["synchronizations"]])]


def test_there_are_as_many_synchronizations_and_contexts_as_without_profrun(gpu):
    gpu.need_simulation("counts calls")
    command = "train.py steps=30 item=7 save=9 evaluate=25 parallel=ddp"
    gpu.plain(command)
    plain = gpu.truth()
    assert sum(added_in_each_step(plain)[1:]) >= 30 // 7
    for options, window in (("", ()), ("--start 10 --end 20", range(10, 21))):
        job = gpu.run(options, command, env=gpu.alone())
        assert len(job.windows()) == bool(window)
        assert gpu.truth()["contexts"] == plain["contexts"] == [0]
        ours, theirs = (
            {step: n for step, n in enumerate(added_in_each_step(each)) if step not in window}
            for each in (gpu.truth(), plain)
        )
        assert ours == theirs


def test_the_host_runs_through_every_step_while_the_gpu_is_held_in_an_early_one(gpu):
    job = gpu.run("", "train.py steps=30 hold=3000")
    assert gpu.truth()["was_still_held"]
    assert_true_median(job, gpu.truth())


def test_only_the_jobs_device_gets_a_context_and_is_timed(gpu):
    gpu.need_devices(2)
    job = gpu.run("", "train.py steps=30 device=1 set_device=0 item=1")
    assert gpu.truth()["contexts"] == [1]
    assert_true_median(job, gpu.truth())
    assert job.fit()["gpu_phases"]["backward"]["total_ms"] > 0.95 * 30 * 20


def test_a_loss_is_that_of_its_step_though_the_job_then_changes_it_in_place(gpu):
    job = gpu.run("--log-interval 1", code=CHANGED_LOSSES)
    losses = [float(re.search(r"loss: (\S+)", line)[1]) for line in job.lines]
    assert losses == list(range(100, 120))


def test_a_loss_that_the_job_logs_from_the_device_replaces_the_automatic_one(gpu):
    code = CHANGED_LOSSES.replace("loss.detach().copy_(wrong)", "profrun.log(loss=wrong)")
    loss = gpu.run("", code="    import profrun" + code).fit()["metrics"]["loss"]
    assert (loss["min"], loss["max"]) == (-1, -1)


def test_workers_that_are_forked_for_each_epoch_are_unharmed(gpu):
    job = gpu.run("--strict", "train.py epochs=2 steps=20 workers=2")
    assert job.fit()["steps"] == 40
    assert_true_median(job, gpu.truth())


def test_a_forked_child_makes_no_cuda_call_of_ours(gpu):
    """Times and losses are still pending when it forks, and it runs Python's exit handlers."""
    code = """
    import atexit
    from gpu_work import cuda_calls
    before = cuda_calls("")
    if (child := os.fork()) == 0:
        gc.collect()
        atexit._run_exitfuncs()
        gc.collect()
        save_truth(calls=None if before is None else cuda_calls("") - before)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    train(*[30] * 10)
    """
    job = gpu.run("--strict", code=TEN_STEPS + code)
    assert gpu.truth()["calls"] == (0 if gpu.machine.is_simulated else None)
    assert job.fit()["steps"] == 20
    assert job.fit()["step_time_ms"]["p50"] == pytest.approx(30, rel=0.05)


def test_a_wedged_gpu_holds_the_exit_for_a_bounded_time_and_its_steps_have_no_time(gpu):
    gpu.need_simulation("can be left wedged")
    code = """
    import time
    train(3_600_000, 30, 30)
    save_truth(ended=time.time())
    """
    job = gpu.run("", code=TEN_STEPS + code)
    assert time.time() - gpu.truth()["ended"] < 60
    fit = job.fit()
    assert fit["steps"] == 13
    assert fit["step_time_ms"]["mean"] == pytest.approx(30, rel=0.05)
