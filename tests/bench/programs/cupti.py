"""Prints the CPU time for each CUPTI record, from its buffer to the launcher."""

import json
import time

import gpu

import profrun

LAUNCHES = 500_000
RECORDS = 2 * LAUNCHES

gpu.create_context(0)
profrun.start_profile()
before = time.process_time_ns() - time.thread_time_ns()
gpu.launch_many("_Z4gemmIfEvPT_", LAUNCHES)
began = time.thread_time_ns()
profrun.stop_profile()
closing = time.thread_time_ns() - began
# This waits until the window is saved.
profrun._native.yield_to_program_profiler()
elsewhere = time.process_time_ns() - time.thread_time_ns() - before
print(
    json.dumps(
        {"launches": LAUNCHES, "elsewhere": elsewhere / RECORDS, "closing": closing / RECORDS}
    )
)
