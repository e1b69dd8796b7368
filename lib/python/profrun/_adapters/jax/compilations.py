"""Reports each compilation of JAX's, with the tracing and the lowering that led to it."""

from __future__ import annotations

import os
from types import CodeType, FunctionType
from typing import Any

from profrun import _native
from profrun._adapters.jax import traces
from profrun._adapters.jax.shared import adapter, jax
from profrun._core import jax_profiler
from profrun._core.adapter import first_argument
from profrun._core.identity_map import IdentityMap
from profrun._core.inspection import stored
from profrun._core.patching import RAISED

_EVENTS = "/jax/core/compile/"
_JAX_FOLDER = os.path.dirname(jax.__file__) + "/"
_MAX_WRAPPERS = 8


class _State:
    seconds = 0.0
    #: The code of the latest function to be traced for a call, and why it was traced again.
    code: CodeType | None = None
    reason = ""


#: The types of each function's arguments, by their names, when it was last traced.
_signatures: IdentityMap[dict[str, str]] = IdentityMap()


def _code_of(function: Any) -> CodeType | None:
    """None for JAX's own operators, each of which is compiled for every shape that it meets."""
    for _ in range(_MAX_WRAPPERS):
        inner = stored(function, "__wrapped__") or stored(function, "func")
        function = stored(function, "__func__") or function if inner is None else inner
    if type(function) is not FunctionType or function.__code__.co_filename.startswith(_JAX_FOLDER):
        return None
    return function.__code__


def _after_trace(function: Any, result: Any) -> None:
    if result is RAISED or traces.innermost() is not None:
        return
    traced = result[0]
    _State.code, _State.reason = _code_of(function), ""
    if _State.code is None:
        return
    types = dict(zip(traced.arg_names or (), map(str, traced.in_avals), strict=False))
    earlier = _signatures.get(function) or {}
    changed = (name for name in types if earlier.get(name, types[name]) != types[name])
    if (name := next(changed, None)) is not None:
        _State.reason = f"{name} was {earlier[name]}, and is {types[name]}"
    _signatures.put(function, types)


def _on_duration(event: str, seconds: float, **details: Any) -> None:
    if not event.startswith(_EVENTS):
        return
    is_end = event.endswith("backend_compile_duration")
    if is_end and not jax_profiler.is_used:
        jax_profiler.is_used = True
        _native.report_facts({"runs_on_jax": True})
    # What is compiled during a trace is a part of that trace's time.
    if len(traces.open_functions()) > event.endswith("jaxpr_trace_duration"):
        return
    _State.seconds += seconds
    if is_end:
        code = _State.code
        name, file = (code.co_name, code.co_filename) if code is not None else ("", "")
        _native.report_compilation(
            _State.seconds,
            _bytes(name),
            _bytes(file),
            code.co_firstlineno if code is not None else 0,
            _bytes(_State.reason),
        )
        _State.seconds, _State.code = 0.0, None


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def install() -> None:
    """After the hooks of traces.py, so that a function's own trace has ended when ours run."""
    jax.monitoring.register_event_duration_secs_listener(_on_duration)
    adapter.patch(jax._src.pjit, "_infer_params", first_argument, _after_trace)
