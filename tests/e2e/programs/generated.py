"""Makes a training loop of random parts, and prints all that it does. Usage: generated.py SEED"""

import collections
import dataclasses
import os
import random
import sys
import warnings

import generated_life
import torch
from generated_life import STEPS
from torch.utils.data import DataLoader

draw = random.Random(int(sys.argv[1]))
torch.manual_seed(0)
# Whether a thread that has just been joined still counts is a matter of chance.
warnings.filterwarnings("ignore", ".*multi-threaded, use of fork")


class Growing(dict):
    def __getattr__(self, key):
        if key.startswith("__"):
            raise AttributeError(key)
        return self.setdefault(key, Growing())


class Strict(dict):
    __getattr__ = dict.__getitem__


class Loud(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, *args, **kwargs):
        print("dispatched", function.__name__)
        return super().__torch_function__(function, *args, **kwargs)


@dataclasses.dataclass
class Lazy:
    x: torch.Tensor
    shape = property(lambda self: sys.exit("nobody asks for the shape"))


class Data(torch.utils.data.Dataset):
    def __len__(self):
        print("length", torch.rand(1).item())
        return 7

    def __getitem__(self, index):
        return torch.full((4,), index / 7)


class Closure:
    def __init__(self, function):
        self.function = function

    def __call__(self):
        return self.function()


class Inspecting(torch.optim.SGD):
    def step(self, closure=None):
        print("closure", type(closure).__name__, getattr(closure, "__name__", None))
        return super().step(closure)


#: How to make a batch of a tensor, and how to get the tensor back.
BATCHES = [
    (lambda x: x, lambda batch: batch),
    (lambda x: Growing(x=x), lambda batch: print(list(batch)) or batch["x"]),
    (lambda x: Strict(x=x), lambda batch: batch.x),
    (Lazy, lambda batch: batch.x),
    (lambda x: x.as_subclass(Loud), lambda batch: batch),
    (lambda x: ([], None, x), lambda batch: batch[2]),
    (lambda x: collections.UserDict(n=torch.tensor(1), x=x), lambda batch: batch["x"]),
    (lambda x: torch.nested.nested_tensor(list(x)), lambda batch: torch.stack(batch.unbind())),
]


def fork(leave):
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        torch.save(model.state_dict(), "checkpoint.pt")
        leave(3)
    print("child", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def train_step(batch):
    def compute():
        optimizer.zero_grad()
        loss = model(unpack(batch)).square().mean()
        loss.backward()
        return loss

    if closure_kind is None:
        loss = compute()
        optimizer.step()
    else:
        loss = optimizer.step(closure_kind(compute))
    print(loss.item().hex())


pack, unpack = BATCHES[int(sys.argv[1]) % len(BATCHES)]
closure_kind = draw.choice([None, lambda function: function, Closure])
optimizers = [torch.optim.SGD, torch.optim.Adam, Inspecting] + [torch.optim.LBFGS] * bool(
    closure_kind
)
model = torch.nn.Linear(4, 1)
optimizer = draw.choice(optimizers)(model.parameters(), lr=0.01)
loader = DataLoader(Data(), 2, draw.random() < 0.5, collate_fn=lambda rows: pack(torch.stack(rows)))
batches = (batch for _ in range(STEPS) for batch in loader)
forks = {draw.randrange(STEPS): sys.exit, draw.randrange(STEPS): os._exit}


def step(number):
    draw.choice(places)(lambda: train_step(next(batches)))
    if number in forks:
        fork(forks[number])


places = generated_life.draw_places(draw)
generated_life.live(draw, step, lambda: print(torch.rand(1).item()), torch.profiler.record_function)
