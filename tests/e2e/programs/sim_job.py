"""Tries the simulated device with PyTorch's CUDA wheel, and writes what it saw to rank-N.json.

The wheel takes seconds to import, so one run makes all the observations of its kind: `alone`, or
`together` for four ranks. Times are the device's, in milliseconds.
"""

import ctypes
import json
import os
import sys
import threading
from pathlib import Path

import torch
import torch.distributed as dist

RANK = int(os.environ.get("RANK", 0))
runtime = ctypes.CDLL("libcudart.so.13")


def work(milliseconds):
    torch.cuda._sleep(int(milliseconds * 1e6))


def mark():
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def device_time(queue_work, before=lambda: None):
    """A graph queues all of the work at once, so that the host's pauses do not count."""
    graph = torch.cuda.CUDAGraph()
    start, end = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
    with torch.cuda.graph(graph):
        before()
        start.record()
        queue_work()
        end.record()
    graph.replay()
    torch.cuda.synchronize()
    return start.elapsed_time(end)


def failure_of(action):
    try:
        action()
    except RuntimeError as error:
        return f"{type(error).__name__}: {error}"
    return None


def contexts():
    return [i for i in range(torch.cuda.device_count()) if torch._C._cuda_hasPrimaryContext(i)]


def on_gpu(*values):
    return torch.tensor(values, device="cuda")


def contexts_made_by_other_threads():
    """A new thread is on device 0, which has no context until something creates one."""
    event, seen = mark(), {}
    event.synchronize()
    handle, milliseconds = ctypes.c_void_p(event.cuda_event), ctypes.pointer(ctypes.c_float())
    for name, arguments in [
        ("cudaEventQuery", [handle]),
        ("cudaEventSynchronize", [handle]),
        ("cudaEventElapsedTime", [milliseconds, handle, handle]),
    ]:
        thread = threading.Thread(target=runtime[name], args=arguments)
        thread.start()
        thread.join()
        seen[name] = contexts()
    return seen


def streams():
    def forked():
        main, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(main)
        work(20)
        with torch.cuda.stream(side):
            work(30)
        main.wait_stream(side)

    return {"serial": device_time(lambda: (work(20), work(30))), "forked": device_time(forked)}


def launch_queue():
    """The last of these launches finds the queue full, and waits for the first."""
    torch.cuda.synchronize()
    work(100)
    first = mark()
    for _ in range(int(os.environ["SIM_QUEUE"])):
        work(0.001)
    return first.query()


def call_counts():
    event = mark()
    names = [b"cudaEventQuery", b"cudaDeviceSynchronize", b""]
    before = [runtime.sim_calls(name) for name in names]
    for _ in range(5):
        runtime.cudaEventQuery(ctypes.c_void_p(event.cuda_event))
    return [runtime.sim_calls(name) - count for name, count in zip(names, before, strict=True)]


def values():
    loss = torch.full((), 2.5, device="cuda")
    return [(loss / 2).double().item(), on_gpu(1, 2, 3).sum().item(), loss.expand(9).sum().item()]


def memory():
    def allocate(*mebibytes):
        return [torch.empty(each << 20, dtype=torch.uint8, device="cuda") for each in mebibytes]

    return [failure_of(lambda: allocate(60, 60)), failure_of(lambda: allocate(90))]


def kineto():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work(2)
        work(3)
    with torch.profiler.profile() as profile:
        work(1)
        graph.replay()
    return sorted(each.device_time / 1e3 for each in profile.events() if "spin" in each.name)


def after_fork():
    if (child := os.fork()) == 0:
        os._exit(runtime.cudaGetDevice(ctypes.pointer(ctypes.c_int())))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def unfinished_work():
    """Last, since the stream is busy for an hour."""
    work(3_600_000)
    return mark().query()


def collectives():
    summed, largest, root = on_gpu(RANK + 0.5), on_gpu(RANK), on_gpu(10 * RANK)
    gathered, part, exchanged = on_gpu(0, 0, 0, 0), on_gpu(0), on_gpu(0, 0, 0, 0)
    dist.all_reduce(summed)
    dist.reduce(largest, 0, dist.ReduceOp.MAX)
    dist.broadcast(root, 2)
    dist.all_gather_into_tensor(gathered, on_gpu(RANK))
    dist.reduce_scatter_tensor(part, on_gpu(1, 2, 3, 4))
    dist.all_to_all_single(exchanged, on_gpu(*(10 * RANK + peer for peer in range(4))))
    return [each.tolist() for each in (summed, largest, root, gathered, part, exchanged)]


def objects():
    gathered, shared = [None] * 4, [f"from {RANK}"]
    dist.all_gather_object(gathered, "x" * (0, 300, 7, 20)[RANK])
    dist.broadcast_object_list(shared, 3)
    return [[len(each) for each in gathered], shared]


def subgroups():
    """With a device bound to the process group, torch makes these by ncclCommSplit."""
    evens, odds = dist.new_group([0, 2]), dist.new_group([1, 3])
    total = on_gpu(RANK)
    dist.all_reduce(total, group=odds if RANK % 2 else evens)
    return total.item()


def ring():
    received = on_gpu(-1)
    sending = dist.P2POp(dist.isend, on_gpu(RANK), (RANK + 1) % 4)
    for each in dist.batch_isend_irecv([sending, dist.P2POp(dist.irecv, received, (RANK - 1) % 4)]):
        each.wait()
    return received.item()


def waiting():
    """Rank 1 is 40 ms late for the second of two collectives."""
    tensor = on_gpu(0)

    def reduce_late():
        work(40 * (RANK == 1))
        dist.all_reduce(tensor)

    return device_time(reduce_late, before=lambda: dist.all_reduce(tensor))


def train(module, step):
    """The shape of the module's first gradient on this rank, after two steps."""
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    for _ in range(2):
        optimizer.zero_grad()
        step(torch.zeros(8, 16, device="cuda"))
        optimizer.step()
    gradient = next(module.parameters()).grad
    return list(getattr(gradient, "_local_tensor", gradient).shape)


def parallel_training():
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B
    from torch.distributed.tensor.parallel import RowwiseParallel, parallelize_module

    ddp, fsdp, tensor, stage = (torch.nn.Linear(16, 16).cuda() for _ in range(4))
    ddp = torch.nn.parallel.DistributedDataParallel(ddp)
    fully_shard(fsdp)
    parallelize_module(tensor, dist.init_device_mesh("cuda", (4,)), RowwiseParallel())
    pipeline = PipelineStage(stage, RANK, 4, torch.device("cuda", RANK))
    schedule = Schedule1F1B(pipeline, 4, loss_fn=lambda output, _: output.sum())
    return {
        "ddp": train(ddp, lambda batch: ddp(batch).sum().backward()),
        "fsdp": train(fsdp, lambda batch: fsdp(batch).sum().backward()),
        "tensor": train(tensor, lambda batch: tensor(batch[:, :4]).sum().backward()),
        "pipeline": train(stage, lambda batch: schedule.step(*[batch][RANK:], target=batch)),
    }


def absent_peers():
    """Rank 0 alone calls a collective, which stays unfinished until its group is aborted."""
    group = dist.new_group()
    dist.barrier(group)
    if RANK != 0:
        return None
    dist.all_reduce(on_gpu(0), group=group)
    event = mark()
    before = event.query()
    dist.distributed_c10d._abort_process_group(group)
    event.synchronize()
    return [before, event.query()]


def observe(*observers):
    seen = {observer.__name__: observer() for observer in observers}
    Path(f"rank-{RANK}.json").write_text(json.dumps(seen))


if sys.argv[1] == "alone":
    torch.cuda.set_device(1)
    first = (contexts_made_by_other_threads, streams, launch_queue, call_counts, values)
    observe(*first, memory, kineto, after_fork, unfinished_work)
    torch.fft.fft(torch.zeros(8, device="cuda"))
else:
    torch.cuda.set_device(RANK)
    store, device = dist.FileStore("store", 4), torch.device("cuda", RANK)
    dist.init_process_group("nccl", store=store, rank=RANK, world_size=4, device_id=device)
    first = (collectives, objects, ring, waiting, parallel_training)
    observe(*first, subgroups, absent_peers, contexts)
    dist.destroy_process_group()
