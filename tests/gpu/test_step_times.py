"""Every figure of time is the device's, however far ahead the host runs."""

import re
from statistics import mean, median

import pytest

from harness import strict_json
from truth import assert_healthy, assert_true_median, near, steady_ms

pytestmark = pytest.mark.timed


def test_lines_phases_gates_and_comparisons_have_the_devices_times(gpu):
    gates = "--fail-if step_time_ms.p50>20 --fail-if step_time_ms.p50>45"
    job = gpu.run(f"-o base {gates}", "train.py", status=3)
    base, fit = gpu.truth(), job.fit()
    assert fit["steps"] == 60
    assert_true_median(job, base)
    assert_healthy(job, base)
    assert fit["host_step_time_ms"]["p50"] < 10
    (failed,) = job.summary["failed_gates"]
    assert "p50>20" in failed

    timings = [re.search(r"iteration (\d+).*timing in s: (\S+)", line) for line in job.lines]
    assert [int(each[1]) for each in timings] == list(range(9, 60, 10))
    assert [float(each[2]) * 1e3 for each in timings[1:]] == [near(median(base["step_ms"]))] * 5

    phases = {name: phase["total_ms"] for name, phase in fit["gpu_phases"].items()}
    # The GPU idles while the first step loads kernels, and that may fall in any phase.
    slack = base["step_ms"][0] - 30
    for name, each_ms in (("forward", 10), ("backward", 20)):
        assert 0.95 * 60 * each_ms < phases[name] < 1.05 * 60 * each_ms + slack

    gpu.run("-o new", "train.py backward=26")
    result = strict_json(gpu.space.run("compare base new --json", status=3).out)
    change = result["step_time"]["median"]
    assert change["base_ms"] == near(median(steady_ms(base)))
    assert change["new_ms"] == near(median(steady_ms(gpu.truth())))
    assert "backward grew" in result["message"]


@pytest.mark.parametrize("how", ["item=10", "kernels=100"])
def test_a_host_that_blocks_now_and_then_changes_no_steps_time(gpu, how):
    """It waits in .item(), or for room in the queue of launches."""
    job = gpu.run("--capture-slow 2", f"train.py steps=100 {how}")
    truth = gpu.truth()
    assert_true_median(job, truth)
    assert job.fit()["step_time_ms"]["p95"] < 1.05 * sorted(steady_ms(truth))[-3]
    assert_healthy(job, truth)
    assert job.windows() == []


def test_steps_that_turn_slow_on_the_device_open_a_window(gpu):
    job = gpu.run(
        "--capture-slow 1.5", "train.py steps=70 item=10 slow=30 slow_rank=0 slow_from=30"
    )
    ((start, end, _),) = job.windows()
    # The third slow step is 32, and the host, which waits at step 39, is 10 steps ahead at most.
    assert 33 <= start <= 51
    assert end == start + 5
    said = re.search(r"steps 30-32 .* took (\S+) ms or more, against a median of (\S+) ms", job.err)
    step_ms = gpu.truth()["step_ms"]
    assert float(said[1]) == near(min(step_ms[30:33]))
    assert float(said[2]) == near(median(step_ms[:30]))


@pytest.mark.parametrize("loader", [1, 0])
def test_evaluation_has_the_devices_time_and_is_in_no_step(gpu, loader):
    job = gpu.run("", f"train.py steps=35 evaluate=10 loader={loader}")
    truth, fit = gpu.truth(), job.fit()
    assert fit["steps"] == 35
    assert fit["evaluation_ms"] == near(truth["evaluation_ms"])
    assert fit["step_time_ms"]["mean"] == near(mean(steady_ms(truth)))


@pytest.mark.parametrize("how", ["", "own"])
def test_each_replay_of_a_graph_is_a_step_and_is_progress(gpu, how):
    """The replays take twice the watchdog's time. With `own` the host only waits for them."""
    job = gpu.run("" if how else "--hang-timeout 3", f"graph.py {how}")
    assert job.fit()["steps"] == 3 + 200
    assert_true_median(job, gpu.truth())
    assert_healthy(job, gpu.truth())
