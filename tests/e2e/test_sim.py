"""The simulated device itself. Expected values come from the jobs, and from CUDA's headers."""

import json
import signal
import subprocess
import textwrap

import pytest

from harness import PROGRAMS, PYTHON, SIM, TIMEOUT, needs_sim

pytestmark = needs_sim
needs_wheel = pytest.mark.skipif(
    not (SIM / "python").exists(), reason="tests/sim/link.py has not linked PyTorch's CUDA wheel"
)

NOT_READY, UNSUPPORTED, INVALIDATED, IMPLICIT = 600, 900, 901, 906
PRELUDE = """
import ctypes, gpu, json, os, threading
from ctypes import byref, c_int, c_size_t, c_void_p
names = "libcuda.so.1 libcudart.so.13 libcupti.so.13 libnvidia-ml.so.1 libnccl.so.2"
driver, runtime, cupti, nvml, nccl = map(ctypes.CDLL, names.split())
def say(*values): print(json.dumps(values))
"""


def start(space, *command, **env):
    return subprocess.Popen(
        command,
        cwd=space.path,
        env=space.environment(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(processes, status=0):
    """The output and the errors of the first."""
    try:
        results = [each.communicate(timeout=TIMEOUT) for each in processes]
    finally:
        for each in processes:
            each.kill()
    assert [each.returncode for each in processes] == [status] * len(processes), results
    return results[0]


def run_without_torch(space, code, status=0, **env):
    script = space.script(PRELUDE + textwrap.dedent(code))
    out, err = finish([start(space, PYTHON, script, LD_LIBRARY_PATH=SIM, **env)], status)
    return [json.loads(line) for line in out.splitlines()], err


def seen_by(space, rank):
    return json.loads((space.path / f"rank-{rank}.json").read_text())


@needs_wheel
def test_torch_on_one_device_has_true_times_and_fails_loudly_where_the_model_ends(space):
    job = start(
        space, SIM / "python", PROGRAMS / "sim_job.py", "alone", SIM_QUEUE=16, SIM_MEMORY_MB=100
    )
    _, err = finish([job], -signal.SIGABRT)
    assert "cufftCreate is not modelled" in err
    seen = seen_by(space, 0)
    refusal, after_freeing = seen.pop("memory")
    assert refusal.startswith("OutOfMemoryError: CUDA out of memory. Tried to allocate 60.00 MiB")
    assert "total capacity of 100.00 MiB of which 40.00 MiB is free" in refusal
    assert after_freeing is None
    assert seen == {
        "contexts_made_by_other_threads": {
            "cudaEventQuery": [1],
            "cudaEventSynchronize": [1],
            "cudaEventElapsedTime": [0, 1],
        },
        "streams": {"serial": 20 + 30, "forked": max(20, 30)},
        "launch_queue": True,
        "call_counts": [5, 0, 5],
        "values": [2.5 / 2, 1 + 2 + 3, 0],
        # Kineto's clock counts the processor's cycles, and converting them is not exact.
        "kineto": pytest.approx([1, 2, 3], rel=0.01),
        "after_fork": 3,
        "unfinished_work": False,
    }


@needs_wheel
def test_four_ranks_exchange_data_wait_for_each_other_and_train_in_every_way(space):
    command = (SIM / "python", PROGRAMS / "sim_job.py", "together")
    finish([start(space, *command, RANK=rank, SIM_GPUS=4, SIM_COLL_US=500) for rank in range(4)])
    for rank in range(4):
        assert seen_by(space, rank) == {
            "collectives": [
                [0.5 + 1.5 + 2.5 + 3.5],
                [3 if rank == 0 else rank],
                [20],
                [0, 1, 2, 3],
                [4 * (rank + 1)],
                [10 * peer + rank for peer in range(4)],
            ],
            "objects": [[0, 300, 7, 20], ["from 3"]],
            "ring": (rank - 1) % 4,
            "waiting": 40.5,
            "parallel_training": {
                "ddp": [16, 16],
                "fsdp": [4, 16],
                "tensor": [16, 4],
                "pipeline": [16, 16],
            },
            "subgroups": 1 + 3 if rank % 2 else 0 + 2,
            "absent_peers": [False, True] if rank == 0 else None,
            "contexts": [rank],
        }
    assert list(space.path.glob("tmp/sim-nccl*")) == []


def test_mismatched_collectives_hang_until_they_are_aborted(space):
    code = """
        class Id(ctypes.Structure): _fields_ = [("name", ctypes.c_char * 128)]
        shared, communicators, streams = Id(), [c_void_p(), c_void_p()], [c_void_p(), c_void_p()]
        nccl.ncclGetUniqueId(byref(shared))
        def join(rank):
            runtime.cudaSetDevice(rank); runtime.cudaStreamCreate(byref(streams[rank]))
            nccl.ncclCommInitRank(byref(communicators[rank]), 2, shared, rank)
        peer = threading.Thread(target=join, args=[1]); peer.start(); join(0); peer.join()
        buffer = ctypes.create_string_buffer(8)
        for rank in (0, 1):
            nccl.ncclAllReduce(buffer, buffer, c_size_t(1 + rank), 0, 0, communicators[rank], streams[rank])
        say(*map(runtime.cudaStreamQuery, streams))
        nccl.ncclCommAbort(communicators[0])
        say(runtime.cudaStreamSynchronize(streams[0]), runtime.cudaStreamQuery(streams[1]))
    """
    said, err = run_without_torch(space, code)
    assert said == [[NOT_READY, NOT_READY], [0, NOT_READY]]
    assert "the ranks' NCCL calls do not match" in err


CAPTURE_CASES = [
    # The capture's arguments, a call during it, and the errors of that call and of the capture.
    ("", "driver.cuCtxSynchronize()", UNSUPPORTED, INVALIDATED),
    ("False, gpu.RELAXED", "elsewhere(driver.cuCtxSynchronize)", UNSUPPORTED, INVALIDATED),
    ("", "relaxed(driver.cuCtxSynchronize)", UNSUPPORTED, INVALIDATED),
    ("", "query()", UNSUPPORTED, INVALIDATED),
    ("", "elsewhere(query)", UNSUPPORTED, INVALIDATED),
    ("", "relaxed(query)", 0, 0),
    ("mode=gpu.THREAD_LOCAL", "query()", UNSUPPORTED, INVALIDATED),
    ("mode=gpu.THREAD_LOCAL", "elsewhere(query)", 0, 0),
    ("mode=gpu.RELAXED", "query()", 0, 0),
    ("", "runtime.cudaMalloc(byref(c_void_p()), c_size_t(8))", UNSUPPORTED, INVALIDATED),
    ("", "driver.cuStreamIsCapturing(None, byref(c_int()))", IMPLICIT, 0),
    ("", "runtime.cudaStreamIsCapturing(None, byref(c_int()))", IMPLICIT, 0),
    ("False", "runtime.cudaStreamIsCapturing(None, byref(c_int()))", 0, 0),
    ("", "runtime.cudaEventRecord(event, None)", IMPLICIT, INVALIDATED),
    ("False", "runtime.cudaEventRecord(event, None)", 0, 0),
]


def test_a_capture_is_spoiled_by_the_calls_that_its_mode_forbids(space):
    code = textwrap.dedent("""
        gpu.create_context(0)
        event = c_void_p(); runtime.cudaEventCreate(byref(event))
        def query(): return runtime.cudaEventQuery(event)
        def elsewhere(call):
            results = []
            thread = threading.Thread(target=lambda: (runtime.cudaSetDevice(0), results.append(call())))
            thread.start(); thread.join()
            return results[0]
        def relaxed(call):
            mode = c_int(gpu.RELAXED)
            driver.cuThreadExchangeStreamCaptureMode(byref(mode))
            try: return call()
            finally: driver.cuThreadExchangeStreamCaptureMode(byref(mode))
        def end():
            try: return gpu.end_capture() or 0
            except RuntimeError as error: return int(str(error).split()[-1])
    """)
    for arguments, call, *_ in CAPTURE_CASES:
        code += f"gpu.begin_capture({arguments}); gpu.launch('captured'); say({call}, end())\n"
    said, err = run_without_torch(space, code)
    assert [(*case[:2], *errors) for case, errors in zip(CAPTURE_CASES, said, strict=True)] == (
        CAPTURE_CASES
    )
    assert "cuCtxSynchronize spoiled a stream capture" in err


def test_the_runtime_creates_a_context_where_the_driver_refuses(space):
    code = """
        def has_context():
            active = c_int(); driver.cuDevicePrimaryCtxGetState(0, byref(c_int()), byref(active))
            return active.value
        say(runtime.cudaGetDevice(byref(c_int())), has_context())
        say(driver.cuStreamIsCapturing(None, byref(c_int())), has_context())
        say(runtime.cudaStreamIsCapturing(None, byref(c_int())), has_context())
    """
    invalid_context = 201
    assert run_without_torch(space, code)[0] == [[0, 0], [invalid_context, 0], [0, 1]]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("cupti.cuptiGetVersion(byref(c_int()))", "cuptiGetVersion without a context"),
        ("runtime.cudaProfilerStart()", "a context was created"),
        ("gpu.create_context(0); driver.cuDevicePrimaryCtxRetain(None, 1)", "context was created"),
        ("gpu.create_context(0); cupti.cuptiActivityEnable(10)", "enabling too early"),
        (
            "found = ctypes.CFUNCTYPE(c_int)()\n"
            "runtime.cudaGetDriverEntryPointByVersion(b'cuMemMap', byref(found), 13000, 0, None)\n"
            "found()",
            "cuMemMap is not modelled",
        ),
    ],
)
def test_what_a_profiler_must_not_do_aborts(space, code, message):
    assert message in run_without_torch(space, code, -signal.SIGABRT)[1]


def test_nvml_is_healthy_unless_a_device_is_told_otherwise(space):
    code = """
        def read(device, name, *arguments):
            value = ctypes.c_uint64()
            assert nvml["nvmlDeviceGet" + name](device, *arguments, byref(value)) == 0
            return value.value
        for index in (0, 1):
            device = c_void_p(); nvml.nvmlDeviceGetHandleByIndex_v2(index, byref(device))
            say(read(device, "CurrentClocksThrottleReasons"), read(device, "ClockInfo", 1),
                read(device, "MaxClockInfo", 1), read(device, "EnforcedPowerLimit"),
                read(device, "PowerManagementDefaultLimit"))
    """
    told = "reasons=0x4 max_mhz=1900 mhz=1400 default_limit_w=600 limit_w=300"
    assert run_without_torch(space, code, SIM_NVML_1=told)[0] == [
        [0, 1980, 1980, 700_000, 700_000],
        [0x4, 1400, 1900, 300_000, 600_000],
    ]


def test_linking_a_python_without_the_wheel_names_the_remedy(space):
    space.plain(PYTHON, "-m", "venv", "--without-pip", "bare")
    link = PROGRAMS.parents[1] / "sim/link.py"
    _, err = finish([start(space, PYTHON, link, "bare/bin/python", SIM.parents[1])], 1)
    assert "lacks PyTorch's CUDA wheel: pip install" in err
