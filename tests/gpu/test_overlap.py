"""A job takes as long on the GPU with profrun as without, where a stamp or a copy could hold it up."""

from statistics import median

import pytest

from truth import assert_only_cause, assert_true_median, near, steady_ms

pytestmark = pytest.mark.timed

ONE_CHANNEL = {"CUDA_DEVICE_MAX_CONNECTIONS": 1}
STEPS = 12


@pytest.mark.parametrize(
    ("beside", "env"),
    [("communication", ONE_CHANNEL), ("downloads", {})],
    ids=["one channel", "offloading"],
)
def test_work_on_other_streams_still_overlaps(gpu, beside, env):
    gpu.plain(f"overlap.py {beside}", env=env)
    alone = gpu.truth()
    job = gpu.run("--strict", f"overlap.py {beside}", env=env)
    assert median(steady_ms(gpu.truth())) == near(median(steady_ms(alone)))
    assert_true_median(job, gpu.truth())
    loss = job.fit()["metrics"]["loss"]
    assert (loss["min"], loss["mean"], loss["max"]) == (6, 94, 182)
    assert job.fit()["metrics"]["index"]["mean"] == 23.5
    if env and gpu.machine.is_simulated:
        # Two untimed events bring each of the four logged integers.
        assert gpu.truth()["events"] - alone["events"] <= (2 + 2 * 4) * STEPS + 6
    if env:
        assert "forward" not in job.fit().get("gpu_phases", {})
        assert "CUDA_DEVICE_MAX_CONNECTIONS=1" in job.report()


def test_with_one_channel_a_slow_loader_is_still_found(gpu):
    job = gpu.run("", "overlap.py communication 30", env=ONE_CHANNEL)
    assert_only_cause(job, "data", [0], cost_percent=67)


def test_the_simulated_device_would_show_the_harm(gpu):
    gpu.need_simulation("is known to have one channel and one copy engine")
    code = """
        import time, torch
        from gpu_work import Stopwatch, occupy, save_truth
        side, scalar = torch.cuda.Stream(), torch.ones(1, device="cuda")
        large, slot = torch.empty(2 << 30, dtype=torch.uint8, device="cuda"), torch.empty(1, pin_memory=True)
        target = torch.empty_like(large, device="cpu", pin_memory=True)
        def time_of(beside, between):
            stopwatch = Stopwatch()
            occupy(200)
            stopwatch.mark()
            with torch.cuda.stream(side): beside()
            between()
            occupy(40)
            stopwatch.mark()
            return stopwatch.intervals_ms()[0]
        save_truth(
            untimed=time_of(lambda: occupy(40), torch.cuda.Event().record),
            timed=time_of(lambda: occupy(40), torch.cuda.Event(enable_timing=True).record),
            download=time_of(lambda: target.copy_(large, True), lambda: slot.copy_(scalar, True)),
        )
    """
    gpu.plain(code=code, env=ONE_CHANNEL)
    assert gpu.truth() == {"untimed": near(40), "timed": near(80), "download": near(83)}
