"""One rank of a job on the simulated device. Usage: gpu_step.py ddp|fsdp STEPS first|second

Two such jobs take turns, step by step, with the same ranks on the same core. Each rank saves the
hook clock's time and the CUDA calls of each of its steps, to TURN-RANK.json.
"""

import gc
import json
import os
import sys
from pathlib import Path

import hook_clock
import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import AllgatherOptions
from torch.distributed.fsdp import fully_shard
from torch.distributed.fsdp._fully_shard._fsdp_state import FSDPState
from torch.utils.data import DataLoader

from gpu_work import RANK, cuda_calls, occupy

# FSDP2 gathers each for both passes and reduces it once; the root adds two collectives.
SHARDED_LAYERS = 66
# profrun hooks these at the first step on a GPU, and torch calls them deep inside the passes.
HOOKED = (
    (dist.ProcessGroup, "_allgather_base"),
    (dist.ProcessGroup, "_reduce_scatter_base"),
    (torch.cuda.Event, "wait"),
)
STEP_MS = 100
CHECKED_STEP = 3
kind, steps, turn = sys.argv[1], int(sys.argv[2]), sys.argv[3]


class Optimizer(torch.optim.Optimizer):
    """It is hooked like any other, and has no work of its own to add noise."""

    def step(self):
        pass


def call_collective(group, name, output, source, options):
    """What torch's functions come down to. Their checks would drown the hooks in noise."""
    options.asyncOp = False
    ran = hook_clock.switch(True)
    getattr(group, name)(output, source, options)
    hook_clock.switch(ran)


def all_gather(output, source, group, async_op):
    call_collective(group, "_allgather_base", output, source, AllgatherOptions())


def reduce_scatter(output, input, group, op, async_op):
    options = dist.ReduceScatterOptions()
    options.reduceOp = op
    call_collective(group, "_reduce_scatter_base", output, input, options)


def make_model():
    count = SHARDED_LAYERS if kind == "fsdp" else 3
    layers = [torch.nn.Linear(8, 8, bias=False) for _ in range(count)]
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), *layers).cuda()
    if kind == "ddp":
        return torch.nn.parallel.DistributedDataParallel(model, init_sync=False)
    for module in (*layers, model):
        fully_shard(module)
    return model


def on_first_gradient(_):
    """On autograd's thread, after the hooks of the loss."""
    hook_clock.switch(False)
    hook_clock.check(step == CHECKED_STEP)


def on_last_gradient(_):
    """The callbacks that end the backward pass follow."""
    hook_clock.switch(True)


def train_step():
    hook_clock.switch(True)
    next(batches)
    hook_clock.switch(False)
    occupy(STEP_MS)
    batch = zeros.clone()
    batch.register_hook(on_last_gradient)
    output = model(batch).view(-1)
    output.register_hook(on_first_gradient)
    loss = output.sum()
    hook_clock.switch(True)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    hook_clock.switch(False)
    for parameter in parameters:
        parameter.grad = None


def reading():
    collectives = dist.group.WORLD._get_sequence_number_for_group()
    return hook_clock.total_ns / 1e3, cuda_calls(""), collectives


cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, {cores[RANK % len(cores)]})
for owner, name in (*HOOKED, (FSDPState, "_root_post_backward_final_callback")):
    hook_clock.set_during(owner, name, runs=False)
torch.cuda.set_device(RANK)
if kind == "fsdp":
    # FSDP2 has no Work to wait for, so this only stops NCCL's watchdog, whose thousands of CUDA
    # calls come at times of their own.
    os.environ["TORCH_NCCL_BLOCKING_WAIT"] = "1"
dist.init_process_group("nccl")
model, zeros = make_model(), torch.zeros(8, 8, device="cuda", requires_grad=True)
parameters = list(model.parameters())
optimizer = Optimizer([zeros], {"lr": 0.1})
batches = iter(DataLoader(range(steps), None))

other = "second" if turn == "first" else "first"
own_turns, other_turns = (os.open(f"{each}-{RANK}.fifo", os.O_RDWR) for each in (turn, other))
if turn == "first":
    os.write(own_turns, b".")

rows = []
for step in range(steps):
    if step == CHECKED_STEP - 1:
        # The clock starts in the callers, since profrun swaps its hooks in and out.
        hook_clock.set_during(torch.cuda.Stream, "wait_event", runs=True)
        dist.all_gather_into_tensor, dist.reduce_scatter_tensor = all_gather, reduce_scatter
        hook_clock.run_in_collectors_callbacks()
        gc.freeze()
    os.read(own_turns, 1)
    hook_clock.check(step == CHECKED_STEP)
    before = reading()
    train_step()
    rows.append([after - earlier for after, earlier in zip(reading(), before, strict=True)])
    hook_clock.check(False)
    os.write(other_turns, b".")
    torch.cuda.synchronize()
assert not hook_clock.missed, f"the clock stood in these hooks: {hook_clock.missed}"
Path(f"{turn}-{RANK}.json").write_text(json.dumps(rows))
dist.destroy_process_group()
