"""The automatic metrics: each optimizer's learning rate, and the loss that it was stepped on."""

from __future__ import annotations

from typing import Any

from profrun import _values

_MAX_OPTIMIZERS = 16


class Losses:
    def __init__(self) -> None:
        self.has_been_read = False
        #: A float, or a tensor on a device: the sum of what was given to backward().
        self._sum: Any = None
        self._scale: Any = None
        self._closure_has_run = False
        self._suffixes: dict[int, str] = {}

    def set_scale(self, scale: Any) -> None:
        """The losses of this step have been multiplied by `scale`, a tensor or None."""
        self._scale = scale

    def end_closure(self) -> None:
        """L-BFGS runs its closure many times. The step's loss is that of the first."""
        self._closure_has_run = self._sum is not None

    def add(self, tensors: list[Any]) -> None:
        if self._closure_has_run or _values.is_capturing_graph():
            return
        for tensor in tensors:
            try:
                self._add(_values.local_scalar(tensor))
            except (RuntimeError, TypeError) as error:
                _values.warn_of(error, "the loss could not be read")

    def _add(self, loss: Any) -> None:
        if loss is None:
            return
        if not isinstance(loss, float):
            loss = loss.float().reshape(())
        if self._scale is not None:
            loss = loss / _values.local_scalar(self._scale.reshape(()))
        self._sum = loss if self._sum is None else self._sum + loss

    def discard(self) -> None:
        if not self._closure_has_run:
            self._sum = None

    def forget_optimizers(self) -> None:
        """A new optimizer may replace an old one, and then takes its names."""
        self._suffixes.clear()

    def log(self, optimizer: Any) -> None:
        """After `optimizer` has stepped."""
        loss, self._sum, self._scale, self._closure_has_run = self._sum, None, None, False
        suffix = self._suffixes.get(id(optimizer))
        if suffix is None:
            # Further optimizers on the same loss add no metrics.
            if (self._suffixes and loss is None) or len(self._suffixes) == _MAX_OPTIMIZERS:
                return
            suffix = f"_{len(self._suffixes)}" if self._suffixes else ""
            self._suffixes[id(optimizer)] = suffix
        if groups := getattr(optimizer, "param_groups", None):
            _values.log("lr" + suffix, groups[0].get("lr"), True)
        _values.log("loss" + suffix, loss, True)
        self.has_been_read = loss is not None


losses = Losses()
