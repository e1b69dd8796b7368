"""Learns from the first step whether the loop fetches between its forward and its backward pass.

nanoGPT and its many descendants do. Autograd numbers its nodes, so the count at each fetch shows on
which side of it the graph was built.
"""

from __future__ import annotations

from profrun._feeds import Feed
from profrun._steps import tracker
from profrun._torch_state import torch

_count_nodes = getattr(torch.autograd, "_get_sequence_nr", int)


class Order:
    def __init__(self) -> None:
        self.is_known = False
        self._feed: Feed | None = None
        self._nodes_at_fetch = 0
        self._nodes_before_fetch = 0

    def on_fetch(self, feed: Feed) -> None:
        nodes = _count_nodes()
        self._nodes_before_fetch = nodes - self._nodes_at_fetch if feed is self._feed else 0
        self._feed, self._nodes_at_fetch = feed, nodes

    def on_backward(self) -> None:
        self.is_known = self._feed is not None
        if self.is_known and tracker.driver is None:
            nodes_after_fetch = _count_nodes() - self._nodes_at_fetch
            tracker.feeds.fetch_late = self._nodes_before_fetch > nodes_after_fetch


order = Order()
