"""Finds lookups of one embedding table that describe the same tokens.

An n-gram model looks its table up once for each earlier token, and concatenates the results. A model
of documents adds the embeddings of a word's left and right edge. The lookups of two batches, or of
a source and its translation, are not joined position by position in that way.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from profrun._adapters.torch.autograd_graph import nodes_behind
from profrun._adapters.torch.shared import torch

#: The lookups are the farthest nodes from the loss, so the whole graph is walked.
_MAX_NODES = 100_000


def key_of(table: Any) -> object:
    """A cast or a normalized table is a new tensor at each call, and so is known by its shape."""
    return id(table) if issubclass(type(table), torch.nn.Parameter) else tuple(table.shape)


def _shape_of(node: Any) -> tuple[int, ...]:
    """That of the node's first result in the forward pass, or () if torch does not show it."""
    results = getattr(node, "_input_metadata", ())
    return tuple(results[0].shape) if results and not results[0].is_nested_tensor else ()


def _key_behind(lookup: Any) -> object:
    table = lookup.next_functions[0][0]
    return key_of(table.variable) if hasattr(table, "variable") else _shape_of(table)


def lookups_per_token(root: Any) -> dict[object, int]:
    """By key_of() a table: the most of its lookups that meet while they keep [batch, length]."""
    users: defaultdict[Any, list[Any]] = defaultdict(list)
    lookups = []
    for node in nodes_behind(root, _MAX_NODES):
        for earlier, _ in node.next_functions:
            users[earlier].append(node)
        if type(node).__name__ == "EmbeddingBackward0" and _shape_of(node):
            lookups.append(node)
    meetings: defaultdict[object, Counter[Any]] = defaultdict(Counter)
    for lookup in lookups:
        positions, reached, pending = _shape_of(lookup)[:2], {lookup}, [lookup]
        while pending:
            for user in users[pending.pop()]:
                if user not in reached and _shape_of(user)[:2] == positions:
                    reached.add(user)
                    pending.append(user)
        meetings[_key_behind(lookup)].update(reached)
    return {key: max(counts.values()) for key, counts in meetings.items()}
