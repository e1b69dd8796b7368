"""Real gloo ranks that all-reduce at every step. Usage: faulty_job.py none|raise|kill|sleep"""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist
import toy

FAULT = sys.argv[1]


def fail(rank):
    if (FAULT, rank) == ("raise", 1):
        raise ValueError("a bad batch")
    if (FAULT, rank) == ("kill", 1):
        os.kill(os.getpid(), signal.SIGKILL)
    if (FAULT, rank) == ("sleep", 2):
        time.sleep(100)


def train(rank, ranks, rendezvous):
    dist.init_process_group("gloo", rendezvous, rank=rank, world_size=ranks)
    try:
        model, optimizer = toy.model_and_optimizer()
        for step, (batch,) in enumerate(toy.loader(20)):
            toy.loss_of(model, batch).backward()
            if step == 5:
                fail(rank)
            dist.all_reduce(model.bias.grad)
            optimizer.step()
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    for names in (
        ("RANK", "WORLD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_NTASKS"),
    ):
        if names[0] in os.environ:
            shared = "env://" if "MASTER_PORT" in os.environ else f"file://{os.getcwd()}/rendezvous"
            train(*(int(os.environ[name]) for name in names), shared)
            break
    else:
        torch.multiprocessing.spawn(train, (2, f"file://{os.getcwd()}/rendezvous"), nprocs=2)
