"""The adapter for Keras 3. It listens where a model calls its callbacks, without being one."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from profrun._core import jax_results, listener, values
from profrun._core.adapter import Adapter, first_argument
from profrun._core.inspection import first_item, is_tensor, stored
from profrun._core.patching import RAISED
from profrun._native import CHECKPOINT, OPTIMIZER, PREDICT, UNKNOWN, VALIDATE, driver

_RUNS = ("fit", "evaluate", "predict")

adapter = Adapter("Keras", lambda: driver.hand_to(None))


class _State:
    #: How many calls of fit(), evaluate(), predict() and train_on_batch() are under way.
    depth = 0
    #: The number of the step after this fit()'s last, from its first epoch on.
    total: int | None = None
    #: The number of the next step, less the count of those that the driver has seen.
    offset = 0
    epoch = 0
    #: Whether training was under way when the present evaluation began, if one has.
    was_training: bool | None = None
    #: Whether the present evaluate() is fit()'s own, and no call of the program's.
    is_validation_of_fit = False
    last_fitted: weakref.ref[Any] | None = None


def _calls_for(batches: Any, model: Any) -> int:
    """With steps_per_execution, several batches are one step."""
    together = stored(model, "steps_per_execution") or 1
    return -(-batches // together) if type(batches) is int else UNKNOWN


def _batches_in_pass(callbacks: Any) -> Any:
    return (stored(callbacks, "params") or {}).get("steps")


def _calls_in_pass(callbacks: Any) -> int:
    return _calls_for(_batches_in_pass(callbacks), stored(callbacks, "model"))


def _resumed_step(callbacks: Any) -> int:
    model = stored(callbacks, "model")
    optimizer = stored(model, "optimizer")
    # Under mixed precision, only the optimizer within the loss scaler counts.
    counter = stored(stored(optimizer, "inner_optimizer") or optimizer, "_iterations")
    done, batches = 0 if counter is None else int(counter.numpy()), _batches_in_pass(callbacks)
    epochs, rest = divmod(done, batches) if type(batches) is int and batches > 0 else (0, done)
    return epochs * _calls_in_pass(callbacks) + _calls_for(rest, model)


def _log(logs: Any) -> None:
    """TensorFlow's tensors are left out, since reading one would wait for the device."""
    for name, value in logs.items() if type(logs) is dict else ():
        is_numpys = type(value).__module__ == "numpy"
        is_array = is_numpys or is_tensor(value) or jax_results.is_array(value)
        if type(value) in (int, float) or (is_array and value.ndim == 0):
            values.log(name, value, False)


def _train_begin(callbacks: Any, logs: Any = None) -> None:
    listener.notice_training()
    _State.total = None
    # A loop may call fit() for each batch or epoch, so calls in a row on one model count on.
    model = stored(callbacks, "model")
    if model is not None and _State.last_fitted is not None and _State.last_fitted() is model:
        return
    _State.last_fitted = None if model is None else weakref.ref(model)
    first = _resumed_step(callbacks)
    _State.offset = first - driver.steps()
    driver.begin_fit(first)


def _epoch_begin(callbacks: Any, epoch: int, logs: Any = None) -> None:
    calls, epochs = _calls_in_pass(callbacks), (stored(callbacks, "params") or {}).get("epochs")
    if _State.total is None:
        _State.total = UNKNOWN
        if calls != UNKNOWN and type(epochs) is int:
            _State.total = _State.offset + driver.steps() + calls * (epochs - epoch)
    _State.epoch = epoch
    driver.set_training(True)
    driver.set_progress(epoch, _State.total)


def _train_batch_begin(callbacks: Any, batch: int, logs: Any = None) -> None:
    driver.begin_step(_State.epoch, UNKNOWN if _State.total is None else _State.total)


def _end_step(logs: Any) -> None:
    driver.discard_loss()
    _log(logs)
    driver.end_step()


def _train_batch_end(callbacks: Any, batch: int, logs: Any = None) -> None:
    _end_step(logs)


def _evaluation_batch_end(callbacks: Any, batch: int, logs: Any = None) -> None:
    if _State.was_training is not None:
        driver.end_evaluation_step()


def _enter(stage: int, total: int) -> None:
    if _State.was_training is None:
        _State.was_training = driver.set_training(False)
        driver.begin_evaluation(stage, total)


def _test_begin(callbacks: Any, logs: Any = None) -> None:
    if not _State.is_validation_of_fit:
        return _enter(VALIDATE, _calls_in_pass(callbacks))
    # These callbacks have the length of a training epoch.
    model = stored(callbacks, "model")
    _enter(
        VALIDATE, _calls_for(stored(stored(model, "_eval_epoch_iterator"), "num_batches"), model)
    )


def _predict_begin(callbacks: Any, logs: Any = None) -> None:
    _enter(PREDICT, _calls_in_pass(callbacks))


def _evaluation_end(callbacks: Any, logs: Any = None) -> None:
    if _State.was_training is not None:
        _log(logs)
        driver.end_evaluation()
        driver.set_training(_State.was_training)
        _State.was_training = None


def _before_run(*args: Any, **kwargs: Any) -> int | None:
    """Give the framework that had the steps, which is none for a loop that only calls predict()."""
    _State.depth += 1
    _State.is_validation_of_fit = "_use_cached_eval_dataset" in kwargs
    return driver.hand_to(adapter) if _State.depth == 1 else None


def _after_run(framework: int | None, result: Any) -> None:
    _State.depth -= 1
    _evaluation_end(None)
    if framework is not None:
        driver.hand_to(framework)


def _before_train_on_batch(*args: Any, **kwargs: Any) -> int | None:
    """Give what _before_run() gave. Within a callback of fit(), the call is no step of its own."""
    if (framework := _before_run()) is not None:
        listener.notice_training()
        driver.begin_step(UNKNOWN, UNKNOWN)
    return framework


def _after_train_on_batch(framework: int | None, result: Any) -> None:
    """The result is the loss, or a list or a dict of the metrics."""
    if framework is not None and result is not RAISED:
        loss = first_item(result) if type(result) is list else result
        _end_step(result if type(result) is dict else {"loss": loss})
    _after_run(framework, result)


def _time_as(owner: type, name: str, phase: int) -> None:
    adapter.patch(
        owner,
        name,
        lambda *args, **kwargs: driver.begin_phase(phase),
        lambda token, result: driver.end_phase(phase),
    )


_BEFORE_CALLBACKS = {
    "on_epoch_begin": _epoch_begin,
    "on_train_batch_begin": _train_batch_begin,
    "on_train_batch_end": _train_batch_end,
    "on_test_begin": _test_begin,
    "on_test_batch_end": _evaluation_batch_end,
    "on_test_end": _evaluation_end,
    "on_predict_begin": _predict_begin,
    "on_predict_batch_end": _evaluation_batch_end,
    "on_predict_end": _evaluation_end,
}


def _within_run(hook: Any) -> Any:
    """A loop of the program's own may call callbacks too."""
    return lambda *args, **kwargs: hook(*args, **kwargs) if _State.depth else None


def _install_for_torch(keras: Any) -> None:
    """On JAX the optimizer runs only while it is traced. Here it updates as a loop does by hand."""
    from profrun._adapters.torch import hand_updates

    _time_as(keras.optimizers.Optimizer, "apply", OPTIMIZER)
    for name in (*_RUNS, "train_on_batch"):
        adapter.patch(keras.Model, name, lambda *args, **kwargs: hand_updates.check())


def install(keras: Any) -> None:
    if "keras.src.backend" not in sys.modules or int(keras.__version__.partition(".")[0]) < 3:
        return
    callbacks = keras.callbacks.CallbackList
    for name, hook in _BEFORE_CALLBACKS.items():
        adapter.patch(callbacks, name, _within_run(hook))
    # A callback may restore the optimizer when training begins.
    after_begin = _within_run(lambda called, result: _train_begin(called))
    adapter.patch(callbacks, "on_train_begin", first_argument, after_begin)
    for name in _RUNS:
        adapter.patch(keras.Model, name, _before_run, _after_run)
    adapter.patch(keras.Model, "train_on_batch", _before_train_on_batch, _after_train_on_batch)
    for name in ("save", "save_weights"):
        _time_as(keras.Model, name, CHECKPOINT)
    if keras.backend.backend() == "torch":
        _install_for_torch(keras)
