"""A tiny model, and batches that show in a trace which step used them."""

import json
import os

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)


def model_and_optimizer(kind=torch.optim.SGD, lr=0.1):
    model = nn.Linear(4, 1)
    return model, kind(model.parameters(), lr=lr)


def loader(batches, size=2, **options):
    return DataLoader(TensorDataset(torch.randn(batches * size, 4)), size, **options)


def loss_of(model, batch, step=None):
    if step is None:
        return model(batch).square().mean()
    with torch.profiler.record_function(f"work {step}"):
        return loss_of(model, batch)


def train(steps, each=lambda step: None):
    model, optimizer = model_and_optimizer()
    for step, (batch,) in enumerate(loader(steps)):
        loss_of(model, batch, step).backward()
        optimizer.step()
        each(step)
    return model


def save_truth(**values):
    with open(f"truth-{os.environ.get('RANK', '0')}.json", "w") as file:
        json.dump(values, file)
