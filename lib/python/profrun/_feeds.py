"""Follows the passes over data loaders: which train, which evaluate, and how large a batch is."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from profrun import _batches, _native
from profrun._inspection import stored


class Feed:
    """One pass over a loader."""

    def __init__(self, iterator: Any, on_iterator_gone: Callable[[Any], object]) -> None:
        sampler = stored(iterator, "_index_sampler")
        size = stored(sampler, "batch_size")
        self.iterator = weakref.ref(iterator, on_iterator_gone)
        self.dataset = id(stored(iterator, "_dataset"))
        #: Known from the first batch on, if at all.
        self.length: int | None = None
        self.replicas = _batches.replicas_of(sampler)
        self.batch_size = size if type(size) is int and self.replicas else 0
        self.batches = 0
        self.exhausted = False
        self.trains = False
        self.evaluates = False
        #: The sizes of batches that no backward pass has used yet: loaders may fetch ahead.
        self.unused: deque[int] = deque(maxlen=1024)


class Feeds:
    def __init__(self) -> None:
        self.has_loader = False
        #: Whether the loop fetches its next batch between the forward and the backward pass.
        self.fetch_late = False
        self._in_eval_mode = False
        self._trains_in_eval_mode = False
        #: Has given its first batch in eval mode, so what follows shows what that was for.
        self._doubtful: Feed | None = None
        self._recent: list[Feed] = []
        self._training: Feed | None = None
        self._evaluation: Feed | None = None
        self._evaluation_sets: set[int] = set()

    def is_mid_pass(self) -> bool:
        feed = self._training
        return feed is not None and not feed.exhausted and feed.iterator() is not None

    def on_eval_mode(self) -> None:
        self._in_eval_mode = not self._trains_in_eval_mode

    def on_train_mode(self) -> None:
        if self._evaluation is not None or self._doubtful is not None:
            _native.claim_evaluation()
        if self._doubtful is not None:
            self._doubtful.evaluates = True
        self._evaluation = None
        self._leave_eval_mode()

    def _leave_eval_mode(self) -> None:
        self._in_eval_mode, self._doubtful = False, None
        for feed in self._recent:
            if feed.evaluates:
                feed.unused.clear()

    def _evaluates(self, feed: Feed, may_train: bool) -> bool:
        if not may_train or feed.dataset in self._evaluation_sets:
            return True
        other_data = self._training is not None and self._training.dataset != feed.dataset
        return self._in_eval_mode and (other_data or feed.batches > 0)

    def before_fetch(self, feed: Feed | None, may_train: bool) -> bool:
        """Give whether a training step begins with this fetch."""
        if self._evaluation is not None or (feed is not None and feed is self._doubtful):
            _native.claim_evaluation()
            self._evaluation = self._doubtful = None
        if feed is None:
            _native.mark()
            # Whose pass this is shows at its first fetch.
            return False
        if not feed.trains and self._evaluates(feed, may_train):
            feed.evaluates = True
            self._evaluation = feed
            if feed.batches > 0:
                _native.mark()
            return False
        if self._in_eval_mode and not feed.trains:
            self._doubtful = feed
        return feed.batches != feed.length

    def after_fetch(self, feed: Feed, batch: Any) -> bool:
        """Give whether it was a batch for training."""
        feed.batches += 1
        if feed.batches == 1:
            feed.length = _batches.length_of(stored(feed.iterator(), "_index_sampler"))
        rows = _batches.rows_of(batch) if feed.batch_size else 0
        feed.unused.append(rows if 0 < rows < feed.batch_size else feed.batch_size)
        if feed not in self._recent:
            for each in self._recent:
                # A pass that was left early has often fetched one batch too many.
                if each.dataset == feed.dataset and each.iterator() is None:
                    each.unused.clear()
            self._recent = [each for each in self._recent[-7:] if not each.evaluates] + [feed]
        return feed is not self._evaluation

    def on_exhausted(self, feed: Feed, plain_loop: bool) -> None:
        feed.exhausted = True
        training = self._training
        # A whole pass over other data without a backward pass: no_grad() was inside the loop.
        unused = not feed.trains and feed.batches > 1
        if plain_loop and unused and training is not None and training.dataset != feed.dataset:
            feed.evaluates = True
            self._evaluation_sets.add(feed.dataset)
        if feed.evaluates and not feed.trains:
            _native.claim_evaluation()
            # accelerate fetches ahead, so the work on the last batch may be yet to come.
            self._evaluation = None if self.fetch_late else feed
            feed.unused.clear()

    def on_use(self) -> bool:
        """A backward pass uses the oldest batch of each loader. Gives whether an epoch began."""
        if self._in_eval_mode:
            # This script does not call train(), so its mode says nothing.
            self._trains_in_eval_mode = True
            if self._evaluation is not None and not self._evaluation.exhausted:
                self._evaluation.evaluates = False
            self._leave_eval_mode()
        self._evaluation = None
        new_epoch = False
        for feed in self._recent:
            if not feed.unused or (feed.evaluates and feed.batches > 1 and not feed.trains):
                continue
            if size := feed.unused.popleft():
                _native.add_samples(size * (feed.replicas or 1))
            if feed.trains:
                continue
            feed.trains, feed.evaluates = True, False
            self._evaluation_sets.discard(feed.dataset)
            before = self._training
            if before is None or before.exhausted or before.iterator() is None:
                new_epoch = before is not None and (before.exhausted or before.batches > 1)
                self._training = feed
        return new_epoch

    def on_step_end(self) -> None:
        for feed in self._recent:
            while len(feed.unused) > 1:
                feed.unused.popleft()
