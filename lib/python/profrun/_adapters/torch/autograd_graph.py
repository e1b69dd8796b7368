"""Walks the graph behind a loss. That is slow, so it is done only once or twice in a job."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

MAX_NODES = 2000


def nodes_behind(root: Any, most: int = MAX_NODES) -> Iterator[Any]:
    """The nearest first."""
    nodes = [root.grad_fn] if root.grad_fn is not None else []
    seen = set(nodes)
    for node in nodes:
        yield node
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen and len(nodes) < most:
                seen.add(earlier)
                nodes.append(earlier)
