"""Walks the graph behind a loss. That is slow, so it is done only once or twice in a job."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

MAX_NODES = 2000


def nodes_behind(root: Any) -> Iterator[Any]:
    """The nearest first, and at most MAX_NODES."""
    nodes = [root.grad_fn] if root.grad_fn is not None else []
    seen = set(nodes)
    for node in nodes:
        yield node
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen and len(nodes) < MAX_NODES:
                seen.add(earlier)
                nodes.append(earlier)
