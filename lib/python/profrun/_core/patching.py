"""The one way in which a framework's function is replaced, so that the program cannot tell.

The replacement is compiled with the very parameters of the original. It takes the original's place
wherever that is known: under its other names, in its class, and among TorchScript's builtins.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from profrun._core import compiler

Function = Callable[..., Any]

#: The result that an `after` hook gets when the function raised.
RAISED = object()

# A warning's stacklevel does not count the frames of a file whose name has these two words.
_FILE = f"{__file__} (skipped by warnings, like importlib._bootstrap)"
_TAKES_ARGS, _TAKES_KWARGS = 0x4, 0x8

_SOURCE = """
def make(_function, _adapter, _before, _after, _when_traced):
    def hooked({parameters}):
        if compiler.is_tracing():
            if _when_traced is not None:
                _when_traced({arguments})
            return _function({arguments})
        _token = None
        if _before is not None and _adapter.on:
            try:
                _token = _before({arguments})
            except BaseException as _error:
                _adapter.fail(_error)
        _result = RAISED
        try:
            _result = _function({arguments})
        except BaseException:
            _drop_own_frame()
            raise
        finally:
            if _after is not None and _adapter.on:
                try:
                    _after(_token, _result)
                except BaseException as _error:
                    _adapter.fail(_error)
        return _result

    return hooked
"""


def _drop_own_frame() -> None:
    """From the traceback of the exception that is being handled. Python 3.10 puts it back."""
    _, error, traceback = sys.exc_info()
    if error is not None and traceback is not None:
        BaseException.with_traceback(error, traceback.tb_next)


def _spell_parameters(code: CodeType) -> tuple[str, str]:
    """As in a definition, and as in a call: ("a, /, b, *, c", "a, b, c=c")."""
    names = iter(code.co_varnames)
    arguments = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if code.co_flags & _TAKES_ARGS else []
    options = [f"**{next(names)}"] if code.co_flags & _TAKES_KWARGS else []
    parameters = [*arguments, *(rest or ["*"] * bool(keywords)), *keywords, *options]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    arguments += [*rest, *(f"{name}={name}" for name in keywords), *options]
    return ", ".join(parameters), ", ".join(arguments)


@functools.cache
def _compile(parameters: str, arguments: str) -> Callable[..., FunctionType]:
    made: dict[str, Callable[..., FunctionType]] = {}
    source = _SOURCE.format(parameters=parameters, arguments=arguments)
    exec(compile(source, _FILE, "exec"), globals(), made)
    return made["make"]


def _hook(function: Function, owner: object, name: str, hooks: tuple[object, ...]) -> Function:
    if isinstance(function, FunctionType):
        hooked = _compile(*_spell_parameters(function.__code__))(function, *hooks)
        functools.update_wrapper(hooked, function)
        hooked.__defaults__, hooked.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        name = function.__code__.co_name
    else:
        # pybind11 takes a hook for a Python subclass's override, and would call it again and again,
        # unless the calling frame has the method's name and its object as the first variable.
        is_method = isinstance(owner, type)
        spelled = ("self, /, *args, **kwargs", "self, *args, **kwargs")
        hooked = _compile(*(spelled if is_method else ("*args, **kwargs",) * 2))(function, *hooks)
        functools.update_wrapper(hooked, function)
        hooked.__qualname__ = f"{owner.__qualname__}.{name}" if isinstance(owner, type) else name
    hooked.__code__ = hooked.__code__.replace(co_name=name)
    compiler.hide_wrapper(hooked.__code__)
    vars(hooked).setdefault("__prepare_scriptable__", lambda: function)
    return hooked


def _patch_class(kind: type, name: str, hooks: tuple[object, ...]) -> bool:
    # Where it is defined: a copy in a subclass would hide it from a class that mixes others in.
    owner = next((each for each in kind.__mro__ if name in vars(each)), None)
    if owner is None:
        return False
    member = vars(owner)[name]
    if isinstance(member, (staticmethod, classmethod)):
        member = type(member)(_hook(member.__func__, owner, name, hooks))
    elif isinstance(member, property) and member.fget is not None:
        member = member.getter(_hook(member.fget, owner, name, hooks))
    else:
        member = _hook(getattr(owner, name), owner, name, hooks)
    setattr(owner, name, member)
    return True


def _patch_module(module: ModuleType, name: str, hooks: tuple[object, ...]) -> bool:
    original = vars(module).get(name)
    if original is None:
        return False
    hooked = _hook(original, module, name, hooks)
    package = module.__name__.partition(".")[0]
    for other_name, other in list(sys.modules.items()):
        if other_name.partition(".")[0] == package and issubclass(type(other), ModuleType):
            # Any attribute of a lazy module would load it.
            members = object.__getattribute__(other, "__dict__")
            if members.get(name) is original:
                members[name] = hooked
    script = sys.modules.get("torch.jit._builtins")
    if script is not None and (operator := script._find_builtin(original)) is not None:
        script._register_builtin(hooked, operator)
    return True


def patch(owner: object, name: str, *hooks: object) -> bool:
    """See Adapter.patch(). `hooks` are the adapter, and `before`, `after` and `when_traced`."""
    if isinstance(owner, ModuleType):
        return _patch_module(owner, name, hooks)
    return isinstance(owner, type) and _patch_class(owner, name, hooks)


def is_patched(function: object) -> bool:
    """Also if the program has wrapped our replacement in turn."""
    while isinstance(function, FunctionType):
        if function.__code__.co_filename == _FILE:
            return True
        function = vars(function).get("__wrapped__")
    return False
