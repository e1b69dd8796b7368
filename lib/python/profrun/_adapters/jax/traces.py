"""Learns what each jitted function does while JAX traces it: its gradients, its loss, its update."""

from __future__ import annotations

import _thread
import sys
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from profrun._adapters.jax.shared import adapter, jax
from profrun._core.identity_map import IdentityMap
from profrun._core.patching import RAISED

_LOSS_NAMES = ("loss", "train_loss", "total_loss")
_MAX_STRUCTURES = 256


@dataclass
class Training:
    """What a function holds that takes gradients or applies an update."""

    has_gradient: bool = False
    has_update: bool = False
    #: The index of the loss among the leaves of its result.
    loss: int | None = None
    donates: bool = False
    #: While it is traced: the variables of the scalars that it has differentiated.
    loss_variables: list[Any] = field(default_factory=list)
    #: The index of the leaf that shows when the result is ready, once a call has chosen it.
    marker: int | None = None


#: By function, and then by what tells its traces apart. JAX traces each once, so none is forgotten.
functions: IdentityMap[dict[object, Training]] = IdentityMap()
#: By the id of the structure of the result, which a function compiled ahead of time shares.
_by_structure: dict[int, tuple[Any, Training]] = {}
_local = _thread._local()


def open_functions() -> list[Training]:
    """The functions that this thread is tracing, the innermost last."""
    stack: list[Training] = vars(_local).setdefault("stack", [])
    return stack


def innermost() -> Training | None:
    return next(reversed(open_functions()), None)


def with_structure(structure: Any) -> Training | None:
    _, training = _by_structure.get(id(structure), (None, None))
    return training


def variant(options: Any, args: Any, kwargs: Any, leaves: int) -> object:
    """With a static flag, one function may both train and evaluate."""
    static = [args[index] for index in options.static_argnums if -len(args) <= index < len(args)]
    static += [kwargs[name] for name in options.static_argnames if name in kwargs]
    flags = [each for each in static if type(each) in (bool, int, str)]
    return leaves, *flags, *(id(each) for each in static if issubclass(type(each), Enum))


def _named_loss(structure: Any) -> int | None:
    """The index of a leaf that a dict has under such a name."""
    at = 0
    pending: list[tuple[Any, Any]] = [(None, structure)]
    while pending:
        name, node = pending.pop()
        if name in _LOSS_NAMES and node.num_nodes == node.num_leaves == 1:
            return at
        children = node.children()
        at += 0 if children else node.num_leaves
        kind, keys = node.node_data() or (None, ())
        pending += reversed(
            [*zip(keys if kind is dict else [None] * len(children), children, strict=True)]
        )
    return None


def _before_trace(function: Any, options: Any, *rest: Any, **kwargs: Any) -> Any:
    open_functions().append(
        Training(donates=bool(options.donate_argnums or options.donate_argnames))
    )
    return function, options, *rest[-2:]


def _after_trace(call: Any, traced: Any) -> None:
    if call is None:
        return
    function, options, args, kwargs = call
    training = open_functions().pop()
    training.loss_variables.clear()
    if traced is RAISED:
        return
    structure = traced[0].out_tree
    key = variant(options, args, kwargs, structure.num_leaves)
    known = functions.get(function)
    if training.has_gradient or training.has_update:
        # A loss that the function is also given may be a running sum.
        if training.loss is None and _named_loss(traced[0].in_tree) is None:
            training.loss = _named_loss(structure)
        if known is None:
            functions.put(function, known := {})
        known[key] = training
    # JAX traces a function once, however many others call it.
    if not known or key not in known:
        return
    if len(_by_structure) == _MAX_STRUCTURES:
        _by_structure.clear()
    _by_structure[id(structure)] = structure, known[key]
    if (outer := innermost()) is not None:
        outer.has_gradient |= known[key].has_gradient
        outer.has_update |= known[key].has_update


def add_loss(loss: Any) -> None:
    """The scalar of a gradient, while a function is traced."""
    if (training := innermost()) is not None:
        training.has_gradient = True
        if type(loss).__name__ == "DynamicJaxprTracer":
            training.loss_variables.append(loss.val)


def _before_jaxpr(frame: Any, trace: Any, outputs: Any, *args: Any, **kwargs: Any) -> None:
    """Loops and branches end their own traces first, and the function's is the last."""
    if (training := innermost()) is not None and training.loss_variables:
        places = {id(output.val): index for index, output in enumerate(outputs)}
        found = (places.get(id(variable)) for variable in training.loss_variables)
        training.loss = next((index for index in found if index is not None), None)


def install() -> bool:
    """Give whether this version of JAX can be followed."""
    evaluator = sys.modules["jax._src.interpreters.partial_eval"]
    adapter.patch(evaluator.JaxprStackFrame, "to_jaxpr", _before_jaxpr)
    return adapter.patch(jax._src.pjit, "_infer_params", _before_trace, _after_trace)
