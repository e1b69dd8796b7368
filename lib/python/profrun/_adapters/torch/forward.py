"""Finds where the forward pass begins in a loop without a loader.

No autograd node exists yet at that point, and a module with parameters is called with gradients on.
The calls are watched only between a backward pass and that one.
"""

from __future__ import annotations

import sys
from types import CodeType

from profrun._adapters.torch import batches, hand_updates
from profrun._adapters.torch.shared import adapter, count_nodes, is_training_thread, torch
from profrun._core import parameters
from profrun._core.inspection import first_item
from profrun._core.module_calls import ModuleCalls
from profrun._native import driver

_nodes_after_backward = 0


def has_not_begun() -> bool:
    """Whether autograd has recorded nothing since a backward pass that is followed by expect()."""
    return _nodes_after_backward > 0 and _nodes_after_backward == count_nodes()


def expect(is_expected: bool) -> None:
    """Call after each backward pass. With a loader, the fetch shows where the next forward begins."""
    global _nodes_after_backward
    if is_expected or _nodes_after_backward:
        _nodes_after_backward = count_nodes() if is_expected else 0
        _module_calls.watch(is_expected)


def _on_module_call(code: CodeType, offset: int) -> None:
    global _nodes_after_backward
    try:
        if not torch.is_grad_enabled() or not is_training_thread():
            return
        if adapter.on and has_not_begun():
            variables = sys._getframe(1).f_locals
            # Augmentations are modules too.
            if not parameters.has_any(variables[code.co_varnames[0]]):
                return
            hand_updates.check()
            driver.begin_forward()
            first = first_item(variables.get("args") or variables.get("kwargs"))
            # Asking a compiler's tensor for its size would fix that size in the graph.
            if type(first) is torch.Tensor:
                driver.describe_input(batches.size_of(first)[1])
        _nodes_after_backward = 0
        _module_calls.watch(False)
    except BaseException as error:
        adapter.fail(error)


_module_calls = ModuleCalls(_on_module_call)
