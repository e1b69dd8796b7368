"""3 ordinary steps of 30 ms, then 200 replays of such a step as a CUDA graph.

With `own`, it calls profrun.step() and never waits for the GPU. Otherwise it reads each loss.
"""

import gc
import sys

import torch
from torch.utils.data import DataLoader

from gpu_work import Stopwatch, occupy, save_truth

counts_its_steps = "own" in sys.argv
if counts_its_steps:
    import profrun

model, batch = torch.nn.Linear(64, 64).cuda(), torch.zeros(8, 64, device="cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def update():
    optimizer.zero_grad()
    loss = model(batch).sum()
    occupy(30)
    loss.backward()
    optimizer.step()
    return loss.detach()


side_stream = torch.cuda.Stream()
side_stream.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side_stream):
    for _ in range(3):
        loss = update()
        if counts_its_steps:
            profrun.step(loss=loss)
torch.cuda.synchronize()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loss = update()

gc.freeze()
stopwatch = Stopwatch()
stopwatch.mark()
for _ in DataLoader(range(200), None):
    graph.replay()
    if counts_its_steps:
        profrun.step(loss=loss)
    else:
        loss.item()
    stopwatch.mark()
save_truth(work_ms=30, step_ms=stopwatch.intervals_ms())
