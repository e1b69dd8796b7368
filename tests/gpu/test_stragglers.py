"""Ranks wait for each other in NCCL's kernels, and the one that they wait for is named."""

import pytest

from truth import assert_healthy, assert_only_cause, assert_true_median

pytestmark = pytest.mark.timed

LONG_STEPS = "steps=30 forward=30 backward=60"
# Steps of 60 ms, which an even split of the slow rank's further 30 ms would make 45.
STRAGGLER_PERCENT = 25


@pytest.mark.parametrize(
    ("how", "slow_rank"),
    [("ddp", 0), ("fsdp", 1), ("tensor", 1), ("manual", 1), ("manual item=1", 1)],
)
def test_the_rank_with_more_work_is_the_straggler(gpu, how, slow_rank):
    job = gpu.run("", f"train.py steps=30 slow=30 slow_rank={slow_rank} parallel={how}", ranks=2)
    assert_only_cause(job, "straggler", [slow_rank], STRAGGLER_PERCENT)
    for rank in (0, 1):
        assert_true_median(job, gpu.truth(rank), rank)


def test_the_slow_stage_of_a_pipeline_is_the_straggler(gpu):
    job = gpu.run("", "train.py steps=20 parallel=pipeline forward=5 backward=10 slow=20", ranks=2)
    assert_only_cause(job, "straggler", [1])
    assert_true_median(job, gpu.truth(1), 1)


def test_the_bubbles_of_an_even_pipeline_blame_no_stage(gpu):
    job = gpu.run("", "train.py steps=20 parallel=pipeline forward=8 backward=16", ranks=2)
    assert [cause for cause, _ in job.findings if cause != "contention"] == []
    assert_true_median(job, gpu.truth())


def test_a_slow_loader_is_blamed_and_not_the_rank_that_waits_in_its_forward_pass(gpu):
    job = gpu.run("", f"train.py {LONG_STEPS} parallel=fsdp load0=60 item=1", ranks=2)
    assert_only_cause(job, "data", [0], 100 * 60 / 150)
    assert_true_median(job, gpu.truth(1), 1)


def test_checkpoints_that_others_wait_for_at_a_barrier_are_blamed(gpu):
    job = gpu.run("", "train.py steps=30 parallel=ddp stall=5 item=1", ranks=2)
    assert_only_cause(job, "checkpoint", [0], 100 * 500 / (500 + 5 * 30))


def test_a_profiler_that_starts_late_on_one_rank_makes_no_straggler(gpu):
    job = gpu.run(
        "--start 10 --end 20 --ranks 0,1",
        f"train.py {LONG_STEPS} parallel=ddp item=1",
        ranks=2,
        env={"SIM_ATTACH_MS": 300},
    )
    assert [job.windows(rank) for rank in (0, 1)] == [[(10, 20, "torch")]] * 2
    truth = gpu.truth()
    # The window's steps are no part of the steady state.
    del truth["step_ms"][9:22]
    assert_true_median(job, truth)
    assert_healthy(job, truth)
