"""How many batches a loader has, and how large they are, as far as that shows without asking."""

from __future__ import annotations

from operator import length_hint
from typing import Any

from profrun._adapters.torch.shared import function_modes, torch
from profrun._core.identity_map import IdentityMap
from profrun._core.inspection import first_item, is_tensor, stored, unobserved

_Tensor = torch.Tensor
#: Unlike Tensor.__len__, it gives 0 for a scalar.
_first_dimension = _Tensor.__base__.__len__
_count_elements = _Tensor.__base__.numel
_tracing_state = torch._C._get_tracing_state
#: What torch's samplers have learnt from their data sets' __len__, which is never ours to call.
_observed_lengths: IdentityMap[int] = IdentityMap()


def _is_torchs(sampler: object) -> bool:
    return type(sampler).__module__.startswith("torch.utils.data.")


def observe_length(sampler: Any, length: Any) -> None:
    if _is_torchs(sampler) and type(length) is int:
        _observed_lengths.put(sampler, length)


def observe_indices(sampler: Any, indices: Any) -> None:
    if type(indices) is type(iter(range(0))):
        observe_length(sampler, length_hint(indices))


def length_of(sampler: Any) -> int | None:
    """Ask once the sampler has given its first index."""
    if type(sampler) in (list, tuple, range) or type(sampler).__module__ in ("numpy", "torch"):
        return unobserved(len, sampler)
    if not _is_torchs(sampler):
        return None
    fields = vars(sampler)
    if "batch_size" in fields:
        samples, size = length_of(fields.get("sampler")), fields["batch_size"]
        return samples and (samples // size if fields.get("drop_last") else -(-samples // size))
    if "indices" in fields:
        return length_of(fields["indices"])
    length: int | None = fields.get("num_samples", _observed_lengths.get(sampler))
    return length


def samples_of(sampler: Any) -> int | None:
    """How many samples a sampler of batches draws from. Ask as for length_of()."""
    return length_of(vars(sampler).get("sampler")) if _is_torchs(sampler) else None


def replicas_of(sampler: Any) -> int | None:
    """How many of its batches make up a global one, if it says."""
    if type(count := stored(stored(sampler, "sampler"), "num_replicas")) is int:
        return count
    # accelerate's BatchSamplerShard.
    if type(count := stored(sampler, "num_processes")) is int:
        return None if stored(sampler, "split_batches") is True else count
    distributed = torch.distributed
    alone = not distributed.is_available() or not distributed.is_initialized()
    return 1 if alone or distributed.get_world_size() == 1 else None


def size_of(batch: Any) -> tuple[int, int]:
    """The first dimension and the elements of the first tensor or array; 0 if there is none."""
    # Under torch.jit.trace, sizes are tensors that would be recorded.
    if _tracing_state() is not None:
        return 0, 0
    # On every step, so the usual batch is spared the care that any other needs.
    first = batch[0] if type(batch) is list and batch else batch
    if type(first) is _Tensor and not function_modes():
        return _first_dimension(first), _count_elements(first)
    for _ in range(4):
        if is_tensor(batch):
            try:
                rows = unobserved(_Tensor.size, batch, 0)
                return int(rows), int(unobserved(_count_elements, batch))
            except (IndexError, RuntimeError):
                return 0, 0
        if type(batch).__module__ == "numpy":
            return (len(batch), batch.size) if batch.ndim > 0 else (0, 0)
        batch = first_item(batch)
    return 0, 0
