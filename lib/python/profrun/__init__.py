"""Tell profrun about steps, ranges and metrics. Outside profrun, all of this does nothing.

with profrun.range("forward"):
    loss = model(batch)
profrun.step(loss=loss)
"""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["log", "range", "start_profile", "step", "stop_profile"]


_OLDEST = (3, 10)


def _obstacle() -> str | None:
    """Why this Python cannot load the agent, if it cannot."""
    if sys.version_info < _OLDEST:
        return "it is older than 3.10"
    # It would take the extension for one of its own, and crash.
    if "t" in sys.abiflags:
        return "it is a free-threaded build"
    try:
        importlib.import_module("profrun._native")
    except ImportError as error:
        return str(error)
    return None


def _warn(pipe: str, obstacle: str) -> None:
    """Through the launcher, which says it once however many processes do."""
    import json

    problem = f"{sys.executable} cannot load profrun's agent"
    remedy = 'use another Python, or write {"event":"step"} to $PROFRUN_PIPE'
    notes = [
        {"event": "agent.note", "text": f"{problem}, and runs unobserved: {obstacle}"},
        {"event": "agent.note", "text": f"{problem}; {remedy}", "idle": True},
    ]
    try:
        with open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "w") as file:
            file.writelines(f"\n{json.dumps(note)}\n" for note in notes)
    except OSError:
        os.write(2, f"profrun: {problem}: {obstacle}\n".encode())


def _reaches_launcher() -> bool:
    pipe = os.environ.get("PROFRUN_PIPE")
    if not pipe:
        return False
    obstacle = _obstacle()
    if obstacle is not None:
        _warn(pipe, obstacle)
    return obstacle is None


_ACTIVE = _reaches_launcher()

if _ACTIVE and not TYPE_CHECKING:
    from profrun._api import log, range, start_profile, step, stop_profile
else:
    from profrun._inactive import log, range, start_profile, step, stop_profile


def __getattr__(name: str) -> ModuleType:
    if name == "lightning":
        return importlib.import_module("profrun.lightning")
    raise AttributeError(f"module 'profrun' has no attribute {name!r}")
