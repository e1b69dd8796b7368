"""Estimates a token's FLOPs from the model's weights, where the first backward pass bears that out.

Each weight of a product costs 2 forward and 4 backward, or 2 backward if it is frozen.
Call all of this unobserved.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from profrun._adapters.torch.autograd_graph import MAX_NODES, nodes_behind
from profrun._adapters.torch.shared import torch
from profrun._core.inspection import is_tensor, stored
from profrun._core.parameters import modules_of

_MATRIX_PRODUCTS = ("MmBackward0", "AddmmBackward0")
_CONVERSIONS = ("TBackward0", "TransposeBackward0", "PermuteBackward0", "ToCopyBackward0")
#: By how much the rows that the weights have met may differ from the tokens.
_TOLERANCE = 0.1


def is_embedding(module: Any) -> bool:
    return issubclass(type(module), torch.nn.Embedding)


def _weight_behind(node: Any) -> int | None:
    """The id of the parameter of which this node's tensor is a transpose or a cast."""
    while type(node).__name__ in _CONVERSIONS:
        node = node.next_functions[0][0]
    return id(node.variable) if type(node).__name__ == "AccumulateGrad" else None


def _rows_by_weight(root: Any, tokens: int) -> Counter[int | None]:
    """How many rows each weight has been multiplied with, as far as the graph shows."""
    rows: Counter[int | None] = Counter()
    for node in (nodes := [*nodes_behind(root)]):
        name = type(node).__name__
        if name in _MATRIX_PRODUCTS and hasattr(node, "_input_metadata"):
            rows[_weight_behind(node.next_functions[-1][0])] += node._input_metadata[0].shape[0]
        elif "Linear" in name:
            # Megatron's and other fused layers do not show their shapes.
            for earlier, _ in node.next_functions:
                rows[_weight_behind(earlier)] = tokens
    if len(nodes) == MAX_NODES:
        # A weight of a recurrent cell meets further rows in the rest of the graph.
        rows |= Counter(dict.fromkeys(rows, tokens))
    return rows


def _is_plain(weight: Any) -> bool:
    """Whether the weight is neither quantized nor flattened into shards."""
    is_flattened = stored(weight, "_is_flat_param") or stored(weight, "_fsdp_flattened")
    return weight.is_floating_point() and not is_flattened


class FlopsEstimate:
    def __init__(self) -> None:
        #: The type of the model's first weight.
        self.weight_type: Any = None
        #: What each weight costs for a token, by its id. The two sets below hold such ids too.
        self._flops: dict[int, int] = {}
        self._tables: set[int | None] = set()
        self._of_linear_layers: set[int] = set()

    def add_model(self, model: Any) -> None:
        """Note the model's weights, or none if they do not show a token's work."""
        for module in modules_of(model):
            weights = [*filter(is_tensor, (stored(module, "_parameters") or {}).values())]
            # A token meets only a few of the experts.
            has_experts = any("expert" in name for name in stored(module, "_modules") or ())
            if has_experts or not all(map(_is_plain, weights)):
                self._flops.clear()
                return
            for weight in weights:
                size = stored(weight, "ds_numel") or weight.numel()
                self._flops[id(weight)] = (6 if weight.requires_grad else 4) * size
                self.weight_type = self.weight_type or weight.dtype
                if is_embedding(module):
                    self._tables.add(id(weight))
                elif issubclass(type(module), torch.nn.Linear):
                    self._of_linear_layers.add(id(weight))

    def add_table(self, table: Any) -> None:
        """Note a tensor that serves as an embedding's table, whatever module holds it."""
        self._tables.add(_weight_behind(table.grad_fn) or id(table))

    def per_token(self, root: Any, tokens: int) -> int | None:
        """None where tokens do not meet each weight once, as in a recommender or a translator."""
        rows = _rows_by_weight(root, tokens)
        counted = {
            weight: flops
            for weight, flops in self._flops.items()
            if weight not in self._tables or weight in self._of_linear_layers or weight in rows
        }
        estimate = sum(counted.values())
        by_rows = (
            sum(flops * rows.get(weight, tokens) for weight, flops in counted.items()) / tokens
        )
        return estimate if abs(by_rows - estimate) < _TOLERANCE * estimate else None
