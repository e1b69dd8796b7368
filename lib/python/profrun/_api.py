"""The API under profrun. _idle.py documents it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from profrun import _compiler, _host, _idle, _lifetime, _native, _values
from profrun._steps import tracker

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

        _compiler.notice_torch()
        if inspect.iscoroutinefunction(function):

            @functools.wraps(function)
            async def awaited(*args: Any, **kwargs: Any) -> Any:
                with self:
                    return await function(*args, **kwargs)

            return awaited

        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            if _compiler.is_tracing():
                return function(*args, **kwargs)
            with self:
                return function(*args, **kwargs)

        return timed


_ranges: dict[str, Range] = {}


def range(name: str) -> Range | _idle.Range:
    # Inside a compiled function a range would break the graph, and time nothing.
    if _compiler.is_tracing():
        return _idle.Range()
    try:
        return _ranges[name]
    except (KeyError, TypeError):
        _compiler.notice_torch()
        made = Range(str(name))
        if isinstance(name, str) and len(_ranges) < _MAX_CACHED_RANGES:
            _ranges[name] = made
        return made


def log(**metrics: object) -> None:
    if _compiler.is_tracing():
        _values.hold(metrics)
    elif not _native.log_floats(metrics):
        for name, value in metrics.items():
            _values.log(name, value, False)


def step(**metrics: object) -> None:
    if not _native.log_floats(metrics):
        for name, value in metrics.items():
            _values.log(name, value, False)
    tracker.on_own_step()
    _native.step()


def start_profile() -> None:
    _compiler.notice_torch()
    tracker.end_if_complete()
    _native.start_profile()


def stop_profile() -> None:
    tracker.end_if_complete()
    _native.stop_profile()


_native.connect(_host.answer)
_lifetime.install()
_compiler.hide_all()
