"""How the job's ranks divide the batch and the model, as far as torch's wrappers show it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from profrun._adapters.torch.shared import adapter, torch
from profrun._core import losses
from profrun._core.adapter import first_argument
from profrun._core.inspection import stored
from profrun._core.patching import RAISED


class _State:
    #: How many different batches the ranks train on at once, by three sources. The first is the best.
    framework_replicas: int | None = None
    sampled_replicas: int | None = None
    wrapped_replicas: int | None = None
    #: How many ranks divide a sequence, a layer, and the layers.
    context_ranks = 1
    tensor_ranks = 1
    pipeline_ranks = 1
    share_of_tokens: float = 1


#: The facts of its schedule, if the job has a pipeline.
pipeline: dict[str, float | str] = {}


def world_size() -> int:
    distributed = torch.distributed
    is_shared = distributed.is_available() and distributed.is_initialized()
    return int(distributed.get_world_size()) if is_shared else 1


def set_framework_replicas(count: int, share_of_tokens: float = 1) -> None:
    """The framework's model holds only this rank's part of each weight. Under context parallelism,
    that meets only a share of the tokens."""
    _State.framework_replicas, _State.share_of_tokens = count, share_of_tokens


def set_sampled_replicas(count: int) -> None:
    _State.sampled_replicas = count


def set_pipeline(stages: int, micro_batches: int) -> None:
    if stages > 1:
        pipeline.update(pipeline_stages=stages, micro_batches=micro_batches)


def watch_schedules(kind: type) -> None:
    _after_built(kind, lambda built: set_pipeline(_State.pipeline_ranks, built._n_microbatches))


def is_pipelined() -> bool:
    return _State.pipeline_ranks > 1


def replicas() -> int | None:
    """How many times this rank's tokens make the job's. None if the ranks may share their batch."""
    if _State.framework_replicas:
        return _State.framework_replicas
    if _State.sampled_replicas:
        return _State.sampled_replicas * _State.context_ranks
    if _State.wrapped_replicas:
        return _State.wrapped_replicas
    all_ranks = _State.context_ranks * _State.tensor_ranks * _State.pipeline_ranks
    return _State.context_ranks if all_ranks == world_size() else None


def share_of_weights() -> float | None:
    """How much of the work of the weights that this rank's model shows is this rank's."""
    if _State.framework_replicas or world_size() == 1:
        return _State.share_of_tokens
    ranks = (replicas() or 0) * _State.tensor_ranks * _State.pipeline_ranks
    return 1 / _State.tensor_ranks if ranks == world_size() else None


def _after_built(kind: type, note: Callable[[Any], None]) -> None:
    def after(built: Any, result: Any) -> None:
        if result is not RAISED:
            with contextlib.suppress(AttributeError):
                note(built)

    adapter.patch(kind, "__init__", first_argument, after)


def _note_wrapped(group: Any) -> None:
    _State.wrapped_replicas = _State.wrapped_replicas or group.size()


def _before_divide_factor(module: Any, factor: float) -> None:
    """Where gradients are summed, each rank's loss is its share of the job's."""
    if factor == 1 and _State.wrapped_replicas:
        losses.set_summed_over(_State.wrapped_replicas)


def install() -> None:
    _after_built(
        torch.nn.parallel.DistributedDataParallel, lambda ddp: _note_wrapped(ddp.process_group)
    )


def install_fully_shard_groups(module: Any) -> None:
    _after_built(module.FSDPParamGroup, lambda group: _note_wrapped(group.mesh_info.mesh))


def install_fully_shard(module: Any) -> None:
    if not adapter.patch(module.FSDPModule, "set_gradient_divide_factor", _before_divide_factor):
        adapter.patch(module.FSDPModule, "set_reduce_scatter_divide_factor", _before_divide_factor)


def install_fsdp(module: Any) -> None:
    def note(fsdp: Any) -> None:
        # A hybrid's own group has only the ranks that share a copy of the model.
        if not stored(fsdp, "_inter_node_pg"):
            _note_wrapped(fsdp.process_group)

    _after_built(module.FullyShardedDataParallel, note)


def install_tensor_parallel(module: Any) -> None:
    def note(style: Any, layer: Any, mesh: Any) -> None:
        _State.tensor_ranks = mesh.size()

    for style in (module.ColwiseParallel, module.RowwiseParallel):
        adapter.patch(style, "_apply", note)


def install_context_parallel(module: Any) -> None:
    def note(mesh: Any, **kwargs: Any) -> None:
        _State.context_ranks = mesh.size()

    adapter.patch(module, "context_parallel", note)


def install_stages(module: Any) -> None:
    def note(stage: Any) -> None:
        _State.pipeline_ranks = stage.group_size

    _after_built(module._PipelineStageBase, note)
