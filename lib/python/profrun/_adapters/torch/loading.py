"""The hooks on data loaders."""

from __future__ import annotations

import sys
from typing import Any

from profrun._adapters.torch import batches, facts, hand_updates, parallelism
from profrun._adapters.torch.shared import adapter, count_nodes, torch
from profrun._core import crashes, patching
from profrun._core.adapter import first_argument
from profrun._core.identity_map import IdentityMap
from profrun._core.inspection import stored
from profrun._core.patching import RAISED
from profrun._native import IGNORED, NEEDS_FACTS, UNKNOWN, driver

_MAX_RESTARTED = 64

_is_grad_enabled = torch.is_grad_enabled
#: The iterators that the driver knows.
_iterators: IdentityMap[None] = IdentityMap(driver.drop_iterator)
#: The ids of the data sets whose loader has been asked for a new pass, and has not fetched since.
_restarted: set[int] = set()


def _add_iterator(iterator: Any) -> None:
    key, sampler = id(iterator), stored(iterator, "_index_sampler")
    size, replicas = stored(sampler, "batch_size"), batches.replicas_of(sampler)
    _iterators.put(iterator, None)
    facts.note_loader(iterator)
    if replicas and replicas > 1 and torch.is_grad_enabled():
        parallelism.set_sampled_replicas(replicas)
    known_size = size if type(size) is int and replicas else 0
    driver.add_iterator(key, id(stored(iterator, "_dataset")), known_size, replicas or 1)


def _before_reset(iterator: Any, *args: Any, **kwargs: Any) -> None:
    """With persistent workers, one iterator serves every epoch."""
    _iterators.discard(iterator)
    driver.drop_iterator(id(iterator), None)


def _on_loader_built(loader: Any, *args: Any, **kwargs: Any) -> None:
    """A subclass may serve each of its passes from one endless iterator, to keep its workers."""
    driver.loader_built()
    if not patching.is_patched(type(loader).__iter__):
        adapter.patch(type(loader), "__iter__", _before_subclass_iter)


def _before_subclass_iter(loader: Any) -> None:
    if (dataset := stored(loader, "dataset")) is not None and len(_restarted) < _MAX_RESTARTED:
        _restarted.add(id(dataset))


def _before_iter(loader: Any) -> int:
    hand_updates.check()
    return driver.begin_fetch(None, _is_grad_enabled())


def _after_iter(outcome: int, iterator: Any) -> None:
    if outcome != IGNORED:
        driver.end_empty_fetch(False)


def _before_next(iterator: Any) -> tuple[Any, int]:
    if _restarted and (dataset := id(stored(iterator, "_dataset"))) in _restarted:
        _restarted.discard(dataset)
        _before_reset(iterator)
    if id(iterator) not in _iterators.by_id:
        _add_iterator(iterator)
    if hand_updates.pending:
        hand_updates.check()
    return iterator, driver.begin_fetch(iterator, _is_grad_enabled())


def _after_next(fetch: tuple[Any, int], batch: Any) -> None:
    iterator, outcome = fetch
    if outcome == IGNORED:
        return
    if batch is RAISED:
        return driver.end_empty_fetch(sys.exc_info()[0] is StopIteration)
    if outcome == NEEDS_FACTS:
        sampler = stored(iterator, "_index_sampler")
        length, samples = batches.length_of(sampler), batches.samples_of(sampler)
        driver.describe_fetch(
            UNKNOWN if length is None else length, samples or UNKNOWN, count_nodes()
        )
    driver.end_fetch(*batches.size_of(batch))


def install() -> None:
    loading = torch.utils.data.dataloader
    iterator = getattr(loading, "_BaseDataLoaderIter", None)
    adapter.patch(loading.DataLoader, "__init__", _on_loader_built)
    adapter.patch(loading.DataLoader, "__iter__", _before_iter, _after_iter)
    adapter.patch(iterator, "_reset", _before_reset)
    adapter.patch(iterator, "__next__", _before_next, _after_next)
    adapter.patch(
        torch.utils.data._utils.signal_handling,
        "_set_worker_signal_handlers",
        after=lambda token, result: crashes.watch(is_loader_worker=True),
    )
    samplers = torch.utils.data.sampler
    adapter.patch(samplers.SequentialSampler, "__iter__", first_argument, batches.observe_indices)
    adapter.patch(samplers.RandomSampler, "num_samples", first_argument, batches.observe_length)
