"""Saves the line from which the program made each call into torch.

torch's profiler records those lines, and leaves them out of its export. There, a function has only
the line on which it was when it began, or when the profiler did.
"""

from __future__ import annotations

import json
import os
import threading
from typing import Any


def _is_library(name: str) -> bool:
    """As in lib/analysis/trace/operators.cpp."""
    return name.startswith(("<", "torch/", "nn.Module")) or "profrun/_" in name


def save(profiler: Any, path: str) -> None:
    """Write a trace with a span for each such call on this thread, which has stopped `profiler`."""
    pending = list(profiler.profiler.kineto_results.experimental_event_tree())
    base = min((event.start_time_ns for event in pending), default=0)
    own_thread, spans = None, []
    while pending:
        event = pending.pop()
        name = event.name
        if name.startswith("aten::"):
            continue
        pending += event.children
        caller = getattr(event.extra_fields, "caller", None)
        if caller is None or not _is_library(name):
            continue
        if name.endswith("): stop_trace"):
            own_thread = event.start_tid
        if not _is_library(caller.file_name) and event.duration_time_ns > 0:
            span = {
                "ph": "X",
                "cat": "python_function",
                "name": f"Line {caller.file_name}({caller.line_number}): {caller.function_name}",
                "tid": threading.get_native_id(),
                "ts": (event.start_time_ns - base) / 1000,
                "dur": event.duration_time_ns / 1000,
            }
            spans.append((event.start_tid, span))
    own = [span for thread, span in spans if thread == own_thread]
    # A file that is cut short would cost the whole trace.
    with open(path + ".draft", "w") as file:
        file.write(json.dumps({"baseTimeNanoseconds": base, "traceEvents": own}))
    os.replace(path + ".draft", path)
