"""What the host does costs only as much as the GPU waits for it."""

import pytest

from truth import assert_healthy, assert_only_cause, assert_true_median, idle_percent

pytestmark = pytest.mark.timed


def phase_ms(job, name):
    return job.fit()["gpu_phases"].get(name, {"total_ms": 0})["total_ms"]


def test_loading_collecting_and_a_busy_core_cost_nothing_while_the_gpu_has_work(gpu):
    # The host has room to spare even with a tenth of a core.
    job = gpu.run("", "train.py steps=20 forward=70 backward=130 load=30 collect=30 host=6 rival=2")
    truth, fit = gpu.truth(), job.fit()
    assert_true_median(job, truth)
    assert_healthy(job, truth)
    assert fit["ranges"]["data"]["total_ms"] >= 19 * 30
    assert fit["ranges"]["gc"]["total_ms"] >= 19 * 30
    idle_ms = sum(truth["step_ms"]) - 20 * truth["work_ms"]
    assert phase_ms(job, "data") + phase_ms(job, "gc") < idle_ms + 0.01 * fit["total_ms"]


def test_a_checkpoint_that_waits_for_the_gpus_backlog_is_not_charged_with_it(gpu):
    job = gpu.run("", "train.py steps=40 forward=30 backward=60 save=10 kernels=20")
    truth = gpu.truth()
    assert_true_median(job, truth)
    assert_healthy(job, truth)
    assert job.fit()["ranges"]["checkpoint"]["calls"] == 4
    idle_ms = sum(truth["step_ms"][1:]) - 39 * truth["work_ms"]
    assert phase_ms(job, "checkpoint") < idle_ms + 0.01 * job.fit()["total_ms"]


@pytest.mark.parametrize(
    ("cause", "stall"), [("data", "load=60"), ("gc", "collect=60"), ("checkpoint", "stall=5")]
)
def test_a_stall_costs_the_part_that_the_gpu_does_not_hide(gpu, cause, stall):
    """Each takes nearly all of the host's time, and leaves the GPU idle for half to two thirds."""
    job = gpu.run("", f"train.py steps=40 {stall}")
    truth = gpu.truth()
    assert_only_cause(job, cause, [0], idle_percent(truth))
    if cause != "gc":
        idle_ms = sum(truth["step_ms"][1:]) - 39 * truth["work_ms"]
        assert phase_ms(job, cause) == pytest.approx(idle_ms, rel=0.15)


def test_a_busy_core_that_starves_the_gpu_is_named(gpu):
    """Alone on its core, the host would need 20 ms of each step's 30."""
    job = gpu.run("", "train.py steps=30 host=20 rival=3")
    assert_only_cause(job, "contention", [0])
    # Some of the idle time is that of autograd's thread, whose waits for the core are not seen.
    cost, idle = job.summary["findings"][0]["cost_percent"], idle_percent(gpu.truth())
    assert 0.6 * idle < cost < idle + 5


def test_python_that_keeps_the_gpu_waiting_is_named_with_its_function(gpu):
    job = gpu.run("", "train.py steps=100 host=20 item=1")
    assert_only_cause(job, "host-code", [0])
    (finding,) = [each for each in job.summary["findings"] if each["cause"] == "host-code"]
    assert finding["where"][0]["function"] == "occupy_host"
    assert 20 < finding["cost_percent"] < idle_percent(gpu.truth()) + 5
    assert job.rank()["memory"]["gpu_peak_allocated_bytes"] > 0
