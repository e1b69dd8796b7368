"""What a window does to the job's devices, and which backend it falls back on."""

import json
import re

import pytest

from harness import PROFRUN, spans

ON_ANOTHER_DEVICE = """
    import torch
    from gpu_work import contexts, save_truth
    model, x = torch.nn.Linear(64, 64).to("cuda:1"), torch.zeros(8, 64, device="cuda:1")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in torch.utils.data.DataLoader(range(8)):
        model(x).sum().backward()
        optimizer.step()
    save_truth(contexts=contexts(), current=torch.cuda.current_device())
"""


@pytest.mark.parametrize("backend", ["torch", "cupti", "cuda"])
@pytest.mark.parametrize("start", [0, 3])
def test_a_window_makes_no_context_on_the_threads_current_device(gpu, backend, start):
    gpu.need_devices(2)
    job = gpu.run(f"--start {start} --end 6 --backend {backend}", code=ON_ANOTHER_DEVICE)
    assert job.windows() == [(start, 6, backend)]
    assert gpu.truth() == {"contexts": [1], "current": 0}


def test_a_window_does_not_wait_for_another_device(gpu):
    gpu.need_devices(2)
    gpu.need_simulation("can be left with a kernel that never ends")
    code = "\n    import gpu_work; gpu_work.occupy(1_000_000)" + ON_ANOTHER_DEVICE
    job = gpu.run("--start 3 --end 6 --backend cupti", code=code)
    assert [each["device"] for each in job.rank()["windows"][0]["gpu"]["devices"]] == [1]


def test_cupti_falls_back_on_torch_once_the_programs_profiler_has_run(gpu):
    code = """
        import profrun, torch
        from gpu_work import occupy
        occupy(1)
        with torch.profiler.profile(): occupy(1)
        for _ in range(8): occupy(10); profrun.step()
    """
    job = gpu.run("--start 3 --end 6 --backend cupti", code=code)
    assert job.windows() == [(3, 6, "torch")]
    assert len(spans(job.trace(), "kernel")) == 3
    assert "the cupti backend could not start" in job.report()
    assert "holds CUPTI" in job.report()


@pytest.mark.parametrize("backend", ["torch", "cupti"])
def test_a_late_profiler_is_in_a_traces_totals_and_in_no_finding(gpu, backend):
    gpu.need_simulation("can delay a rank's CUPTI")
    job = gpu.run(
        f"--start 10 --end 20 --ranks 0,1 --backend {backend}",
        "train.py steps=30 parallel=ddp forward=30 backward=60",
        ranks=2,
        env={"SIM_ATTACH_MS": 600},
    )
    assert job.rank(0)["windows"][0]["gpu"]["exposed_communication_us"] > 300e3
    of_traces = json.loads(gpu.space.run("report", job.directory / "traces", "--json").out)
    causes = {each["cause"] for each in job.summary["findings"] + of_traces["findings"]}
    assert causes & {"straggler", "exposed-communication", "gpu-idle"} == set()


def test_capture_slow_opens_at_a_step_that_the_host_has_not_begun(gpu):
    code = """
        import profrun, torch
        from gpu_work import occupy
        loss, marks = torch.zeros((), device="cuda"), []
        for step in range(90):
            occupy(10 if step < 30 else 40)
            marks.append(torch.cuda.Event()); marks[-1].record()
            if step >= 10: marks[-10].synchronize()
            profrun.step(loss=loss)
    """
    job = gpu.run("--capture-slow 2 --max-iterations 3", code=code)
    [(start, end, _)] = job.windows()
    assert (start > 40, end - start) == (True, 3)
    assert f"capturing steps {start}-{end - 1}" in job.err
    assert len(spans(job.trace(), "kernel")) >= 3


def test_a_window_without_kernels_says_that_cupti_was_held_and_fails_strict(gpu):
    gpu.need_simulation("lets a test take CUPTI away")
    env = {"SIM_FAIL": "cuptiSubscribe=39"}
    job = gpu.run("--strict --start 3 --end 6", "train.py steps=8", env=env, status=3)
    assert "CUPTI recorded no kernel in steps 3-5" in job.err


def test_an_old_cupti_ties_a_graphs_kernels_to_steps_only_in_its_first_session(gpu):
    gpu.need_simulation("has a CUPTI of a known version")
    code = """
        import profrun, torch
        x, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph): x.add_(1)
        for step in range(8):
            if step in (1, 5): profrun.start_profile()
            graph.replay()
            profrun.step()
            if step in (2, 6): profrun.stop_profile()
    """
    first, second = (
        each["gpu"] for each in gpu.run("--backend cupti", code=code).rank()["windows"]
    )
    assert [row["calls"] for each in (first, second) for row in each["kernels"]] == [2, 2]
    assert [[row["name"] for row in each["steps"]] for each in (first, second)] == [
        ["ProfilerStep#1", "ProfilerStep#2"],
        ["(in no step)"],
    ]


POSTED_RECEIVES = """
    import os, torch, torch.distributed as dist, profrun
    from gpu_work import occupy
    rank = int(os.environ["RANK"]); torch.cuda.set_device(rank)
    dist.init_process_group("nccl"); hosts = dist.new_group(backend="gloo")
    box = torch.zeros(4, device="cuda")
    dist.send(box, 0) if rank else dist.recv(box, 1)
    for step in range(40):
        if rank == 0 and step in (1, 11, 21): work = dist.irecv(box, 1)
        if rank == 0 and step in (10, 20): profrun.start_profile()
        if rank == 0 and step in (12, 22): profrun.stop_profile()
        if step in (4, 14, 38):
            dist.barrier(hosts)
            dist.send(box, 0) if rank else work.wait()
            torch.cuda.synchronize()
        occupy(2); profrun.step()
    dist.destroy_process_group()
"""


@pytest.mark.parametrize("backend", ["torch", "cupti", "cuda"])
def test_an_edge_is_put_off_while_a_receive_is_posted(gpu, backend):
    # The program learns that its receive has ended before profrun's waiting thread does.
    options, env = f"--start 3 --end 8 --backend {backend}", {"SIM_WAKE_MS": "10"}
    job = gpu.run(options, code=POSTED_RECEIVES, ranks=2, env=env)
    # The last receive outlasts the ten steps for which an end is put off.
    assert job.windows() == [(5, 8, backend), (10, 15, backend), (20, 32, backend)]
    blockage = "the GPU had work that did not end while the program stood still"
    assert re.search(
        f"capture began at step 5, not 3, because until then .*{blockage}", job.report()
    )
    assert f"the window ended at step 15, not 12, because until then {blockage}" in job.report()
    assert "the last records may be missing" in job.report()


ONE_POSTED_RECEIVE = """
    import os, subprocess, sys, time, torch, torch.distributed as dist, profrun
    origin, answered = sys.argv[1], int(sys.argv[2])
    rank = int(os.environ["RANK"]); torch.cuda.set_device(rank)
    dist.init_process_group("nccl"); hosts = dist.new_group(backend="gloo")
    box = torch.zeros(4, device="cuda")
    dist.send(box, 0) if rank else dist.recv(box, 1)
    for step in range(100):
        if rank == 0 and step == 58: work = dist.irecv(box, 1)
        if rank == 0 and step == 59 and origin != "slow":
            subprocess.run([origin, "ctl", "start", "--max-iterations", "10"], check=True)
        if step == answered:
            dist.barrier(hosts)
            dist.send(box, 0) if rank else work.wait()
        dist.barrier(hosts)
        time.sleep(0.3 if origin == "slow" and 60 <= step < 64 else 0.01)
        profrun.step()
    dist.destroy_process_group()
"""


@pytest.mark.parametrize(("origin", "answered"), [("ctl", 66), ("slow", 90)])
def test_the_wait_at_a_blocked_edge_is_in_no_ranks_step_time(gpu, origin, answered):
    options, argument = ("--capture-slow 10", "slow") if origin == "slow" else ("", PROFRUN)
    job = gpu.run(options, f"{argument} {answered}", code=ONE_POSTED_RECEIVE, ranks=2)
    assert "such as a posted receive" in job.report()
    # The wait lasts five seconds.
    assert all(job.fit(rank)["step_time_ms"]["max"] < 2500 for rank in (0, 1))
