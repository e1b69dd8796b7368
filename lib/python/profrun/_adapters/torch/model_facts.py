"""What turns a rank's tokens into the job's, and into FLOPs and MFU: see lib/stats/facts.hpp."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from profrun._adapters.torch.autograd_graph import nodes_behind
from profrun._adapters.torch.flops_estimate import FlopsEstimate, is_embedding
from profrun._adapters.torch.shared import torch
from profrun._core import job_device
from profrun._core.identity_map import IdentityMap
from profrun._core.inspection import stored, unobserved
from profrun._core.parameters import modules_of

_PRODUCTS = ("MmBackward0", "AddmmBackward0", "BmmBackward0", "ConvolutionBackward0")
_module_call = torch.nn.Module._call_impl.__code__


class _State:
    has_seen_forward = False
    has_seen_backward = False
    #: Gathers the weights, until the first backward pass with tokens gives `flops_per_token`.
    estimate: FlopsEstimate | None = FlopsEstimate()
    flops_per_token: int | None = None
    replicas: int | None = None
    product_type: Any = None


_embeddings: IdentityMap[list[int]] = IdentityMap()


class _Table:
    def __init__(self, rows: int, width: int) -> None:
        self.shape = rows, width


def embedding_of(module: Any) -> _Table | None:
    """The shape of the model's first embedding."""
    if (shape := _embeddings.get(module)) is None:
        first = next(filter(is_embedding, modules_of(module)), None)
        shape = [stored(first, "num_embeddings"), stored(first, "embedding_dim")] if first else []
        _embeddings.put(module, shape)
    return _Table(*shape) if shape else None


def _calling_modules() -> Iterator[Any]:
    """The innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code is _module_call:
            yield frame.f_locals["self"]
        frame = frame.f_back


def notice_autocast() -> None:
    if not _State.has_seen_backward and torch.is_autocast_enabled():
        _State.product_type = torch.get_autocast_dtype("cuda")


def notice_forward(compiled: Any = None) -> None:
    """Call it unobserved, from within the model's forward pass, or with the compiled model."""
    if _State.has_seen_forward:
        return
    _State.has_seen_forward = True
    notice_autocast()
    model = [compiled, *_calling_modules()][-1]
    # An embedding alone has no products: the rest of its model is called from outside any module.
    if model is not None and _State.estimate is not None:
        _State.estimate.add_model(model)
        _State.product_type = _State.product_type or _State.estimate.weight_type


def notice_table(table: Any) -> None:
    """Call it unobserved."""
    if _State.estimate is not None and type(table) is not _Table:
        _State.estimate.add_table(table)


def notice_tokens(root: Any, tokens: int) -> None:
    """Call it unobserved, before the backward pass of these tokens."""
    if (estimate := _State.estimate) is not None:
        _State.estimate = None
        _State.flops_per_token = estimate.per_token(root, tokens)


def notice_backward(root: Any) -> None:
    """Call it unobserved."""
    if _State.has_seen_backward or not root.is_cuda:
        return
    _State.has_seen_backward = True
    products = [node for node in nodes_behind(root) if type(node).__name__ in _PRODUCTS]
    types = [each.dtype for node in products for each in getattr(node, "_input_metadata", ())]
    if types:
        _State.product_type = max(set(types), key=types.count)


def set_replicas(count: int, is_certain: bool = False) -> None:
    """A sampler or Megatron knows. A wrapper's group may also hold ranks that share a batch."""
    if is_certain or _State.replicas is None:
        _State.replicas = count


def _precision() -> str | None:
    if _State.product_type == torch.float32:
        matmul = torch.backends.cuda.matmul
        # Reading the older setting raises once the program has used the newer.
        newer = getattr(matmul, "fp32_precision", None)
        return "tf32" if (matmul.allow_tf32 if newer is None else newer == "tf32") else "fp32"
    return {torch.bfloat16: "bf16", torch.float16: "fp16"}.get(_State.product_type)


def facts() -> dict[str, float | str]:
    distributed = torch.distributed
    is_shared = distributed.is_available() and distributed.is_initialized()
    world_size = distributed.get_world_size() if is_shared else 1
    replicas = _State.replicas if world_size > 1 else None
    known: dict[str, float | str | None] = {
        "data_replicas": replicas,
        # With fewer replicas than ranks, each rank computes only a part of the model.
        "flops_per_token": _State.flops_per_token if (replicas or 1) == world_size else None,
    }
    if job_device.index is not None:
        known["gpu_name"] = unobserved(torch.cuda.get_device_name, job_device.index)
        known["precision"] = _precision()
    return {name: value for name, value in known.items() if value is not None}
