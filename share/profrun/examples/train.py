"""A small language model, trained with DDP on two ranks. It knows nothing of profrun.

    profrun --start 10 --end 20 --ranks 0,1 -- python train.py

It starts both ranks itself, unless a launcher has set RANK. It uses GPUs if there are enough.
"""

import os
import tempfile

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.multiprocessing.spawn import spawn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

STEPS, BATCH, LENGTH, WORDS, WIDTH = 30, 16, 32, 100, 64


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.block = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0.0, batch_first=True)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, device=tokens.device)
        logits: Tensor = self.head(self.block(self.embedding(tokens), mask, is_causal=True))
        return logits


def corpus(size: int) -> TensorDataset:
    """Each word is the one before it plus seven."""
    text = (torch.randint(WORDS, (size, 1)) + 7 * torch.arange(LENGTH + 1)) % WORDS
    return TensorDataset(text[:, :-1], text[:, 1:])


def train(rank: int, ranks: int, rendezvous: str) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    device = torch.device("cpu")
    if torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", ranks)):
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", rank)))
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, rendezvous, rank=rank, world_size=ranks)

    data = corpus(STEPS * BATCH * ranks)
    model = DistributedDataParallel(Model().to(device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for tokens, targets in DataLoader(data, BATCH, sampler=DistributedSampler(data)):
        logits = model(tokens.to(device))
        loss = nn.functional.cross_entropy(logits.transpose(1, 2), targets.to(device))
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    if "RANK" in os.environ:
        train(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), "env://")
    else:
        with tempfile.TemporaryDirectory() as folder:
            spawn(train, (2, f"file://{folder}/rendezvous"), nprocs=2)  # type: ignore[no-untyped-call]
