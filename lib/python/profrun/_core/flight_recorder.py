"""Dumps torch's record of this rank's collectives: see lib/analysis/failure/flight_record.hpp."""

from __future__ import annotations

import json
import sys

from profrun._core import job_device


def dump() -> bytes:
    """Empty if there is no record. It asks CUDA about events, so it may block on a wedged driver."""
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    if c10d is None or not c10d.is_initialized():
        return b""
    # gloo's dump has no usable list of a group's members.
    groups = c10d._world.pg_names.copy()
    members = {name: c10d.get_process_group_ranks(group) for group, name in groups.items()}
    lines = [json.dumps(members).encode()]
    native = sys.modules["torch"]._C._distributed_c10d
    if hasattr(native, "_dump_fr_trace_json"):
        lines.append(native._dump_fr_trace_json(True, False))
    if hasattr(native, "_dump_nccl_trace_json") and job_device.find() is not None:
        # Even asking about an older event breaks a graph that is being recorded.
        with job_device.made_current(), job_device.querying:
            if job_device.captures:
                return b""
            lines.append(native._dump_nccl_trace_json(True, False))
    return b"\n".join(lines)
