"""profrun -o run --run-id format-1-gpu -n 2 --start 20 --end 22 --ranks 0,1 -- python job.py"""

import os
import time

import torch


def augment(batch):
    until = time.perf_counter() + 0.02
    while time.perf_counter() < until:
        pass
    return batch


rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
torch.distributed.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step, batch in enumerate(torch.utils.data.DataLoader(torch.ones(800, 256), 8)):
    model(augment(batch).cuda()).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    if (rank, step) == (1, 60):
        raise KeyError("label")
