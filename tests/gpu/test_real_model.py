"""A language model with real kernels, beside its own CUDA events and its own torch.profiler."""

import pytest

from truth import assert_true_median

pytestmark = pytest.mark.timed

WINDOW = "--start 10 --end 20"


@pytest.mark.parametrize("backend", ["torch", "cupti"])
def test_a_window_has_as_many_kernels_as_the_jobs_own_profiler_sees(gpu, backend):
    small = "gpt.py steps=22 width=64 layers=1 batch=2 length=8 workers=0"
    gpu.plain(f"{small} profile=1")
    calls = gpu.truth()["calls"]
    theirs = sum(
        count for name, count in calls.items() if not name.startswith(("Memcpy", "Memset"))
    )
    window = gpu.run(f"{WINDOW} --backend {backend}", small).rank()["windows"][0]
    assert sum(row["calls"] for row in window["gpu"]["kernels"]) == theirs > 0


@pytest.mark.parametrize("how", ["", "scaler=1 accumulate=2 item=1", "compile=reduce-overhead"])
def test_step_times_and_memory_are_the_jobs_own(gpu, how):
    gpu.need_hardware("computes nothing")
    job = gpu.run("--strict", f"gpt.py {how}")
    assert_true_median(job, gpu.truth())
    assert job.rank()["memory"]["gpu_peak_allocated_bytes"] == gpu.truth()["peak_allocated_bytes"]


@pytest.mark.parametrize(
    ("how", "cause"), [("workers=0 load_us=1500", "data"), ("norms=1 batch=4", "host-code")]
)
def test_what_keeps_the_gpu_waiting_is_named(gpu, how, cause):
    gpu.need_hardware("computes nothing")
    causes = [each for each, _ in gpu.run("", f"gpt.py {how}").findings if each != "start-up"]
    assert causes[:1] == [cause]
