"""What profrun believes of CUPTI, NVML and Nsight Systems, which only hardware can confirm.

On the simulated device these show that the checks themselves can pass.
"""

import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, ROOT

WINDOW = "--start 10 --end 20"
EXAMPLES = ROOT / "share/profrun/examples"

PRINT_LIBRARIES = """
    import torch
    torch.zeros(1, device="cuda")
    with torch.profiler.profile():
        print(*{line.split()[-1] for line in open("/proc/self/maps")})
"""


def kernels(job, backend, index=0):
    window = job.rank()["windows"][index]
    assert (window["backend"], window["dropped_records"]) == (backend, 0), window
    return {row["name"]: row for row in window["gpu"]["kernels"]}


def on_up_to_two_ranks(gpu):
    return {"ranks": 2} if gpu.machine.devices >= 2 else {"env": gpu.alone()}


def test_the_example_trains_and_is_captured(gpu):
    # With one GPU the example would train its own two ranks on the CPU.
    options = f"{WINDOW} --ranks 0,1" if gpu.machine.devices >= 2 else f"{WINDOW} -n 1"
    command = [gpu.machine.python, EXAMPLES / "train.py"]
    job = gpu.space.run(*options.split(), "--strict", "--", *command, env=gpu.environment())
    assert kernels(job, "torch")
    fit = job.fit()
    if not gpu.machine.is_simulated:
        assert fit["metrics"]["loss"]["last"] < fit["metrics"]["loss"]["max"] / 2
    assert set(fit["gpu_phases"]) >= {"forward", "backward", "optimizer"}


@pytest.mark.parametrize("kind", ["eager", "triton", "graph", "nccl"])
def test_cupti_agrees_with_torch_profiler(gpu, kind):
    if kind == "triton":
        gpu.need_hardware("has no Triton")
        if not any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))):
            pytest.skip("Triton needs a C compiler")
    launch = on_up_to_two_ranks(gpu) if kind == "nccl" else {}
    ours, theirs = (
        kernels(gpu.run(f"{WINDOW} --backend {backend}", f"workload.py {kind}", **launch), backend)
        for backend in ("cupti", "torch")
    )
    assert ours
    assert sorted(row["calls"] for row in ours.values()) == sorted(
        row["calls"] for row in theirs.values()
    )
    # A collective's time is mostly waiting.
    first, second = (
        sum(row["total_us"] for name, row in each.items() if "nccl" not in name)
        for each in (ours, theirs)
    )
    assert 0.8 < first / second < 1.25


def test_three_windows_have_kernels_that_follow_their_launches(gpu):
    job = gpu.run("--backend cupti", "workload.py eager windows")
    for index in range(3):
        assert kernels(job, "cupti", index)
        events = job.trace(index=index)["traceEvents"]
        launched = {event["id"]: event["ts"] for event in events if event["ph"] == "s"}
        delays = [event["ts"] - launched[event["id"]] for event in events if event["ph"] == "f"]
        assert min(delays) >= -5


def test_losses_are_unchanged_and_read_without_a_sync(gpu):
    gpu.need_hardware("computes nothing")
    gpu.plain("workload.py eager")
    plain = gpu.truth()["losses"]
    job = gpu.run("--strict", "workload.py eager forbid-sync")
    assert gpu.truth()["losses"] == plain
    assert job.fit()["metrics"]["loss"]["last"] == plain[-1]


@pytest.mark.parametrize("backend", ["cupti", "torch"])
def test_step_times_before_during_and_after(gpu, backend):
    """Prints the figures that decide whether a window should end with cuptiFinalize."""
    options = f"--start 200 --end 400 --backend {backend}"
    job = gpu.run(options, "workload.py eager", env={"STEPS": 600})
    print((job.directory / "fit-profile-0.txt").read_text())
    # The window's edges disturb a step or two beside it.
    assert 200 <= job.fit()["capturing_steps"]["steps"] <= 202


@pytest.mark.parametrize("first_step", [3, 14, 24])
def test_torch_profiler_works_before_during_and_after_a_window(gpu, first_step):
    job = gpu.run(f"{WINDOW} --backend cupti", "workload.py eager", env={"PROFILE_AT": first_step})
    assert gpu.truth()["own_kernels"] > 0
    # Once Kineto holds CUPTI, only torch.profiler can see the kernels.
    assert kernels(job, "torch" if first_step < 10 else "cupti")


@pytest.mark.parametrize("backend", ["cupti", "cuda", "torch"])
def test_one_libcupti_is_mapped_and_no_context_is_added(gpu, backend):
    last = min(gpu.machine.devices, 2) - 1
    job = gpu.run(f"{WINDOW} --backend {backend}", "workload.py eager", env={"DEVICE": last})
    assert job.windows() == [(10, 20, backend)]
    assert len(gpu.truth()["cupti"]) <= 1
    assert gpu.truth()["contexts"] == [last]


def test_forked_loaders_and_an_exit_inside_a_window_do_not_hang(gpu):
    assert kernels(gpu.run("--start 5 --backend cupti", "workload.py eager fork"), "cupti")


def test_sigterm_inside_a_window_does_not_hang(gpu):
    status = 128 + signal.SIGTERM
    job = gpu.run("--start 5 --backend cupti", "workload.py eager terminate", status=status)
    assert job.rank()["windows"][0]["partial"]


def test_nsys_writes_a_report_for_each_window(gpu):
    gpu.need_hardware("cannot be traced by nsys")
    if not shutil.which("nsys"):
        pytest.skip("there is no nsys")
    nsys = "nsys profile -t cuda,nvtx -c cudaProfilerApi --capture-range-end=repeat --kill=none"
    job = gpu.run("", "workload.py nccl windows", before=nsys.split(), **on_up_to_two_ranks(gpu))
    assert [backend for _, _, backend in job.windows()] == ["cuda"] * 3
    assert len(list(gpu.space.path.glob("*.nsys-rep"))) == 3


def test_records_and_nvml_follow_the_visible_devices(gpu):
    every = ",".join(map(str, range(gpu.machine.devices)))
    reordered = ",".join(reversed((os.environ.get("CUDA_VISIBLE_DEVICES") or every).split(",")))
    env = {"CUDA_VISIBLE_DEVICES": reordered, "SIM_GPUS": gpu.machine.devices}
    job = gpu.run(f"{WINDOW} --backend cupti", "workload.py eager ballast", env=env)
    assert [each["device"] for each in job.rank()["windows"][0]["gpu"]["devices"]] == [0]
    assert job.rank()["device"]["peak_memory_bytes"] > 4 << 30


def test_the_cuda_example(gpu):
    """The kit brings it built, and it runs on the CUDA libraries that came with torch."""
    program = BUILD / "tests/descent"
    if not program.exists():
        pytest.skip("only a kit that was made with nvcc has the CUDA example")
    mapped = [Path(word) for word in gpu.plain(code=PRINT_LIBRARIES).stdout.split()]
    runtime, cupti = (
        next(path for path in mapped if path.name.startswith(name))
        for name in ("libcudart", "libcupti")
    )
    env = gpu.environment(extra={"PROFRUN_CUPTI_LIBRARY": cupti})
    env["LD_LIBRARY_PATH"] = f"{runtime.parent}:{os.environ.get('LD_LIBRARY_PATH', runtime.parent)}"
    if "not found" in gpu.space.plain("ldd", program, env=env).stdout:
        pytest.skip(f"the example was built for another CUDA than torch's {runtime.name}")
    command = [program]
    if gpu.machine.is_simulated:
        # Its runtime loads neither the driver nor the functions that do nothing; torch does both.
        preload = f"{runtime.parent}/libcuda.so.1:{runtime.parent}/generated/libsim_unmodelled.so"
        command = ["env", f"LD_PRELOAD={preload}", program]
    job = gpu.space.run(*WINDOW.split(), "--step-range", "iteration", "--", *command, env=env)
    assert [row["calls"] for row in kernels(job, "cupti").values()] == [10, 10]
