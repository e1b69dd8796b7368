"""Prints what the tests must know of this machine's GPUs, as JSON."""

import json

import torch

CYCLES = 100_000_000


def sleep_ms():
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    torch.cuda._sleep(CYCLES)
    end.record()
    end.synchronize()
    return start.elapsed_time(end)


found = {
    "is_simulated": "simulated" in torch.cuda.get_device_name().lower(),
    "devices": torch.cuda.device_count(),
    # The first rounds load the kernel and wake the clock.
    "sleep_cycles_per_ms": CYCLES / min(sleep_ms() for _ in range(10)),
}
print(json.dumps(found))
