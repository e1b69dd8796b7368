"""What NeMo 2 adds to Lightning and Megatron, whose adapters do the rest."""

from __future__ import annotations

import sys
from typing import Any

from profrun import _native
from profrun._adapters import lightning
from profrun._adapters.megatron import schedules
from profrun._adapters.torch import facts, model_facts
from profrun._core import losses
from profrun._core.adapter import Adapter
from profrun._core.patching import RAISED

_NAME = "NeMo"

adapter = Adapter(_NAME)


def _before_step(strategy: Any, *args: Any, **kwargs: Any) -> None:
    """NeMo logs the loss itself, which is 0 on most ranks outside a pipeline's last stage."""
    losses.set_inferred(not strategy.log_train_loss)
    if not sys.modules["megatron.core.parallel_state"].is_pipeline_last_stage(ignore_virtual=True):
        lightning.placeholders.add("reduced_train_loss")


def _after_counting_flops(token: None, counts: Any) -> None:
    """`counts` are those of a global batch: for the job, and for one device."""
    if counts is not RAISED and schedules.State.tokens:
        model_facts.add_counted_flops(_NAME, counts[1], schedules.State.tokens)
        facts.report_model()


def _before_setup(*args: Any, **kwargs: Any) -> None:
    """Name the metric that NeMo computes its rates from. It leaves out the time between batches."""
    _native.report_facts({"pace_metric": "train_step_timing in s"})


def install(module: Any) -> None:
    adapter.require(module.MegatronStrategy, "setup", _before_setup)
    adapter.require(module.MegatronStrategy, "training_step", _before_step)


def install_flops(module: Any) -> None:
    adapter.require(
        module.FLOPsMeasurementCallback, "eval_model_flops", after=_after_counting_flops
    )
