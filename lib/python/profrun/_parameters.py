"""Tells which modules and optimizers are about the same model."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

_MAX_CACHED = 256
_cached: dict[int, frozenset[int]] = {}


def ids_of(holder: Any) -> frozenset[int]:
    """Of a module's or an optimizer's parameters. It keeps none of them alive."""
    if hasattr(holder, "param_groups"):
        return frozenset(id(p) for group in holder.param_groups for p in group.get("params", ()))
    return frozenset(map(id, holder.parameters()))


def shapes_of(optimizer: Any) -> list[object]:
    groups = optimizer.param_groups
    return [getattr(p, "shape", None) for group in groups for p in group.get("params", ())]


def device_of(optimizer: Any) -> Any:
    """That of its first parameter, or None."""
    groups = getattr(optimizer, "param_groups", None) or ()
    first = next((p for group in groups for p in group.get("params", ())), None)
    return getattr(first, "device", None)


def _cached_ids(holder: Any) -> frozenset[int]:
    if id(holder) not in _cached:
        if len(_cached) == _MAX_CACHED:
            forget()
        _cached[id(holder)] = ids_of(holder)
    return _cached[id(holder)]


def forget() -> None:
    _cached.clear()


def has_all_of(holder: Any, optimizers: Iterable[Any]) -> bool:
    return all(_cached_ids(each) <= _cached_ids(holder) for each in optimizers)


def has_any_of(holder: Any, optimizers: Iterable[Any]) -> bool:
    return any(not _cached_ids(each).isdisjoint(_cached_ids(holder)) for each in optimizers)
