"""Prints what a program can find out about each function that profrun patches, as JSON.

Under profrun it finds them itself. Given that output as an argument, it describes the same ones.
"""

import importlib
import inspect
import json
import pickle
import re
import sys

import lightning.pytorch.tuner.tuning  # noqa: F401
import megatron.core.full_cuda_graph
import megatron.core.optimizer
import megatron.core.pipeline_parallel.schedules
import megatron.core.timers  # noqa: F401
import torch
import torch.distributed._functional_collectives
import torch.distributed.checkpoint.state_dict
import transformers.trainer  # noqa: F401

PACKAGES = ("torch", "lightning", "transformers", "megatron")


def function_in(member):
    return member.fget if isinstance(member, property) else getattr(member, "__func__", member)


def members():
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] not in PACKAGES:
            continue
        for name, member in list(vars(module).items()):
            yield f"{module_name}:{name}", member
            if issubclass(type(member), type) and member.__module__ == module_name:
                for inner, method in vars(member).items():
                    if type(method) in (type(members), property, staticmethod, classmethod):
                        yield f"{module_name}:{name}.{inner}", function_in(method)


def is_ours(function):
    return type(function) is type(members) and "/profrun/_" in function.__code__.co_filename


def attempt(question, function):
    try:
        return repr(question(function))
    except Exception as error:
        return type(error).__name__


def describe(place):
    module, _, path = place.partition(":")
    *owners, name = path.split(".")
    owner = importlib.import_module(module)
    for each in owners:
        owner = getattr(owner, each)
    member = vars(owner).get(name)
    function = member.fget if isinstance(member, property) else getattr(owner, name)
    facts = {
        "defined here": member is not None,
        "name": function.__name__,
        "doc": re.sub("0x[0-9a-f]+", "", function.__doc__ or ""),
        "signature": attempt(lambda f: list(inspect.signature(f).parameters), function),
        "script": torch.jit._builtins._find_builtin(function),
    }
    if not inspect.isfunction(inspect.unwrap(function)):
        return facts
    code = function.__code__
    return facts | {
        "kind": type(member).__name__,
        "qualified name": [function.__module__, function.__qualname__, code.co_name],
        "arguments": attempt(lambda f: inspect.getfullargspec(f)[:3], function),
        "variables": code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
        "defaults": [len(function.__defaults__ or ()), list(function.__kwdefaults__ or ())],
        "flags": code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE),
        "annotations": list(function.__annotations__),
        "source": attempt(inspect.getsource, function),
        "pickles": attempt(lambda f: pickle.loads(pickle.dumps(f)) is f, function),
        "aliases": [
            other for other, member in MEMBERS if member is function and other.endswith(name)
        ],
    }


def passes_objects_on(hook):
    """Calls a copy of the hook, in front of a function that only notes what it gets."""
    seen, result, code = [], object(), hook.__code__
    parts = dict(zip(code.co_freevars, hook.__closure__, strict=True))
    parts["_function"] = type(hook.__closure__[0])(lambda *a, **k: seen.append((a, k)) or result)
    parts["_before"] = parts["_after"] = type(hook.__closure__[0])(lambda *a, **k: None)
    copy = type(hook)(code, hook.__globals__, closure=tuple(parts.values()))
    names = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    count = code.co_argcount + bool(code.co_flags & inspect.CO_VARARGS)
    positional, named = tuple(object() for _ in range(count)), {name: object() for name in names}
    return copy(*positional, **named) is result and seen == [(positional, named)]


torch.optim.SGD([torch.zeros(1)])
if "profrun" in sys.modules:
    # The hooks on collectives, which only a job on a GPU gets.
    for install in sys.modules["profrun._core.device_clock"].device_clock._first_use_calls:
        install()
MEMBERS = list(members())
if len(sys.argv) > 1:
    with open(sys.argv[1]) as file:
        places = list(json.load(file))
else:
    hooks = {place: member for place, member in MEMBERS if is_ours(member)}
    assert [place for place, hook in hooks.items() if not passes_objects_on(hook)] == []
    places = list(hooks)
print(json.dumps({place: describe(place) for place in places}))
