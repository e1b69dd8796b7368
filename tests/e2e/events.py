"""Step events of made-up jobs, whose causes of slowness are known by construction."""

import random

HEALTHY = {"data": 0.001, "forward": 0.030, "backward": 0.060, "optimizer": 0.009}


def job(extra=lambda step, rank: {}, steps=100, ranks=4, jitter=0.02, seed=0, scale=1):
    """A step takes 100 ms, plus what `extra` adds to the phases of the slowest rank."""
    chance = random.Random(seed)
    for step in range(steps):
        timers = []
        for rank in range(ranks):
            own = {name: scale * time * chance.gauss(1, jitter) for name, time in HEALTHY.items()}
            for name, time in extra(step, rank).items():
                own[name] = own.get(name, 0) + time
            timers.append(own)
        duration = max(sum(own.values()) for own in timers)
        for rank, own in enumerate(timers):
            yield {
                "event": "step",
                "step": step,
                "rank": rank,
                "duration": duration,
                "wait": duration - sum(own.values()),
                "timers": own,
            }


def durations(seconds, **fields):
    return [{"event": "step", "duration": each, **fields} for each in seconds]


def from_agent(events, speed=lambda step, rank: 1, queued=lambda step, rank: 0, probe=None):
    """The same steps as an agent would send them, from a processor `speed` times slower."""
    by_step = {}
    for event in events:
        by_step.setdefault(event["step"], []).append(event)
    for step, turns in by_step.items():
        stretch = [speed(step, r) * (1 + queued(step, r)) for r in range(len(turns))]
        busy = [sum(turn["timers"].values()) * k for turn, k in zip(turns, stretch, strict=True)]
        for rank, turn in enumerate(turns):
            phases = {name: time * stretch[rank] for name, time in turn["timers"].items()}
            phases["wait"] = max(busy) - busy[rank]
            running = busy[rank] / (1 + queued(step, rank))
            cpu = [running, busy[rank] - running, 1e-6 * (probe or speed)(step, rank)]
            yield {
                "event": "step",
                "step": step,
                "rank": rank,
                "duration": max(busy),
                "agent": {
                    "phases": {name: [1, round(time * 1e9)] for name, time in phases.items()},
                    "cpu": [round(time * 1e9) for time in cpu],
                },
            }


def window(start, end, rank=0, saved=False):
    """What an agent says of a torch window that has closed."""
    update = {"event": "agent.window", "rank": rank, "id": "1", "backend": "torch", "reason": ""}
    yield {"event": "agent.hello", "rank": rank, "pid": 0}
    for state in ("open", "saved" if saved else "closed"):
        yield {**update, "state": state, "start": start, "end": end}
