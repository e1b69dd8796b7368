"""Prints the seconds for which closing a window of ten steps holds training up."""

import sys
import time

import torch

torch.set_num_threads(1)
layer = torch.nn.TransformerEncoderLayer(64, 4, 256, 0.0, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2)
optimizer = torch.optim.AdamW(model.parameters())


def train():
    for _ in range(10):
        model(torch.randn(16, 32, 64)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


train()
if sys.argv[1] == "profrun":
    import profrun

    profrun.start_profile()
    train()
    began = time.perf_counter()
    profrun.stop_profile()
else:
    with torch.profiler.profile() as profiler:
        train()
        began = time.perf_counter()
    profiler.export_chrome_trace("trace.json")
    profiler.key_averages().table()
print(time.perf_counter() - began)
