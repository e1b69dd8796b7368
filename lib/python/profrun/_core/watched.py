"""Keeps track of the program's objects, by id, for as long as they live."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

Watched = dict[int, tuple[weakref.ref[Any], ...]]


def watch(watched: Watched, thing: object, on_gone: Callable[[int, object], object]) -> None:
    """`on_gone` gets the id and a dead reference, and must be native.

    A signal handler may run in any Python frame, and Python swallows what it raises in the callback
    of a weak reference.
    """
    key = id(thing)
    callbacks = (functools.partial(watched.pop, key), functools.partial(on_gone, key))
    watched[key] = tuple(weakref.ref(thing, callback) for callback in callbacks)
