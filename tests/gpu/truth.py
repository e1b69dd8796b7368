"""Holds a run's summary against what the job measured with its own events."""

from statistics import mean, median

import pytest

# The first steps load kernels and connect ranks.
FIRST_STEPS = 3


def steady_ms(truth):
    return truth["step_ms"][FIRST_STEPS:]


def near(value):
    return pytest.approx(value, rel=0.05)


def idle_percent(truth):
    """The share of the steady steps in which the GPU had none of the job's work."""
    return 100 * (1 - truth["work_ms"] / mean(steady_ms(truth)))


def assert_true_median(job, truth, rank=0):
    assert job.fit(rank)["step_time_ms"]["p50"] == near(median(steady_ms(truth)))


def assert_healthy(job, truth):
    """No finding, unless other programs on this machine really left the GPU idle."""
    excused = {"contention"} if idle_percent(truth) > 4 else set()
    assert [each for each in job.summary["findings"] if each["cause"] not in excused] == []


def assert_only_cause(job, cause, ranks, cost_percent=None):
    """A loaded machine may add contention, and blurs a cost by some points."""
    excused = {"contention"} - {cause}
    findings = [each for each in job.summary["findings"] if each["cause"] not in excused]
    assert [(each["cause"], each["ranks"]) for each in findings] == [(cause, ranks)], job.err
    if cost_percent is not None:
        assert findings[0]["cost_percent"] == pytest.approx(cost_percent, abs=10)
