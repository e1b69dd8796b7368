"""Tell profrun about steps, ranges and metrics. Outside profrun, all of this does nothing.

with profrun.range("forward"):
    loss = model(batch)
profrun.step(loss=loss)
"""

from __future__ import annotations

import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["log", "range", "start_profile", "step", "stop_profile"]


def _reaches_launcher() -> bool:
    if not os.environ.get("PROFRUN_PIPE"):
        return False
    try:
        importlib.import_module("profrun._native")
    except ImportError as error:
        os.write(2, f"profrun: this Python cannot load the agent: {error}\n".encode())
        return False
    return True


_ACTIVE = _reaches_launcher()

if _ACTIVE and not TYPE_CHECKING:
    from profrun._api import log, range, start_profile, step, stop_profile
else:
    from profrun._idle import log, range, start_profile, step, stop_profile


def __getattr__(name: str) -> ModuleType:
    if name == "lightning":
        return importlib.import_module("profrun.lightning")
    raise AttributeError(f"module 'profrun' has no attribute {name!r}")
