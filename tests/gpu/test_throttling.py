"""A busy GPU sits at its power cap by design, so the cap alone is no finding."""

import pytest

from truth import assert_healthy, assert_only_cause

pytestmark = pytest.mark.timed

# NVML's reasons for a lower clock.
POWER_CAP, SOFTWARE_THERMAL, POWER_BRAKE = 0x4, 0x20, 0x80
# It lasts for a few of NVML's readings, which come once a second.
JOB = "train.py steps=100 item=10"


def nvml(reasons, mhz=1400, limit_w=700):
    return f"reasons={reasons:#x} mhz={mhz} max_mhz=1980 limit_w={limit_w} default_limit_w=700"


@pytest.fixture(autouse=True)
def _settable_nvml(gpu):
    gpu.need_simulation("has a clock and a power limit that a test may set")


def test_a_gpu_at_its_default_power_cap_is_healthy(gpu):
    job = gpu.run("", JOB, env={"SIM_NVML_0": nvml(POWER_CAP)})
    assert job.rank()["device"]["throttled_readings"]["power cap"] > 0
    assert_healthy(job, gpu.truth())


@pytest.mark.parametrize(
    "state",
    [nvml(SOFTWARE_THERMAL), nvml(POWER_BRAKE), nvml(POWER_CAP, limit_w=400)],
    ids=["heat", "brake", "lowered limit"],
)
def test_heat_a_brake_and_a_lowered_limit_are_throttling(gpu, state):
    assert_only_cause(gpu.run("", JOB, env={"SIM_NVML_0": state}), "throttling", [0])


def test_a_clock_below_its_peers_is_throttling_if_its_rank_is_slower(gpu):
    env = {"SIM_NVML_0": nvml(POWER_CAP, mhz=1750), "SIM_NVML_1": nvml(POWER_CAP, mhz=1200)}
    # The simulated clock does not slow the kernels, so the job does.
    slower = gpu.run("", f"{JOB} parallel=ddp slow=14", ranks=2, env=env)
    assert_only_cause(slower, "throttling", [1], 100 * 14 / 44)
    assert_healthy(gpu.run("", f"{JOB} parallel=ddp", ranks=2, env=env), gpu.truth())


def test_heat_and_power_between_the_readings_are_counted(gpu):
    env = {"SIM_NVML_0": "power_w=100 mean_power_w=600 hot_share=0.9"}
    device = gpu.run("", JOB, env=env).rank()["device"]
    assert device["throttled_readings"]["thermal"] > 0
    assert device["max_power_w"] == pytest.approx(600, rel=0.05)
