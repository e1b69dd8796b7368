"""Ends the record_function scopes that a profiler has seen begin, before another profiler starts.

Such a scope points into its profiler's memory. If it ended under the next one, torch would write to
that memory after it has been freed. Ending a scope twice does nothing.
"""

from __future__ import annotations

import weakref
from typing import Any

from profrun._core.adapter import Adapter, first_argument
from profrun._core.patching import RAISED

adapter = Adapter("record_function")

_scopes: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class _State:
    #: What record_function.__enter__ was, and is while it is watched.
    original: object = None
    hook: object = None


def watch(torch: Any) -> None:
    """Call before any profiler starts."""

    def entered(scope: Any, result: Any) -> None:
        if result is not RAISED and torch.autograd._profiler_enabled():
            _scopes[id(scope)] = scope

    kind = torch.autograd.profiler.record_function
    if _State.hook is None:
        _State.original = vars(kind)["__enter__"]
        adapter.patch(kind, "__enter__", first_argument, entered)
        _State.hook = vars(kind)["__enter__"]


def end_all(torch: Any) -> None:
    """Call while no profiler runs, or the one that has seen them begin."""
    with torch._C.DisableTorchFunctionSubclass():
        for scope in list(_scopes.values()):
            torch.ops.profiler._record_function_exit._RecordFunction(scope.record)
    _scopes.clear()
    # Steps have many scopes, and the program may have put a patch of its own around ours.
    kind = torch.autograd.profiler.record_function
    if vars(kind)["__enter__"] is _State.hook:
        kind.__enter__, _State.hook = _State.original, None
