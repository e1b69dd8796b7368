"""advice.py JOB: a training job with one fault. Given profrun's advice in ADVICE, it follows that."""

import contextlib
import gc
import multiprocessing
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

ADVICE = os.environ.get("ADVICE", "")
WIDTH = 512

if threads := re.search(r"(?:set|and) OMP_NUM_THREADS=(\d+)", ADVICE):
    torch.set_num_threads(int(threads[1]))
if int(os.environ.get("WORLD_SIZE", 1)) > 1:
    dist.init_process_group("gloo")
model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(4)))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
BATCH = torch.randn(128, WIDTH)


def train(batch=BATCH):
    model(batch).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


class Samples(Dataset):
    def __init__(self, count, load=lambda: None):
        self.count, self.load = count, load

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.load()
        return BATCH[index % len(BATCH)]


def loader(samples, workers, size=128):
    if advised := re.search(r"num_workers=(\d+)", ADVICE.split(": ", 1)[-1]):
        workers = int(advised[1])
    persist = workers > 0 and "persistent_workers=True" in ADVICE
    return DataLoader(samples, size, num_workers=workers, persistent_workers=persist)


def epochs(count, batches):
    for _ in range(count):
        for batch in batches:
            train(batch)


def decode(size):
    return lambda: sum(range(size))


def slow_decoding():
    epochs(2, loader(Samples(128 * 40, decode(20_000)), 0))


def slow_storage():
    epochs(2, loader(Samples(128 * 50, lambda: time.sleep(2e-4)), 0))


def short_epochs():
    epochs(30, loader(Samples(128 * 6), 2))


def new_iterator():
    batches = loader(Samples(128 * 100), 2)
    kept = iter(batches) if ADVICE else None
    for _ in range(60):
        train(next(kept or iter(batches)))


def idle_workers():
    for batch, *_ in loader(TensorDataset(*torch.randn(6, 2400, WIDTH)), 4, size=4):
        train(batch)


def busy_workers():
    epochs(1, loader(Samples(128 * 250, decode(300 if ADVICE else 3000)), 2))


def too_many_threads():
    if not ADVICE:
        torch.set_num_threads(8 * len(os.sched_getaffinity(0)))
    for _ in range(200):
        train()


def empty_queue():
    def produce():
        while True:
            time.sleep(0.02)
            batches.put(np.zeros((128, WIDTH), "float32"))

    batches = multiprocessing.Queue(4)
    for _ in range(4 if ADVICE else 1):
        multiprocessing.Process(target=produce, daemon=True).start()
    for _ in range(150):
        train(torch.from_numpy(batches.get()))


def remote_logger():
    def upload():
        time.sleep(0.005)

    with ThreadPoolExecutor(1) as background:
        for _ in range(250):
            train()
            background.submit(upload) if ADVICE else upload()


def python_metric():
    for _ in range(250):
        train()
        (BATCH > 0).sum() if ADVICE else sum(x > 0 for row in BATCH.tolist() for x in row)


def many_objects():
    records = [[number] for number in range(2_000_000)]
    if ADVICE:
        gc.freeze()
        gc.set_threshold(1_000_000)
    for _ in range(200):
        train()
        records[:40_000] = [[number] for number in range(40_000)]


def saving():
    for step in range(300):
        train()
        if step % (50 if ADVICE else 2) == 0:
            torch.save(model.state_dict(), "saved.pt")


def slow_saving():
    import torch.distributed.checkpoint as checkpoint

    class RemoteWriter(checkpoint.FileSystemWriter):
        def finish(self, *arguments, **options):
            time.sleep(0.1)
            super().finish(*arguments, **options)

    save, pending = checkpoint.async_save if ADVICE else checkpoint.save, None
    for step in range(300):
        train()
        if step % 25 == 0:
            if ADVICE and pending:
                pending.result()
            pending = save(model.state_dict(), storage_writer=RemoteWriter("saved"))


def retained_graph():
    cell, state = nn.GRU(32, WIDTH // 4), None
    for _ in range(70):
        outputs, state = cell(torch.randn(4, 32, 32), state)
        outputs.square().mean().backward(retain_graph=not ADVICE)
        optimizer.step()
        state = state.detach() if ADVICE else state


def evaluating(batches):
    for step in range(150):
        train()
        if step % 15 == 14:
            model.eval()
            with torch.no_grad():
                for batch in batches:
                    getattr(model, "module", model)(batch)
            model.train()


def evaluation_workers():
    evaluating(loader(Samples(128 * 8), 6))


def lone_evaluation():
    global model
    model = nn.parallel.DistributedDataParallel(model)
    mine = 32 if ADVICE else 64 * (dist.get_rank() == 0)
    evaluating(loader(Samples(128 * mine), 0))


def accumulation():
    shared = nn.parallel.DistributedDataParallel(model)
    for _ in range(80):
        for part in range(8):
            with shared.no_sync() if ADVICE and part < 7 else contextlib.nullcontext():
                shared(BATCH[:2]).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def pipeline():
    from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

    advised = re.search(r"(\d+) micro-batches", ADVICE)
    stage = PipelineStage(model, dist.get_rank(), 2, torch.device("cpu"))
    schedule = ScheduleGPipe(stage, int(advised[1]) if advised else 1, nn.functional.mse_loss)
    batch = BATCH.repeat(8, 1)
    for _ in range(30):
        schedule.step(batch) if stage.is_first else schedule.step(target=batch)
        optimizer.step()
        optimizer.zero_grad()


globals()[sys.argv[1]]()
