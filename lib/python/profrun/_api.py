"""The API under profrun. _inactive.py documents it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from profrun import _inactive, _native
from profrun._core import compiled_values, compiler, driver_callbacks, lifetime, requests
from profrun._native import driver

_MAX_CACHED_RANGES = 10_000


class Range:
    # `with` finds these bound already, which saves it a fifth of its time.
    __slots__ = ("__enter__", "__exit__")

    def __init__(self, name: str) -> None:
        timer = _native.Range(name)
        self.__enter__: Callable[[], None] = timer.__enter__
        self.__exit__: Callable[..., None] = timer.__exit__

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        import inspect

        compiler.notice_torch()
        if inspect.iscoroutinefunction(function):

            @functools.wraps(function)
            async def awaited(*args: Any, **kwargs: Any) -> Any:
                with self:
                    return await function(*args, **kwargs)

            return awaited

        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            if compiler.is_tracing():
                return function(*args, **kwargs)
            with self:
                return function(*args, **kwargs)

        return timed


_ranges: dict[str, Range] = {}


def range(name: str) -> Range | _inactive.Range:
    # Inside a compiled function a range would break the graph, and time nothing.
    if compiler.is_tracing():
        return _inactive.Range()
    try:
        return _ranges[name]
    except (KeyError, TypeError):
        compiler.notice_torch()
        made = Range(str(name))
        if isinstance(name, str) and len(_ranges) < _MAX_CACHED_RANGES:
            _ranges[name] = made
        return made


def log(**metrics: object) -> None:
    if compiler.is_tracing():
        compiled_values.hold_metrics(metrics)
    else:
        for name, value in metrics.items():
            _native.log_own_metric(name, value)


step = _native.step


def start_profile() -> None:
    compiler.notice_torch()
    driver.before_own_window_edge()
    _native.start_profile()


def stop_profile() -> None:
    driver.before_own_window_edge()
    _native.stop_profile()


_native.connect(requests.answer)
driver.connect(driver_callbacks, compiled_values.waiting)
lifetime.install()
compiler.hide_all()
