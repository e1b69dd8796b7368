"""The automatic metrics: each optimizer's learning rate, and the loss that it was stepped on."""

from __future__ import annotations

import sys
import weakref
from dataclasses import dataclass
from typing import Any

from profrun import _native, _parameters, _values
from profrun._device_clock import device_clock, term
from profrun._inspection import unobserved
from profrun._numbers import UNKNOWN
from profrun._warnings import warn_of

_MAX_OPTIMIZERS = 16
_MAX_COPIED_BYTES = 1024 * len(term(0, 0))


@dataclass(slots=True)
class _Names:
    """What an optimizer's metrics end in."""

    suffix: str
    optimizer: weakref.ref[Any]
    parameters: frozenset[int]
    shapes: list[object]

    def pass_to(self, parameters: frozenset[int], shapes: list[object]) -> bool:
        # A model that is built anew, as for each fold, may leave the old optimizer uncollected.
        return (
            self.optimizer() is None or bool(self.parameters & parameters) or self.shapes == shapes
        )


class Losses:
    def __init__(self) -> None:
        self.has_been_read = False
        #: A float, or a tensor on a device: the sum of what was given to backward().
        self._sum: Any = None
        #: The further terms of that sum, which the agent has copied from the GPU.
        self._copies = b""
        self.scale: Any = None
        self._closure_has_run = False
        self._names: list[_Names] = []
        #: For those that have stepped since an optimizer was last built.
        self._suffixes: dict[int, str] = {}

    def set_scale(self, scale: Any) -> None:
        """The losses of this step have been multiplied by `scale`, a tensor or None."""
        self.scale = scale

    def end_closure(self) -> None:
        """The optimizer may clear the gradients, and run its closure again. The loss stays."""
        self._closure_has_run = self.is_pending

    def replace(self, loss: Any) -> None:
        """With what an optimizer gave back that has run several backward passes."""
        self.take()
        self.add([loss])

    def add(self, tensors: list[Any]) -> None:
        unobserved(self.add_while_unobserved, tensors)

    def add_while_unobserved(self, tensors: list[Any]) -> None:
        if self._closure_has_run:
            return
        for tensor in tensors:
            try:
                self._add(tensor)
            except (RuntimeError, TypeError) as error:
                warn_of(error, "the loss could not be read")

    def _add(self, tensor: Any) -> None:
        loss = tensor if type(tensor) is float else _values.local_scalar(tensor)
        if loss is None:
            return
        if not isinstance(loss, float):
            # A copy: the program may reduce its own in place, and a graph overwrites its outputs.
            if self._has_agent_copy(loss):
                return
            loss = loss.detach().to(sys.modules["torch"].float32, copy=True).reshape(())
        if self.scale is not None:
            loss = loss / _values.local_scalar(self.scale.reshape(()))
        self._sum = loss if self._sum is None else self._sum + loss

    def _has_agent_copy(self, loss: Any) -> bool:
        # A loop that never steps must not pile terms up.
        copy = device_clock.copy(loss) if len(self._copies) < _MAX_COPIED_BYTES else UNKNOWN
        if copy == UNKNOWN:
            return False
        divisor = UNKNOWN if self.scale is None else device_clock.copy(self.scale)
        if divisor == UNKNOWN and self.scale is not None:
            return False
        self._copies += term(copy, divisor)
        return True

    @property
    def is_pending(self) -> bool:
        return self._sum is not None or bool(self._copies)

    def take(self) -> Any:
        """Give the sum so far, without the terms that the agent has, and start a new one."""
        self._copies = b""
        loss, self._sum, self.scale, self._closure_has_run = self._sum, None, None, False
        return loss

    def discard(self) -> None:
        if not self._closure_has_run:
            self._sum, self._copies = None, b""

    def forget_names(self) -> None:
        self._names.clear()
        self._suffixes.clear()

    def forget_optimizers(self) -> None:
        """A new optimizer takes the names of one that is gone, or whose model it has or repeats."""
        self._suffixes.clear()

    def _find_suffix(self, optimizer: Any, has_loss: bool) -> str | None:
        parameters, shapes = _parameters.ids_of(optimizer), _parameters.shapes_of(optimizer)
        free = [each for each in self._names if each.suffix not in self._suffixes.values()]
        names = next((each for each in free if each.optimizer() is optimizer), None)
        for each in free:
            if names is None and each.pass_to(parameters, shapes):
                names = each
        if names is None:
            # Further optimizers on the same loss add no metrics.
            if (self._names and not has_loss) or len(self._names) == _MAX_OPTIMIZERS:
                return None
            suffix = f"_{len(self._names)}" if self._names else ""
            self._names.append(names := _Names(suffix, weakref.ref(optimizer), parameters, shapes))
        names.optimizer, names.parameters, names.shapes = weakref.ref(optimizer), parameters, shapes
        return names.suffix

    def log(self, optimizer: Any) -> None:
        """After `optimizer` has stepped."""
        has_loss, copies = self.is_pending, self._copies
        loss = self.take()
        suffix = self._suffixes.get(id(optimizer))
        if suffix is None:
            if self._suffixes and not has_loss:
                return
            if (suffix := self._find_suffix(optimizer, has_loss)) is None:
                return
            self._suffixes[id(optimizer)] = suffix
        _values.log("lr" + suffix, _parameters.learning_rate_of(optimizer), True)
        if not copies:
            _values.log("loss" + suffix, loss, True)
        elif loss is None or isinstance(loss, float):
            _native.log_copies("loss" + suffix, copies, loss or 0.0, True)
        elif (copy := unobserved(device_clock.copy, loss)) != UNKNOWN:
            _native.log_copies("loss" + suffix, copies + term(copy, UNKNOWN), 0.0, True)
        self.has_been_read = has_loss


losses = Losses()
