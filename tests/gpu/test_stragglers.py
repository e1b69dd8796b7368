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


def causes(job):
    return [each for each in job.findings if each[0] != "contention"]


def test_the_slow_stage_of_a_pipeline_is_the_straggler(gpu):
    job = gpu.run("", "train.py steps=20 parallel=pipeline forward=5 backward=10 slow=20", ranks=2)
    assert causes(job) == [("straggler", [1]), ("pipeline-bubble", [0, 1])]
    assert_true_median(job, gpu.truth(1), 1)


def test_the_bubble_of_an_even_pipeline_blames_no_stage(gpu):
    job = gpu.run("", "train.py steps=20 parallel=pipeline forward=8 backward=16", ranks=2)
    # 4 micro-batches take 5 turns, and 16 would take 17 of a quarter the length.
    assert_only_cause(job, "pipeline-bubble", [0, 1], 100 * (1 - 17 / 4 / 5))
    assert "into 16 micro-batches" in job.err
    assert_true_median(job, gpu.truth())


def test_the_line_at_which_the_host_waits_is_not_the_stragglers_place(gpu):
    code = """
        import torch, torch.distributed as dist
        from gpu_work import DEVICE, RANK, occupy
        torch.cuda.set_device(DEVICE); dist.init_process_group("nccl")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).cuda())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(40):
            loss = model(torch.zeros(8, 8, device="cuda")).sum()
            occupy(80 if RANK else 20)
            assert loss.item() < 1e30
            loss.backward(); optimizer.step()
        dist.destroy_process_group()
    """
    job = gpu.run(code=code, ranks=2)
    assert_only_cause(job, "straggler", [1], 100 * 30 / 80)
    assert [each["where"] for each in job.summary["findings"] if each["cause"] == "straggler"] == [
        []
    ]


def test_hosts_that_launch_slowly_leave_the_gpus_idle_and_a_small_lag_is_no_straggler(gpu):
    """The early rank's GPU sits out the same 4 ms again in each of FSDP's collectives."""
    code = """
        import time, torch, torch.distributed as dist
        from torch.distributed.fsdp import fully_shard
        from gpu_work import DEVICE, RANK
        torch.cuda.set_device(DEVICE); dist.init_process_group("nccl")
        class Slow(torch.nn.Linear):
            def forward(self, x):
                time.sleep(0.005)
                y = super().forward(x)
                y.register_hook(lambda gradient: time.sleep(0.005))
                return y
        model = fully_shard(torch.nn.Sequential(*[fully_shard(Slow(8, 8).cuda()) for _ in range(8)]))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        count = torch.zeros(1, device="cuda")
        for _ in range(40):
            dist.all_reduce(count); count.item()
            time.sleep(0.004 * RANK)
            model(torch.zeros(8, 8, device="cuda")).sum().backward(); optimizer.step()
        dist.destroy_process_group()
    """
    job = gpu.run(code=code, ranks=2)
    assert causes(job) == [("gpu-idle", [0, 1])]
    assert "a host that cannot launch fast enough costs up to " in job.err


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
