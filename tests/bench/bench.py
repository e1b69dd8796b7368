"""Measures profrun beside a peer, in one run, and prints each ratio. Usage: bench.py [NAME...]"""

import os
import sys
import tempfile

import agent
import flight_recorder
import gpu_steps
import launcher
import nodes
import reports
import sampler
import verdicts
from measure import Skipped

BENCHMARKS = {
    "api": agent.api,
    "hooks": agent.hooks,
    "gpu-ddp": gpu_steps.ddp,
    "gpu-fsdp": gpu_steps.fsdp,
    "window": agent.window,
    "cupti": agent.cupti,
    "start-up": launcher.start_up,
    "launch": launcher.launch,
    "intake": launcher.intake,
    "long-run": launcher.long_run,
    "sampler": sampler.cpu,
    "sampler-memory": sampler.memory,
    "shares": sampler.shares,
    "ranks": reports.many_ranks,
    "nodes": nodes.many_launchers,
    "traces": reports.traces,
    "dumps": flight_recorder.dumps,
    "findings": verdicts.findings,
    "exam": verdicts.exam,
    "cures": verdicts.cures,
    "advice": verdicts.advice,
    "compare": verdicts.compare,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"no such benchmark: {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                BENCHMARKS[name]()
            except Skipped as why:
                print(f"{name}: skipped, since {why}")
