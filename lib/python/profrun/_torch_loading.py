"""The hooks on data loaders."""

from __future__ import annotations

import functools
import sys
from threading import get_ident
from typing import Any

from profrun import _batches, _native
from profrun._adapter import first_argument
from profrun._device_clock import device_clock
from profrun._feeds import Feed
from profrun._numbers import DATA
from profrun._patching import RAISED
from profrun._steps import tracker
from profrun._torch_order import order
from profrun._torch_state import adapter, state, torch

#: By the id of a loader's iterator, for as long as that lives.
_feeds: dict[int, Feed] = {}


def _begin_fetch(feed: Feed | None) -> None:
    state.fetching = True
    tracker.before_fetch(feed, torch.is_grad_enabled())
    _native.phase_push(DATA)


def _is_own_fetch() -> bool:
    return not state.fetching and get_ident() == state.thread


def _before_iter(loader: Any) -> bool:
    if not _is_own_fetch():
        return False
    device_clock.stamp_if_running()
    _begin_fetch(None)
    return True


def _after_iter(began: bool, iterator: Any) -> None:
    if began:
        state.fetching = False
        device_clock.stamp_if_running()
        _native.phase_pop(DATA)


def _before_next(iterator: Any) -> Feed | None:
    if not _is_own_fetch():
        return None
    feed = _feeds.get(id(iterator))
    # With persistent workers, one iterator serves every epoch.
    if feed is None or (feed.batches > 0 and getattr(iterator, "_num_yielded", 1) == 0):
        feed = _feeds[id(iterator)] = Feed(iterator, functools.partial(_feeds.pop, id(iterator)))
    # The GPU's time from here to the batch is the part of the fetch that it had no work to hide.
    if device_clock.runs:
        device_clock.stamp()
    if tracker.feeds.fetch_late and feed.trains and not state.has_forward:
        state.has_forward = True
        _native.claim_forward()
    _begin_fetch(feed)
    return feed


def _after_next(feed: Feed | None, batch: Any) -> None:
    if feed is None:
        return
    state.fetching = False
    if device_clock.runs:
        device_clock.stamp()
    _native.phase_pop(DATA)
    if batch is not RAISED:
        trains = tracker.after_fetch(feed, batch)
        if trains and not order.is_known:
            order.on_fetch(feed)
    elif sys.exc_info()[0] is StopIteration:
        tracker.feeds.on_exhausted(feed, tracker.driver is None)


def _on_loader_built(*args: Any, **kwargs: Any) -> None:
    tracker.feeds.has_loader = True


def install() -> None:
    loading = torch.utils.data.dataloader
    adapter.patch(loading.DataLoader, "__init__", _on_loader_built)
    adapter.patch(loading.DataLoader, "__iter__", _before_iter, _after_iter)
    adapter.patch(
        getattr(loading, "_BaseDataLoaderIter", None), "__next__", _before_next, _after_next
    )
    samplers = torch.utils.data.sampler
    adapter.patch(samplers.SequentialSampler, "__iter__", first_argument, _batches.observe_indices)
    adapter.patch(samplers.RandomSampler, "num_samples", first_argument, _batches.observe_length)
