"""Tells which modules and optimizers are about the same model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from profrun._inspection import first_item, is_tensor, items_of, stored, unobserved

_MAX_CACHED = 256
_cached: dict[int, frozenset[int]] = {}


def _setting(group: Any, name: str) -> Any:
    return dict.get(group, name) if issubclass(type(group), dict) else None


def _of_optimizer(optimizer: Any) -> Iterator[Any]:
    for group in items_of(stored(optimizer, "param_groups")):
        yield from filter(is_tensor, items_of(_setting(group, "params")))


def _of_module(module: Any, seen: set[int]) -> Iterator[Any]:
    if id(module) not in seen:
        seen.add(id(module))
        yield from filter(is_tensor, (stored(module, "_parameters") or {}).values())
        for child in (stored(module, "_modules") or {}).values():
            yield from _of_module(child, seen)


def ids_of(holder: Any) -> frozenset[int]:
    """Of a module's or an optimizer's parameters. It keeps none of them alive."""
    return frozenset(map(id, (*_of_optimizer(holder), *_of_module(holder, set()))))


def shapes_of(optimizer: Any) -> list[object]:
    return unobserved(lambda: [each.shape for each in _of_optimizer(optimizer)])


def device_of(optimizer: Any) -> Any:
    """That of its first parameter, or None."""
    return unobserved(getattr, next(_of_optimizer(optimizer), None), "device", None)


def learning_rate_of(optimizer: Any) -> Any:
    """That of its first group, or None."""
    groups = stored(optimizer, "param_groups")
    # On every step, so the usual case is spared two calls.
    if type(groups) is list and groups and type(groups[0]) is dict:
        return groups[0].get("lr")
    return _setting(first_item(groups), "lr")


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
