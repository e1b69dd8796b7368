"""Counts the tokens of each backward pass, in the integer batch that enters the model's embedding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from profrun import _native
from profrun._adapters.torch import joined_lookups, model_facts, parallelism
from profrun._adapters.torch.shared import adapter, function_modes, is_training_thread, torch
from profrun._core.inspection import unobserved
from profrun._core.warnings import dispensable
from profrun._native import driver

_Tensor = torch.Tensor
_INDEX_TYPES = (torch.int64, torch.int32)
_MAX_TABLES = 64
#: A sweep brings new tables with each model.
_MAX_TABLES_OF_ALL_MODELS = 4096

#: Since the last backward pass, by table: the size of the output, the indices, and the calls.
#: Tables of positions or of relative distances give smaller outputs than the table of tokens.
_lookups: dict[object, tuple[int, int, int]] = {}
#: For each table that has been looked up several times for one backward pass.
_lookups_per_token: dict[object, int] = {}
_compiled_depth = 0


class _State:
    #: The tokens of the latest lookup.
    latest = 0
    #: Those of a micro-batch, or 0 if that is not known, once a framework counts the tokens.
    of_framework: int | None = None


def _is_plain_or_distributed(indices: Any) -> bool:
    return type(indices) is _Tensor or type(indices).__name__ == "DTensor"


def _is_batch(indices: Any) -> bool:
    return (
        _is_plain_or_distributed(indices)
        # Under torch.jit.trace, sizes are tensors that would be recorded.
        and torch._C._get_tracing_state() is None
        and not indices.is_nested
        and indices.dtype in _INDEX_TYPES
        and indices.dim() == 2
        and indices.shape[1] > 1
    )


def _trains() -> bool:
    """Checkpointing runs parts of the forward pass again, within the backward pass."""
    return torch.is_grad_enabled() and not driver.is_in_backward() and is_training_thread()


@dispensable("tokens are not counted")
def _count(indices: Any, table: Any, compiled: Any = None) -> None:
    model_facts.notice_table(table)
    if not _is_batch(indices) or not _trains():
        return
    rows, width = table.shape
    # An image model looks up each of its positions, once for the whole batch.
    if indices.shape == (1, rows) or len(_lookups) == _MAX_TABLES:
        return
    key = joined_lookups.key_of(table)
    size, tokens, calls = _lookups.get(key, (0, 0, 0))
    _lookups[key] = size + indices.numel() * width, tokens + indices.numel(), calls + 1
    _State.latest = indices.numel()
    model_facts.notice_forward(compiled)


def _before_embedding(indices: Any, table: Any, *args: Any, **kwargs: Any) -> None:
    # A function mode, such as that of a default device, passes the call on to us again without
    # itself.
    if not _compiled_depth and not function_modes() and _is_plain_or_distributed(indices):
        unobserved(_count, indices, table)


def _before_compiled(module: Any, *args: Any, **kwargs: Any) -> bool:
    """Inside a compiled graph no hook runs, so the batch is taken from the module's arguments."""
    global _compiled_depth
    indices = kwargs.get("input_ids", args[0] if args else None)
    if _compiled_depth or not unobserved(_is_batch, indices):
        model_facts.notice_autocast()
        return False
    if (table := model_facts.embedding_of(module)) is None:
        return False
    unobserved(_count, indices, table, module)
    _compiled_depth += 1
    return True


def _after_compiled(has_counted: bool, result: Any) -> None:
    global _compiled_depth
    _compiled_depth -= bool(has_counted)


@dispensable("tokens that are looked up several times are counted each time")
def _find_joined_lookups(root: Any) -> None:
    repeated = [key for key, (_, _, calls) in _lookups.items() if calls > 1]
    _lookups_per_token.update(dict.fromkeys(repeated, 1))
    _lookups_per_token.update(joined_lookups.lookups_per_token(root))


def _tokens_of_largest_table(roots: Sequence[Any]) -> int:
    largest = 0, 0
    for key, (size, tokens, calls) in _lookups.items():
        is_new = calls > 1 and key not in _lookups_per_token
        if is_new and roots and len(_lookups_per_token) < _MAX_TABLES_OF_ALL_MODELS:
            _find_joined_lookups(roots[0])
        repeats = min(calls, _lookups_per_token.get(key, 1))
        largest = max(largest, (size // repeats, tokens // repeats))
    return largest[1]


def take(roots: Sequence[Any]) -> int:
    """Call it unobserved, at a backward pass."""
    if not _lookups and _State.of_framework is None:
        return 0
    tokens = _tokens_of_largest_table(roots)
    _lookups.clear()
    # A pipeline runs several forward passes before its first backward pass.
    of_pass = _State.of_framework or (_State.latest if parallelism.is_pipelined() else tokens)
    if roots and of_pass:
        model_facts.notice_tokens(roots[0], of_pass)
    return tokens if _State.of_framework is None else 0


def leave_to(framework: str, per_micro_batch: int = 0) -> None:
    """From now on the framework's adapter adds each step's tokens."""
    if _State.of_framework is None:
        _native.report_facts({"tokens_counted_by": framework})
    _State.of_framework = per_micro_batch


def forget() -> None:
    """What has run since the last backward pass was no training."""
    _lookups.clear()


def install() -> None:
    adapter.patch(torch.nn.functional, "embedding", _before_embedding)


def install_compiled(module: Any) -> None:
    if "__call__" in vars(module.OptimizedModule):
        adapter.patch(module.OptimizedModule, "__call__", _before_compiled, _after_compiled)
