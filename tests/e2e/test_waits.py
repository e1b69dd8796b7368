"""What counts as waiting for other ranks, on gloo."""

from events import from_agent
from events import job as made_up_job


def test_a_straggler_is_found_under_tensor_parallelism(space):
    code = """
        import time, torch, torch.distributed as dist
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
        dist.init_process_group("gloo")
        model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 8))
        parallelize_module(model, init_device_mesh("cpu", (2,)), {"0": ColwiseParallel(), "2": RowwiseParallel()})
        model[1].register_forward_hook(lambda *_: time.sleep(0.06 * dist.get_rank()))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in range(20):
            model(torch.ones(4, 8)).square().mean().backward()
            optimizer.step()
        dist.barrier(); dist.destroy_process_group()
    """
    job = space.run("-n 2", code=code)
    assert job.findings[0] == ("straggler", [1])
    assert job.fit(0)["ranges"]["wait"]["total_ms"] > 20 * 40


def test_a_rank_whose_waiting_was_not_seen_is_no_straggler(space):
    events = list(from_agent(made_up_job(lambda step, rank: {"data": 0.06 * (rank == 0)}, ranks=2)))
    for event in events:
        phases = event["agent"]["phases"]
        phases["forward"][1] += phases.pop("wait")[1]
    hellos = [{"event": "agent.hello", "rank": rank, "pid": 0} for rank in (0, 1)]
    assert space.send("--log-interval 0", hellos + events).findings == [("data", [0])]


def test_a_thread_that_saves_during_a_backward_pass_is_not_charged_to_training(space):
    code = """
        import io, threading, toy, torch
        model, optimizer = toy.model_and_optimizer()
        def save_meanwhile(gradient):
            saver = threading.Thread(target=torch.save, args=({}, io.BytesIO()))
            saver.start(); saver.join()
        model.bias.register_hook(save_meanwhile)
        for (batch,) in toy.loader(5):
            toy.loss_of(model, batch).backward(); optimizer.step()
    """
    ranges = space.run("", code=code).fit()["ranges"]
    assert (ranges["backward"]["calls"], "checkpoint" in ranges) == (5, False)


def test_collectives_still_compile_into_one_graph(space):
    code = """
        import torch, torch.distributed as dist
        from torch.distributed import _functional_collectives as functional
        dist.init_process_group("gloo")
        @torch.compile(backend="aot_eager", fullgraph=True)
        def summed(x):
            x = functional.wait_tensor(functional.all_reduce(x + 1, "sum", dist.group.WORLD))
            dist.all_reduce(x)
            return x * 2
        print(summed(torch.ones(1)).item())
        dist.destroy_process_group()
    """
    assert space.run("-n 1", code=code).out.split()[-1] == "4.0"
