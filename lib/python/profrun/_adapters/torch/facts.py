"""Reports the settings and counters that findings and their advice rest on.

lib/stats/facts.hpp says what each means.
"""

from __future__ import annotations

import math
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

from profrun import _native
from profrun._adapters.torch import model_facts, parallelism
from profrun._adapters.torch.shared import torch
from profrun._core import job_device, lifetime, notebook_cells, parameters, versions
from profrun._core.inspection import stored, unobserved
from profrun._core.warnings import warn_of
from profrun._native import driver

Facts = dict[str, float | str]

_BYTES_BY_TYPE = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2}

_reported: Facts = {}
_loader: Facts = {}


class _Trained:
    count: int | None = None
    changes = 0


def note_loader(iterator: Any) -> None:
    """The first loader to be iterated with gradients on is taken for the one that trains."""
    if not _loader and torch.is_grad_enabled():
        _loader["loader_workers"] = stored(iterator, "_num_workers") or 0
        _loader["persistent_workers"] = bool(stored(iterator, "_persistent_workers"))


def _trained_set() -> Facts:
    count = unobserved(parameters.count_trained)
    _Trained.changes += _Trained.count not in (None, count)
    _Trained.count = count
    return {"trained_set": _Trained.changes}


def _settings() -> Facts:
    return {
        **_loader,
        **parallelism.pipeline,
        "versions": versions.text(),
        "threads": torch.get_num_threads(),
        "cores": len(os.sched_getaffinity(0)),
        "explicit_collections": driver.explicit_collections(),
        "anomaly_detection": torch.is_anomaly_enabled(),
        "launch_blocking": job_device.index is not None
        and os.environ.get("CUDA_LAUNCH_BLOCKING") == "1",
        "has_one_channel": job_device.index is not None
        and os.environ.get("CUDA_DEVICE_MAX_CONNECTIONS") == "1",
        "distributed_debug": os.environ.get("TORCH_DISTRIBUTED_DEBUG") == "DETAIL",
    }


def _gpu_memory() -> Facts:
    """The peaks are only read, since the program may use them too."""
    if job_device.index is None or job_device.captures:
        return {}
    counters = torch._C._cuda_memoryStats(job_device.index)
    allocated, reserved = counters["allocated_bytes"]["all"], counters["reserved_bytes"]["all"]
    return {
        "gpu_allocated_bytes": allocated["current"],
        "gpu_peak_allocated_bytes": allocated["peak"],
        "gpu_peak_reserved_bytes": reserved["peak"],
    }


def _recorded_collectives() -> list[dict[str, Any]]:
    """NCCL's dump asks CUDA about the events of the groups' work, so the groups must be whole."""
    distributed = torch.distributed
    if not distributed.is_available() or not distributed.is_initialized() or job_device.captures:
        return []
    name = "_dump_fr_trace" if job_device.index is None else "_dump_nccl_trace"
    if (dump := getattr(torch._C._distributed_c10d, name, None)) is None:
        return []
    with job_device.made_current():
        return list(pickle.loads(dump(True, False, False)).get("entries", ()))


def _collectives() -> Facts:
    """Over the middle half of the flight recorder, which leaves out the job's set-up and its end."""
    entries = _recorded_collectives()
    middle = entries[len(entries) // 4 : len(entries) * 3 // 4]
    if len(middle) < 8:
        return {}
    seconds = max(middle[-1]["time_created_ns"] - middle[0]["time_created_ns"], 1) / 1e9
    size = sum(
        math.prod(shape) * _BYTES_BY_TYPE.get(dtype, 1)
        for entry in middle[1:]
        for shape, dtype in zip(entry["input_sizes"], entry["input_dtypes"], strict=False)
    )
    return {
        "collectives_per_second": (len(middle) - 1) / seconds,
        "collective_bytes_per_second": size / seconds,
    }


def _report(*sources: Callable[[], Facts]) -> None:
    news: Facts = {}
    for source in sources:
        try:
            news.update(source().items() - _reported.items())
        except Exception as error:
            warn_of(error, "some of the job's settings and counters could not be read")
    if news:
        _reported.update(news)
        _native.report_facts(news)


def report_model() -> None:
    """For a framework's adapter, before the end of a step whose figures it has changed."""
    _report(model_facts.facts)


def report_at_end() -> None:
    has_failed = getattr(sys, "last_value", None) is not None or sys.exc_info()[0] is not None
    if driver.has_trained() and not has_failed:
        _report(_settings, _gpu_memory, _collectives)


def _report_now_and_then() -> None:
    _report(_settings, _trained_set, _gpu_memory, model_facts.facts)
    notebook_cells.save()


def install() -> None:
    driver.call_now_and_then(_report_now_and_then)
    lifetime.at_exit(report_at_end)
    os.register_at_fork(after_in_child=_reported.clear)
