"""A map from the program's objects, which keeps none of them alive."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

V = TypeVar("V")


class IdentityMap(Generic[V]):
    """Unlike a WeakKeyDictionary, it runs no Python code when an object dies.

    A signal handler may run in any Python frame, and Python swallows what the handler raises in the
    callback of a weak reference. For that reason `on_gone`, which gets the object's id and a dead
    reference, must be native too.
    """

    def __init__(self, on_gone: Callable[[int, object], object] | None = None) -> None:
        self.by_id: dict[int, V] = {}
        self._references: dict[int, list[weakref.ref[Any]]] = {}
        self._callbacks: list[Callable[..., object]] = [self.by_id.pop, self._references.pop]
        self._callbacks += [on_gone] if on_gone is not None else []

    def put(self, thing: object, value: V) -> None:
        key = id(thing)
        self._references[key] = [
            weakref.ref(thing, functools.partial(each, key)) for each in self._callbacks
        ]
        self.by_id[key] = value

    def get(self, thing: object) -> V | None:
        return self.by_id.get(id(thing))

    def discard(self, thing: object) -> None:
        self.by_id.pop(id(thing), None)
