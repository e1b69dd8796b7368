"""The adapter for the Trainer of Hugging Face's transformers."""

from __future__ import annotations

from typing import Any

from profrun._adapters.torch import batches, shared
from profrun._core import patching, values
from profrun._core.adapter import Adapter, first_argument
from profrun._core.device_clock import device_clock
from profrun._core.inspection import stored
from profrun._native import CHECKPOINT, PREDICT, UNKNOWN, VALIDATE, driver

adapter = Adapter("transformers", lambda: driver.hand_to(None))


class _State:
    #: Set inside evaluate() and predict().
    stage: int | None = None
    in_stage = False
    has_total = False


def _on_log(logs: dict[str, Any]) -> None:
    # The figures of the whole run, which belong to no step.
    if "train_loss" in logs and "train_runtime" in logs:
        return driver.end_step_if_due()
    # The Trainer's `loss` is a mean since it last logged, while ours is each step's own.
    has_own_loss = driver.has_logged_loss()
    for name, value in logs.items():
        if name != "epoch" and not (name == "loss" and has_own_loss):
            values.log(name, value, False)


def _on_event(handler: Any, event: str, args: Any, state: Any, *rest: Any, **details: Any) -> None:
    if event == "on_train_begin":
        driver.hand_to(adapter)
        driver.set_training(True)
        driver.begin_fit(state.global_step)
    elif event == "on_step_begin":
        driver.begin_step(int(state.epoch or 0), state.max_steps or UNKNOWN)
    elif event == "on_step_end":
        # The Trainer logs and saves after this.
        driver.end_step_later()
    elif event == "on_prediction_step" and _State.in_stage:
        driver.end_evaluation_step()
    elif event == "on_log":
        _on_log(details.get("logs") or {})


def _before_training(trainer: Any, *args: Any, **kwargs: Any) -> None:
    driver.hand_to(adapter)
    if not patching.is_patched(type(trainer)._prepare_inputs):
        adapter.patch(type(trainer), "_prepare_inputs", first_argument, _after_preparing)


def _after_preparing(trainer: Any, inputs: Any) -> None:
    """A trainer for reinforcement learning fetches a large batch anew for each of its slices."""
    rows, _ = batches.size_of(inputs)
    if _State.stage is None and rows and rows == stored(trainer, "_train_batch_size"):
        driver.limit_batch(rows)


def _after_training(token: None, result: Any) -> None:
    driver.hand_to(None)


def _before_evaluation(stage: int) -> tuple[bool, int] | None:
    """Give whether training was under way, and under which framework."""
    # With several data sets, evaluate() calls itself for each.
    if _State.stage is not None:
        return None
    _State.stage = stage
    driver.end_step_if_due()
    return driver.set_training(False), driver.hand_to(adapter)


def _after_evaluation(outer: tuple[bool, int] | None, result: Any) -> None:
    if outer is None:
        return
    was_training, framework = outer
    _State.stage, _State.in_stage = None, False
    driver.end_evaluation()
    driver.hand_to(framework)
    driver.set_training(was_training)


def _before_loop(*args: Any, **kwargs: Any) -> None:
    if _State.stage is None:
        return
    _State.in_stage, _State.has_total = True, False
    device_clock.use_device_of_tensors()
    driver.begin_evaluation(_State.stage, UNKNOWN)


def _after_loader_length(token: None, length: Any) -> None:
    """The loop begins by asking its loader, which we must not: that runs the data set's __len__."""
    if _State.in_stage and not _State.has_total and type(length) is int:
        _State.has_total = True
        driver.set_progress(UNKNOWN, length)


def install(module: Any) -> None:
    trainer = module.Trainer
    adapter.require(module.CallbackHandler, "call_event", _on_event)
    adapter.require(trainer, "train", _before_training, _after_training)
    adapter.require(
        trainer, "evaluate", lambda *a, **k: _before_evaluation(VALIDATE), _after_evaluation
    )
    adapter.require(
        trainer, "predict", lambda *a, **k: _before_evaluation(PREDICT), _after_evaluation
    )
    adapter.require(trainer, "evaluation_loop", _before_loop)
    adapter.patch(shared.torch.utils.data.DataLoader, "__len__", after=_after_loader_length)
    shared.time_as(trainer, "_save_checkpoint", CHECKPOINT, adapter)
