"""Makes a step of each call of a function that applies an update, and watches its results.

A jitted function is left as it is. Its first call runs through Python, and after each later one
JAX calls the hook that it has for its own check for NaNs.
"""

from __future__ import annotations

import sys
from typing import Any

from profrun import _native
from profrun._adapters.jax import accumulation, call_hook, traces
from profrun._adapters.jax.shared import adapter, jax
from profrun._adapters.jax.traces import Training
from profrun._core import crashes, jax_results, listener, versions
from profrun._core.adapter import first_argument
from profrun._core.parameters import StandInOptimizer
from profrun._core.patching import RAISED
from profrun._native import driver

_api = sys.modules["jax._src.api"]
_leaves_of = jax.tree_util.tree_leaves


class _State:
    has_gradient = False
    has_update = False
    #: The loss of the latest gradient, until the update that follows it. An earlier gradient may
    #: have been a micro-batch's or an evaluation's, and nothing tells which.
    loss: Any = None


_update = StandInOptimizer()


def _begin_training() -> None:
    if not _State.has_update:
        _State.has_update = True
        crashes.watch()
        listener.notice_training()
        driver.optimizer_built(_update, False)


def _describe_device(array: Any) -> None:
    device = next(iter(array.sharding.addressable_devices))
    is_cpu = device.platform == "cpu"
    name = {} if is_cpu else {"gpu_name": str(device.device_kind)}
    _native.report_facts(
        {"runs_on_jax": True, "device_is_cpu": is_cpu, "versions": versions.text(), **name}
    )


def _marker_among(training: Training, leaves: list[Any]) -> Any:
    """All results of a call are ready at once, so the smallest serves."""
    if training.marker is None:
        arrays = [index for index, leaf in enumerate(leaves) if jax_results.is_array(leaf)]
        if not arrays:
            return None
        training.marker = min(arrays, key=lambda index: leaves[index].size)
    return leaves[training.marker]


def _on_call(training: Training, leaves: list[Any]) -> None:
    loss = None if training.loss is None else leaves[training.loss]
    marker = loss if jax_results.is_array(loss) else _marker_among(training, leaves)
    if not jax_results.is_array(marker):
        return
    if not _State.has_gradient:
        _State.has_gradient = True
        _describe_device(marker)
    if marker is loss:
        _State.loss = loss
    updates = training.has_update and not driver.framework()
    ends_step = updates and accumulation.is_update_due()
    if updates:
        _begin_training()
        driver.begin_replay(True, _update if ends_step else None)
    if not updates or marker is not loss:
        jax_results.watch(marker, training.donates and marker is not loss)
    if updates:
        loss, _State.loss = _State.loss, None
        if loss is not None and not loss.is_deleted():
            jax_results.log("loss", loss, True)
    if ends_step:
        driver.replayed_update(_update)
        driver.end_replay()


def _training_of(function: Any, options: Any, args: Any, kwargs: Any, leaves: list[Any]) -> Any:
    variants = traces.functions.get(function) or {}
    return variants.get(traces.variant(options, args, kwargs, len(leaves)))


def _after_fast_call(jitted: Any, args: Any, kwargs: Any, result: Any) -> None:
    function = getattr(jitted, "_fun", None)
    if id(function) in traces.functions.by_id and adapter.on:
        try:
            leaves = _leaves_of(result)
            if training := _training_of(function, jitted._jit_info, args, kwargs, leaves):
                _on_call(training, leaves)
        except BaseException as error:
            adapter.fail(error)


def _after_slow_call(token: None, results: Any) -> None:
    """`results` begin with the result, its leaves and its structure."""
    if results is RAISED or (training := traces.with_structure(results[2])) is None:
        return
    leaves = list(results[1])
    if traces.innermost() is None:
        call_hook.take(_after_fast_call)
        _on_call(training, leaves)
    elif training.loss is not None:
        traces.add_loss(leaves[training.loss])


def _after_compiled_call(compiled: Any, result: Any) -> None:
    """Of a function that was compiled ahead of time."""
    training = traces.with_structure(compiled.out_tree)
    if training is not None and result is not RAISED:
        _on_call(training, _leaves_of(result))


def _on_differentiated(loss: Any) -> None:
    if jax_results.is_array(loss):
        _State.loss = loss
    traces.add_loss(loss)


def _after_update(token: None, parameters: Any) -> None:
    if parameters is RAISED:
        return
    if (traced := traces.innermost()) is not None:
        traced.has_update = True
        if not driver.framework():
            _begin_training()
    else:
        _on_call(Training(has_update=True), _leaves_of(parameters))


def why_no_steps() -> str:
    if _State.has_update:
        return "optax's update was traced, but no jitted function that holds it was called"
    if _State.has_gradient:
        return "JAX took gradients, but no update by optax.apply_updates showed where a step ends"
    return "JAX was imported, but no jitted function took gradients or applied an update of optax's"


def install() -> bool:
    """Give whether this version of JAX can be followed."""
    adapter.patch(_api, "_check_scalar", _on_differentiated)
    adapter.patch(jax.stages.Compiled, "__call__", first_argument, _after_compiled_call)
    # The second is its name before JAX 0.9.
    return call_hook.exists() and any(
        adapter.patch(jax._src.pjit, name, after=_after_slow_call)
        for name in ("_run_python_pjit", "_python_pjit_helper")
    )


def install_updates(module: Any) -> None:
    adapter.patch(module, "apply_updates", after=_after_update)
