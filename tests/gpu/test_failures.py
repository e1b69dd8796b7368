"""The causes of failures that only a job on a GPU has."""

import signal

import pytest

from causes import assert_cause

HANG = "--hang-timeout 5 --shutdown-timeout 2"

JOB = """
    import datetime, os, time, torch, torch.distributed as dist
    from gpu_work import DEVICE, RANK, occupy
    torch.cuda.set_device(DEVICE)
    model, x, kept = torch.nn.Linear(64, 64).cuda(), torch.zeros(8, 64, device="cuda"), []
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("nccl")
        model = torch.nn.parallel.DistributedDataParallel(model, init_sync=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    def allocate(mebibytes): return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")  # here
    for step in range(50):
        {fault}
        model(x).sum().backward()
        optimizer.step()
        x.sum().item()
"""


@pytest.fixture(autouse=True)
def _ranks_may_share(gpu):
    gpu.allow_sharing()


def job_with(fault):
    code = JOB.format(fault=fault)
    return code.replace("  # here", "", 1) if "# here" in fault else code


def test_a_rank_that_skips_a_collective_is_out_of_step(gpu):
    code = job_with("if (RANK, step) != (1, 10): dist.all_reduce(x)  # here")
    job = gpu.run(HANG, code=code, ranks=3, status=124)
    explanation = assert_cause(job, "out-of-step", [1])
    assert (
        "ranks 0,2 called nccl:all_reduce of process group 0 on Float[8, 64], at script.py:12"
        in explanation
    )


def test_the_rank_whose_gpu_never_finishes_is_stuck(gpu):
    gpu.need_simulation("can be left with a kernel that never ends")
    code = job_with("if (RANK, step) == (1, 10): occupy(1_000_000)")
    job = gpu.run(HANG, code=code, ranks=2, status=124)
    assert "The GPU of rank 1 has not finished its own work" in assert_cause(job, "stuck", [1])
    assert job.failure == (1, "hang")


def test_an_abort_by_nccls_watchdog_blames_the_rank_that_was_awaited(gpu):
    code = job_with(
        "if step == 5: dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=3))\n"
        "        if (RANK, step) == (1, 10): time.sleep(100)  # here"
    )
    # Its own dump would make torch wait for a minute.
    env = {"TORCH_NCCL_DUMP_ON_TIMEOUT": 0, "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 100}
    job = gpu.run("--shutdown-timeout 2", code=code, ranks=2, env=env, status=128 + signal.SIGABRT)
    assert_cause(job, "stuck", [1], code)
    assert job.failure == (1, "signal")


LIMIT = "torch.cuda.set_per_process_memory_fraction((1 << 30) / torch.cuda.mem_get_info()[1]); "


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (
            "kept.append(allocate(40))",
            "It is growth: what stays allocated between steps rose by 40.0 MiB a step",
        ),
        ("allocate(2000)", "The first step is too large"),
        ("allocate(2000 if step == 9 else 20)", "This step is too large"),
        # Each small tensor pins a block that a large one has left.
        (
            "kept = [allocate(200) for _ in range(4)]; kept = None; "
            "kept = [allocate(110) for _ in range(4)]; allocate(250)",
            "It is fragmentation",
        ),
    ],
    ids=["growth", "first step", "later step", "fragmentation"],
)
def test_running_out_of_device_memory_has_its_figures_and_its_reason(gpu, fault, said):
    code = job_with(LIMIT + fault)
    explanation = assert_cause(gpu.run("", code=code, status=1), "gpu-memory", [0], code)
    assert explanation.startswith("torch asked for ")
    assert said in explanation


def test_running_out_of_memory_is_no_failure_if_the_program_catches_it(gpu):
    fault = "try: allocate(1 << 20)\n        except torch.OutOfMemoryError: assert step < 5  # here"
    code = job_with(fault)
    assert_cause(gpu.run("", code=code, status=1), "code", [0], code)


@pytest.mark.parametrize(
    ("reading", "kind"),
    [("xid=79", "hardware"), ("ecc_errors=3", "hardware"), ("xid=31", "unknown")],
)
def test_only_a_fault_that_nvml_reports_makes_a_cuda_error_hardware(gpu, reading, kind):
    gpu.need_simulation("can report a fault")
    code = job_with(
        f"if step == 5: time.sleep(1); os.environ['SIM_NVML_0'] = '{reading}'; "
        "raise RuntimeError('CUDA error: unspecified launch failure')  # here"
    )
    job = gpu.run(
        "", code=code, env={"SIM_NVML_0": "ecc_errors=2"} if "ecc" in reading else None, status=1
    )
    assert_cause(job, kind, [0], code)
