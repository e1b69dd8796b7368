"""Shares the one hook that JAX calls after each jitted function with JAX's own check for NaNs."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

#: Takes the jitted function, its arguments, its keywords and its result.
Hook = Callable[[Any, Any, Any, Any], None]

_api: Any = sys.modules["jax._src.api"]


def _call_both(first: Hook, second: Hook, *call: Any) -> None:
    first(*call)
    second(*call)


class _SharedSetting:
    """Stands in for the setting that holds the hook, which JAX resets at each change of
    jax_debug_nans. It adds our hook to whatever JAX sets."""

    def __init__(self, setting: Any, hook: Hook) -> None:
        self._setting, self._hook = setting, hook

    def _with_our_hook(self, check: Hook | None) -> Hook:
        return self._hook if check is None else functools.partial(_call_both, check, self._hook)

    def set_global(self, check: Hook | None) -> None:
        self._setting.set_global(self._with_our_hook(check))

    def set_local(self, check: Hook | None) -> None:
        self._setting.set_local(self._with_our_hook(check))


def exists() -> bool:
    """Whether this version of JAX has the hook."""
    return hasattr(_api, "_post_hook_state")


def take(hook: Hook) -> None:
    """Have JAX call `hook` from now on, after any check of its own. A second call does nothing."""
    if type(setting := _api._post_hook_state) is _SharedSetting:
        return
    shared = _api._post_hook_state = _SharedSetting(setting, hook)
    shared.set_global(setting.get_global())
    # A thread that has no value of its own gets a sentinel.
    if (local := setting.get_local()) is None or callable(local):
        shared.set_local(local)
