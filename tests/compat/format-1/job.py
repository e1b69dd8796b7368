"""profrun -o run --run-id format-1 -n 2 --start 3 --end 4 --ranks 0,1 --fail-if 'steps>9' -- python job.py"""

import os
import time

import torch

import profrun

torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step, batch in enumerate(torch.utils.data.DataLoader(torch.ones(20, 4))):
    with profrun.range("augment"):
        time.sleep(0.01 + 0.02 * torch.distributed.get_rank())
    model(batch).square().sum().backward()
    profrun.log(note="text", norm=float("inf") if step == 18 else 1)
    optimizer.step()
    optimizer.zero_grad()
with open(os.environ["PROFRUN_PIPE"], "w") as pipe:
    pipe.write('not JSON\n{"event":"step","stage":"test","duration":0.5}\n')
print("done")
torch.distributed.destroy_process_group()
