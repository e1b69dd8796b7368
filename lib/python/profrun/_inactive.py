"""The API outside profrun. It is also what type checkers and editors see."""

from __future__ import annotations

from typing import TYPE_CHECKING

# A Python below 3.10 gets this module too, and has no ParamSpec.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import ParamSpec, TypeVar

    P = ParamSpec("P")
    R = TypeVar("R")


class Range:
    """A context manager and a decorator."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        return function


def range(name: str) -> Range:
    """Time a block, or as a decorator a function, under `name`."""
    # torch.compile can enter only a context manager that it has seen being made.
    return Range()


def log(**metrics: object) -> None:
    """Add numbers, one-element tensors or strings to the current step. Never waits for the GPU."""


def step(**metrics: object) -> None:
    """Log `metrics` and end the current step. This turns automatic step detection off."""


def start_profile() -> None:
    """Open a capture window, if --ranks selects this rank."""


def stop_profile() -> None:
    """Close the open capture window, or cancel a pending one."""
