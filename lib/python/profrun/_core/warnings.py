"""Warnings for the user, each given once."""

from __future__ import annotations

from profrun import _native
from profrun._core import interrupts

_warned: set[str] = set()


def warn_once(text: str) -> None:
    if text not in _warned and len(_warned) < 100:
        _warned.add(text)
        _native.note(text, False)


def warn_of(error: Exception, consequence: str) -> None:
    interrupts.pass_on(error)
    warn_once(f"{consequence}: {type(error).__name__}: {error}")
