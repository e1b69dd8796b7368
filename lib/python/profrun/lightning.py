"""`Trainer(profiler=profrun.lightning.Profiler())`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import profrun

if TYPE_CHECKING:
    from lightning.pytorch.profilers import SimpleProfiler
elif "pytorch_lightning" in sys.modules and "lightning.pytorch" not in sys.modules:
    from pytorch_lightning.profilers import SimpleProfiler
else:
    try:
        from lightning.pytorch.profilers import SimpleProfiler
    except ModuleNotFoundError:
        from pytorch_lightning.profilers import SimpleProfiler

if profrun._ACTIVE:
    from profrun import _native

__all__ = ["Profiler"]


class Profiler(SimpleProfiler):
    """Lightning's SimpleProfiler. Under profrun, its actions are also ranges in profrun's reports."""

    def start(self, action_name: str) -> None:
        super().start(action_name)
        if profrun._ACTIVE:
            _native.Range(action_name, True).__enter__()

    def stop(self, action_name: str) -> None:
        if profrun._ACTIVE:
            _native.Range(action_name, True).__exit__()
        super().stop(action_name)
