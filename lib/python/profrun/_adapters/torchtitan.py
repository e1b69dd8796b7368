"""The adapter for torchtitan: its steps, and the loss, tokens and FLOPs that it logs.

Its trainer's module may be __main__, which no import shows. So the trainer is found as the caller
that builds the metrics processor. From version 0.5 on, an engine holds some of the trainer's state.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from profrun import _native
from profrun._adapters.torch import facts, model_facts, parallelism, tokens
from profrun._core import losses, patching, values
from profrun._core.adapter import Adapter, After, Before
from profrun._core.device_clock import device_clock
from profrun._core.patching import RAISED
from profrun._native import UNKNOWN, VALIDATE, driver

_NAME = "torchtitan"


class _State:
    #: Set within train().
    trainer: Any = None
    has_stepped = False
    #: The processor's count of tokens, up to which they have been added to steps.
    counted_tokens = 0
    is_saving = False


def _end_training(*ignored: Any) -> None:
    _State.trainer = None
    losses.set_inferred(True)
    driver.hand_to(None)


adapter = Adapter(_NAME, _end_training)


def _engine_of(trainer: Any) -> Any:
    return getattr(trainer, "engine", trainer)


def _ranks_per_batch(processor: Any) -> int:
    ranks = getattr(processor, "parallel_dims", None) or processor.parallelism_context
    return int(ranks.non_data_parallel_size)


def _require_once(thing: Any, name: str, before: Before | None, after: After | None = None) -> None:
    if thing is not None and not patching.is_patched(getattr(type(thing), name, None)):
        adapter.require(type(thing), name, before, after)


def _before_processor(*args: Any, **kwargs: Any) -> None:
    frame: FrameType | None = sys._getframe()
    while frame is not None and not hasattr(type(frame.f_locals.get("self")), "train_step"):
        frame = frame.f_back
    if frame is not None:
        _require_once(frame.f_locals["self"], "train", _before_training, _end_training)


def _before_training(trainer: Any, *args: Any, **kwargs: Any) -> None:
    _State.trainer, _State.has_stepped = trainer, False
    driver.hand_to(adapter)
    losses.set_inferred(False)
    tokens.leave_to(_NAME)
    ranks = _ranks_per_batch(trainer.metrics_processor)
    parallelism.set_framework_replicas(parallelism.world_size() // ranks)
    _native.report_facts({"latest_metrics": "lr,loss,grad_norm"})

    _require_once(trainer, "train_step", _before_step, _after_step)
    # The loop asks this before each step, and after the last.
    _require_once(trainer, "should_continue_training", lambda trainer: driver.end_step_if_due())
    checkpointer = getattr(_engine_of(trainer), "checkpointer", None)
    _require_once(checkpointer, "_should_save", None, _after_deciding_to_save)
    _require_once(checkpointer, "save", None, _after_saving)
    _require_once(
        getattr(trainer, "validator", None), "validate", _before_validation, _after_validation
    )


def _before_step(trainer: Any, *args: Any, **kwargs: Any) -> None:
    if _State.trainer is None:
        return
    engine = _engine_of(trainer)
    if not _State.has_stepped:
        _State.has_stepped = True
        device_clock.use(engine.device)
        driver.begin_fit(trainer.step - 1 if engine is trainer else engine.num_completed_steps)
    config = getattr(trainer, "job_config", None) or trainer.config
    driver.begin_step(UNKNOWN, config.training.steps)
    _State.counted_tokens = trainer.metrics_processor.ntokens_since_last_log


def _add_tokens(processor: Any) -> None:
    count = processor.ntokens_since_last_log - _State.counted_tokens
    _State.counted_tokens += count
    if count > 0:
        driver.add_tokens(count)
        if (per_token := getattr(processor, "num_flops_per_token", 0)) > 0:
            model_facts.add_counted_flops(
                _NAME, per_token * count / _ranks_per_batch(processor), count
            )


def _after_step(token: None, result: Any) -> None:
    if _State.trainer is not None and result is not RAISED:
        _add_tokens(_State.trainer.metrics_processor)
        facts.report_model()
        driver.end_step_later()


def _has_loss() -> bool:
    """The other stages of a pipeline log -1."""
    return _State.trainer is not None and getattr(
        _engine_of(_State.trainer), "pp_has_last_stage", True
    )


def _before_log(
    processor: Any,
    step: int,
    loss: Any,
    greatest_loss: Any,
    gradient_norm: Any,
    *args: Any,
    **kwargs: Any,
) -> None:
    if _State.trainer is None:
        return
    _add_tokens(processor)
    if flops := getattr(_State.trainer, "_local_num_flops_since_last_log", 0):
        model_facts.add_counted_flops(
            _NAME, flops / _ranks_per_batch(processor), processor.ntokens_since_last_log
        )
    if _has_loss():
        values.log("loss", loss, False)
    values.log("grad_norm", gradient_norm, False)


def _after_reset(token: None, result: Any) -> None:
    _State.counted_tokens = 0


def _after_deciding_to_save(token: None, will_save: Any) -> None:
    if will_save is True and not _State.is_saving:
        _State.is_saving = True
        # torchtitan has just read its clock, so a save is in its next step, and the last in none.
        driver.end_step_if_due()
        driver.begin_joint_save()


def _after_saving(token: None, result: Any) -> None:
    if _State.is_saving:
        _State.is_saving = False
        driver.end_joint_save()


def _before_validation(*args: Any, **kwargs: Any) -> None:
    """A whole validation is one step."""
    driver.begin_evaluation(VALIDATE, 1)


def _before_validation_log(processor: Any, loss: Any, *args: Any, **kwargs: Any) -> None:
    if _has_loss():
        values.log("loss", loss, False)


def _after_validation(token: None, result: Any) -> None:
    if result is not RAISED:
        driver.end_evaluation_step()
    driver.end_evaluation()


def install(module: Any) -> None:
    processor = module.MetricsProcessor
    adapter.patch(processor, "__init__", _before_processor)
    adapter.patch(processor, "log_validation", _before_validation_log)
    if adapter.patch(processor, "log_async", _before_log):
        adapter.require(processor, "reset", after=_after_reset)
    else:
        adapter.require(processor, "log", _before_log, _after_reset)
