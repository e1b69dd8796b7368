"""Keeps track of the program's optimizers, and tells which of them train which module."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from profrun._core.identity_map import IdentityMap
from profrun._core.inspection import first_item, is_tensor, items_of, stored, unobserved
from profrun._native import driver

_MAX_CACHED = 256
_cached: dict[int, frozenset[int]] = {}
#: The optimizers of torch.optim, and those that have stepped without being one, such as Megatron's.
_built: IdentityMap[weakref.ref[Any]] = IdentityMap(driver.optimizer_gone)
_others: IdentityMap[None] = IdentityMap(driver.optimizer_gone)


class StandInOptimizer:
    """Names the updates of a loop that has no optimizer object."""


def _setting(group: Any, name: str) -> Any:
    return dict.get(group, name) if issubclass(type(group), dict) else None


def of_optimizer(optimizer: Any) -> Iterator[Any]:
    for group in items_of(stored(optimizer, "param_groups")):
        yield from filter(is_tensor, items_of(_setting(group, "params")))


def modules_of(module: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Itself and all that it holds, each once."""
    seen = set() if seen is None else seen
    if id(module) not in seen:
        seen.add(id(module))
        yield module
        for child in (stored(module, "_modules") or {}).values():
            yield from modules_of(child, seen)


def _of_module(module: Any) -> Iterator[Any]:
    for each in modules_of(module):
        yield from filter(is_tensor, (stored(each, "_parameters") or {}).values())


def ids_of(holder: Any) -> frozenset[int]:
    """Of a module's or an optimizer's parameters. It keeps none of them alive."""
    return frozenset(map(id, (*of_optimizer(holder), *_of_module(holder))))


def are_untrained(optimizer: Any) -> bool:
    """Call it unobserved, for a new optimizer. One that it replaces usually still lives."""
    own = list(of_optimizer(optimizer))
    ids = frozenset(map(id, own))
    return all(each.isdisjoint(ids) for each in _trained()) and all(
        each.grad is None for each in own if each.is_leaf
    )


def count_trained() -> int:
    """Call it unobserved. The tensors that the optimizers update."""
    return sum(each.requires_grad for optimizer in optimizers() for each in of_optimizer(optimizer))


def device_of(optimizer: Any) -> Any:
    """The device of its first parameter, or None."""
    return unobserved(getattr, next(of_optimizer(optimizer), None), "device", None)


def learning_rate_of(optimizer: Any) -> Any:
    """The rate of its first group of parameters, or None."""
    # On every step, so the usual optimizer is spared the care that any other needs.
    groups = object.__getattribute__(optimizer, "__dict__").get("param_groups")
    if type(groups) is list and groups and type(groups[0]) is dict:
        return groups[0].get("lr")
    return _setting(first_item(stored(optimizer, "param_groups")), "lr")


def _cached_ids(holder: Any) -> frozenset[int]:
    if id(holder) not in _cached:
        if len(_cached) == _MAX_CACHED:
            _cached.clear()
        _cached[id(holder)] = ids_of(holder)
    return _cached[id(holder)]


def watch_optimizer(optimizer: Any) -> None:
    """Have the driver told when the optimizer is destroyed."""
    if _built.get(optimizer) is None:
        _others.put(optimizer, None)


def add_optimizer(optimizer: Any) -> None:
    _built.put(optimizer, weakref.ref(optimizer))
    _cached.clear()


def has_optimizers() -> bool:
    """Of torch.optim."""
    return bool(_built.by_id)


def has_several_optimizers() -> bool:
    return len(_built.by_id) > 1


def optimizers() -> list[Any]:
    """Those of torch.optim."""
    return [each for reference in list(_built.by_id.values()) if (each := reference()) is not None]


def _trained() -> Iterator[frozenset[int]]:
    """The parameters of each optimizer."""
    return map(_cached_ids, optimizers())


def has_all_trained(holder: Any) -> bool:
    """Whether a module or an optimizer has the parameters of every optimizer."""
    return all(each <= _cached_ids(holder) for each in _trained())


def has_any_trained(module: Any) -> bool:
    return any(not each.isdisjoint(_cached_ids(module)) for each in _trained())


def has_any(module: Any) -> bool:
    return bool(_cached_ids(module))
