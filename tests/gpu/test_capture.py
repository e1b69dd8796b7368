"""A window has the kernels of its steps, though the GPU is far behind when it opens and closes."""

import pytest

from harness import spans, steps_in

EDGES_IN_GRAPHS = """
    import profrun, torch
    from gpu_work import Stopwatch, occupy, save_truth
    occupy(1)
    graphs = []
    for step in range(12):
        if step in (3, 7):
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[-1]):
                occupy(10)
                profrun.step()
                occupy(10)
        else:
            occupy(1)
            profrun.step()
    stopwatch = Stopwatch()
    occupy(200)  # so that the GPU is busy until the host has launched all that follows
    for graph in graphs:
        graph.replay()
    stopwatch.mark()
    for graph in graphs:
        graph.replay()
        stopwatch.mark()
    save_truth(replay_ms=stopwatch.intervals_ms())
"""


def count_kernels(trace, name):
    return sum(name in event["name"] for event in spans(trace, "kernel"))


@pytest.mark.parametrize(("option", "backend"), [("", "torch"), ("--backend cupti", "cupti")])
def test_the_main_command_captures_the_kernels_of_steps_10_to_19(gpu, option, backend):
    ranks = range(min(gpu.machine.devices, 2))
    job = gpu.run(
        f"--start 10 --end 20 --ranks {','.join(map(str, ranks))} --strict {option}",
        "train.py steps=30 parallel=ddp markers=1",
        ranks=len(ranks),
        env=gpu.alone() if len(ranks) == 1 else None,
    )
    assert len(list(job.directory.glob("traces/*.json.gz"))) == len(ranks)
    for rank in ranks:
        assert job.windows(rank) == [(10, 20, backend)]
        trace = job.trace(rank)
        assert steps_in(trace) == list(range(10, 20))
        counts = [
            count_kernels(trace, name) for name in ("sin_kernel", "cos_kernel", "spin_kernel")
        ]
        assert counts == [20, 0, 20]
        assert count_kernels(trace, "AllReduce") == (10 if len(ranks) == 2 else 0)
        assert job.rank(rank)["windows"][0]["gpu"]["compute_us"] == pytest.approx(300e3, rel=0.05)
        assert gpu.truth(rank)["contexts"] == [rank]


@pytest.mark.parametrize("backend", ["torch", "cupti"])
def test_both_edges_wait_while_torch_records_a_graph(gpu, backend):
    job = gpu.run(f"--start 4 --end 8 --backend {backend}", code=EDGES_IN_GRAPHS)
    assert job.windows() == [(5, 9, backend)]
    assert gpu.truth()["replay_ms"] == pytest.approx([20, 20], rel=0.05)
