"""What adapters are made of: patches whose own failures cannot reach the program."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from profrun import _compiler, _interrupts, _native

#: The result that an `after` hook gets when the function raised.
RAISED = object()

Before = Callable[..., Any]
After = Callable[[Any, Any], None]


class Adapter:
    """The hooks for one framework. The first that raises turns them all off, with one warning."""

    def __init__(
        self,
        name: str,
        on_failure: Callable[[], None] | None = None,
        on_interrupt: Callable[[], None] | None = None,
    ) -> None:
        self._on_interrupt = on_interrupt
        self.name = name
        self.on = True
        self._on_failure = on_failure

    def fail(self, error: BaseException) -> None:
        if _interrupts.is_the_programs(error):
            if self._on_interrupt is not None:
                self._on_interrupt()
            raise error
        if not self.on:
            return
        self.on = False
        _native.note(f"the {self.name} adapter failed, and is turned off: {error!r}")
        if self._on_failure is not None:
            self._on_failure()

    def wrap(
        self,
        function: Callable[..., Any],
        before: Before | None = None,
        after: After | None = None,
        when_traced: Callable[[Any], None] | None = None,
    ) -> Callable[..., Any]:
        """Give `function` with hooks around it.

        `before` gets its arguments. `after` gets what `before` gave, and the result or RAISED.
        While torch.compile traces the call, only `when_traced` runs, on the first argument.
        """

        @functools.wraps(function)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            if _compiler.is_tracing():
                if when_traced is not None:
                    when_traced(args[0])
                return function(*args, **kwargs)
            token = None
            if before is not None and self.on:
                try:
                    token = before(*args, **kwargs)
                except BaseException as error:
                    self.fail(error)
            result = RAISED
            try:
                result = function(*args, **kwargs)
            finally:
                if after is not None and self.on:
                    try:
                        after(token, result)
                    except BaseException as error:
                        self.fail(error)
            return result

        return hooked

    def patch(
        self, owner: object, name: str, before: Before | None = None, after: After | None = None
    ) -> bool:
        """Put hooks around `owner.name`. Gives False if this version of the framework has none."""
        function = getattr(owner, name, None)
        if function is None:
            return False
        setattr(owner, name, self.wrap(function, before, after))
        return True


def install(entry: str, module: ModuleType) -> None:
    """Run an adapter's function, such as "_torch.install", on a module that was just imported."""
    adapter_name, function = entry.split(".")
    adapter = importlib.import_module(f"profrun.{adapter_name}")
    _compiler.hide_all()
    try:
        getattr(adapter, function)(module)
    except Exception as error:
        adapter.adapter.fail(error)
