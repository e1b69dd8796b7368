"""Runs a fragment of a training loop, after a prelude that makes a model."""

import json
import textwrap

from harness import spans

PRELUDE = """
import time, torch
from toy import *
model, optimizer = model_and_optimizer()
losses = []
def update(batch, step):
    loss = loss_of(model, batch, step)
    optimizer.zero_grad(); loss.backward(); optimizer.step()
    losses.append(loss.item())
"""


def run_loop(space, options, loop):
    job = space.run(options, code=PRELUDE + textwrap.dedent(loop) + "\nsave_truth(losses=losses)")
    return job, json.loads((space.path / "truth-0.json").read_text())["losses"]


def worked_steps(trace):
    return sorted({int(e["name"][5:]) for e in spans(trace) if e["name"].startswith("work ")})
