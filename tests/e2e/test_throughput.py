"""Tokens a second, TFLOP/s and MFU."""

import re

import pytest

from harness import PROGRAMS, PYTHON

JOB = ["--", PYTHON, PROGRAMS / "language_model.py"]
TOKENS = 3 * 4 * 128
WEIGHTS = 2 * 12 * 64 * 64 + 64 * 50
BIASES = 2 * 9 * 64
ATTENTION = 12 * 2 * 64 * 128


def per_second(fit, amount):
    return pytest.approx(amount / fit["step_time_ms"]["mean"] * 1e3, rel=1e-3)


def test_a_windows_operators_give_the_count_by_hand(space):
    job = space.run("--start", 3, "--end", 6, "--with-flops", "--peak-tflops", 0.5, *JOB)
    fit, flops = job.fit(), TOKENS * (6 * WEIGHTS + ATTENTION)
    assert (fit["tokens_per_step"], fit["tokens_source"]) == (TOKENS, "embedding")
    assert fit["tokens_per_second"] == per_second(fit, TOKENS)
    assert (fit["flops_per_step"], fit["flops_source"]) == (flops, "operators")
    assert fit["tflops_per_second"] == per_second(fit, flops / 1e12)
    assert fit["mfu_percent"] == per_second(fit, 100 * flops / 0.5e12)
    assert re.search(r"a step .*, \d+ tokens/s, [\d.]+ TFLOP/s, MFU [\d.]+%; captured", job.err)
    assert not any("token" in line or "flop" in line.lower() for line in job.lines)


@pytest.mark.parametrize(("arguments", "ranks"), [("compile", 1), ("ddp", 2)])
def test_without_a_window_the_parameters_give_an_estimate(space, arguments, ranks):
    job = space.run("-n", ranks, "--progress-format", "megatron", *JOB, arguments)
    fit = job.fit()
    assert fit["tokens_per_step"] == ranks * TOKENS
    assert fit["flops_per_step"] == 6 * (WEIGHTS + BIASES) * TOKENS
    assert fit["flops_source"] == "parameters"
    assert "mfu_percent" not in fit
    assert "--peak-tflops" in job.report()
    assert "throughput per GPU (TFLOP/s/GPU): " in job.out


SMALL_MODEL = """
import torch
from torch import nn
from torch.nn import functional
def unrolled(cell, h, state=0):
    for part in h.unbind(1):
        state = state + cell(part)
        for _ in range(200):
            state = state.tanh()
    return state
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(16, 8), nn.Embedding(16, 8)
        self.table = nn.Parameter(torch.ones(16, 8))
        self.head = nn.Linear(8, 16, bias=False)
    def forward(self, x):
        own, positions = functional.embedding(x, self.table), torch.arange(16).expand_as(x)
        return FORWARD(self, self.words(x) + self.positions(positions) + own).sum()
model = Model()
optimizer = torch.optim.SGD(model.parameters())
for _ in range(5):
    model(torch.randint(16, (4, 16))).backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("forward", "products"),
    [
        ("self.head(h)", 1),
        ("self.head(h) + functional.linear(h, self.words.weight)", 2),
        ("self.head(h) + h @ self.words.weight.T", 2),
        ("unrolled(self.head, h)", 1),
        ("torch.cat([self.head(part) for part in h.split(4, 1)])", 1),
        ("self.head(h.mean(1))", None),
        ("self.head(h) + self.head(2 * h)", None),
    ],
)
def test_the_estimate_holds_only_weights_that_each_token_meets_once(space, forward, products):
    fit = space.run("", code=f"FORWARD = lambda self, h: {forward}" + SMALL_MODEL).fit()
    assert fit["tokens_per_step"] == 4 * 16
    assert fit.get("flops_per_step") == (products and products * 6 * (8 * 16) * (4 * 16))


def test_a_table_that_is_cast_at_each_call_adds_up_its_tokens(space):
    code = """
import torch
table = torch.nn.Parameter(torch.ones(16, 8))
optimizer = torch.optim.SGD([table])
for _ in range(5):
    casts = [table.double(), table.double()]
    sum(torch.nn.functional.embedding(torch.ones(4, 3).long(), c).sum() for c in casts).backward()
    optimizer.step()
"""
    assert space.run("", code=code).fit()["tokens_per_step"] == 2 * 4 * 3


SEVERAL_LOOKUPS = """
import torch
from torch import nn
words, edges, head = nn.Embedding(16, 8), nn.Embedding(32, 8), nn.LazyLinear(16)
def deep(h):
    for _ in range(3000):
        h = h.tanh()
    return h
def cast(x):
    return nn.functional.embedding(x, words.weight.double()).float()
def translation(source, target):
    places = edges(torch.arange(6))
    return head(words(source) + places).sum() + head(words(target) + places).sum()
optimizer = torch.optim.SGD(words.parameters())
for _ in range(5):
    x, y = torch.randint(16, (2, 4, 6))
    (FORWARD).sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("forward", "batches"),
    [
        ("head(torch.cat([words(x.roll(k, 1)) for k in range(5)], -1))", 1),
        ("deep(words(x) + edges(x) + nn.functional.dropout(edges(y)))", 1),
        ("head(cast(x) + cast(y))", 1),
        ("sum(head(words(each) + words(each.roll(1, 1))) for each in (x, y))", 2),
        ("head(torch.cat([words(x), words(y)], 1))", 2),
        ("translation(x, y)", 2),
    ],
)
def test_lookups_that_are_joined_by_position_count_once(space, forward, batches):
    fit = space.run("", code=SEVERAL_LOOKUPS.replace("FORWARD", forward)).fit()
    assert fit["tokens_per_step"] == batches * 4 * 6


def steps(**metrics):
    return [
        {"event": "step", "duration": 0.5, "metrics": {name: of(n) for name, of in metrics.items()}}
        for n in range(6)
    ]


@pytest.mark.parametrize(
    "events",
    [
        steps(tokens=lambda n: 1000),
        [{"event": "metric", "name": "tokens", "value": 500}, *steps(tokens=lambda n: 500)[:1]] * 6,
        steps(consumed_tokens=lambda n: 70_000 + 1000 * n),
        steps(tokens_per_second=lambda n: 2000),
    ],
)
def test_logged_tokens_count(space, events):
    fit = space.send("", events).fit()
    assert (fit["tokens_per_second"], fit["tokens_source"]) == (pytest.approx(2000), "logged")
    assert "tflops_per_second" not in fit


def test_a_gate_can_hold_mfu(space):
    options = ["--peak-tflops", "400", "--fail-if", "mfu_percent<30"]
    job = space.send(options, steps(tflops=lambda n: 100), status=3)
    assert "mfu_percent is 25 on rank 0" in job.err


def test_what_is_not_known_is_absent(space):
    job = space.send("--peak-tflops 100", steps(consumed_tokens=lambda n: 5))
    assert not any(re.search("token|flop|mfu", key) for key in job.fit())
