"""Each cause of an idle GPU, planted alone."""

import pytest

pytestmark = pytest.mark.timed


@pytest.mark.parametrize("backend", ["torch", "cupti"])
@pytest.mark.parametrize("cause", ["data", "sync", "transfer", "launch", "host"])
def test_a_planted_cause_is_the_largest_and_has_its_true_share(gpu, cause, backend):
    job = gpu.run(f"--start 10 --end 20 --backend {backend}", f"idle.py {cause}")
    window = job.rank()["windows"][0]["gpu"]
    causes = window["idle_by_cause_us"]
    assert max(causes, key=causes.get) == cause
    assert sum(causes.values()) == pytest.approx(window["idle_us"])
    if cause != "launch":
        # The window's span begins with its first kernel, and so lacks the first step's wait.
        later_steps = gpu.truth()["step_ms"][10:19]
        true_share = (sum(later_steps) - 9 * 30) / (sum(later_steps) + 30)
        assert causes[cause] / window["span_us"] == pytest.approx(true_share, abs=0.05)
