"""The adapter for the Trainer of Hugging Face's transformers."""

from __future__ import annotations

from typing import Any

from profrun import _native, _torch_state, _values
from profrun._adapter import Adapter
from profrun._device_clock import device_clock
from profrun._losses import losses
from profrun._numbers import CHECKPOINT, PREDICT, UNKNOWN, VALIDATE
from profrun._steps import tracker

adapter = Adapter("transformers", lambda: tracker.drive(None))


class _State:
    #: Set inside evaluate() and predict().
    stage: int | None = None
    in_stage = False
    has_total = False


def _on_log(logs: dict[str, Any]) -> None:
    # The figures of the whole run, which belong to no step.
    if "train_runtime" in logs:
        tracker.end_if_due()
        return
    # Its `loss` is a mean since it last logged; ours is each step's own.
    has_own_loss = losses.has_been_read
    for name, value in logs.items():
        if name != "epoch" and not (name == "loss" and has_own_loss):
            _values.log(name, value, False)


def _on_event(handler: Any, event: str, args: Any, state: Any, *rest: Any, **details: Any) -> None:
    if event in ("on_train_begin", "on_step_begin", "on_prediction_step", "on_log"):
        device_clock.stamp_if_running()
    if event == "on_train_begin":
        tracker.drive(adapter)
        tracker.in_training = True
        _native.set_step(state.global_step)
        _native.restart_step()
    elif event == "on_step_begin":
        tracker.end_if_due()
        _native.set_progress(int(state.epoch or 0), state.max_steps or UNKNOWN)
        _native.begin_step()
    elif event == "on_step_end":
        # The Trainer logs and saves after this.
        tracker.end_is_due = True
    elif event == "on_prediction_step" and _State.in_stage:
        _native.claim_forward()
        _native.end_step(False)
    elif event == "on_log":
        _on_log(details.get("logs") or {})


def _before_evaluation(stage: int) -> tuple[object, bool] | None:
    # With several data sets, evaluate() calls itself for each.
    if _State.stage is not None:
        return None
    _State.stage = stage
    outer = tracker.driver, tracker.in_training
    device_clock.stamp_if_running()
    tracker.end_if_due()
    tracker.drive(adapter)
    return outer


def _after_evaluation(outer: tuple[object, bool] | None, result: Any) -> None:
    if outer is None:
        return
    _State.stage, _State.in_stage = None, False
    device_clock.stamp_if_running()
    _native.leave_stage()
    tracker.drive(outer[0])
    tracker.in_training = outer[1]


def _before_loop(*args: Any, **kwargs: Any) -> None:
    if _State.stage is None:
        return
    _State.in_stage, _State.has_total = True, False
    device_clock.use_device_of_tensors()
    device_clock.stamp_if_running()
    _native.enter_stage(_State.stage, UNKNOWN)


def _after_loader_length(token: None, length: Any) -> None:
    """The loop begins by asking its loader, which we must not: that runs the data set's __len__."""
    if _State.in_stage and not _State.has_total and type(length) is int:
        _State.has_total = True
        _native.set_progress(UNKNOWN, length)


def install(module: Any) -> None:
    trainer = module.Trainer
    adapter.patch(module.CallbackHandler, "call_event", _on_event)
    adapter.patch(
        trainer,
        "train",
        lambda *args, **kwargs: tracker.drive(adapter),
        lambda token, result: tracker.drive(None),
    )
    adapter.patch(
        trainer, "evaluate", lambda *a, **k: _before_evaluation(VALIDATE), _after_evaluation
    )
    adapter.patch(
        trainer, "predict", lambda *a, **k: _before_evaluation(PREDICT), _after_evaluation
    )
    adapter.patch(trainer, "evaluation_loop", _before_loop)
    adapter.patch(_torch_state.torch.utils.data.DataLoader, "__len__", after=_after_loader_length)
    _torch_state.time_as(trainer, "_save_checkpoint", CHECKPOINT, adapter)
