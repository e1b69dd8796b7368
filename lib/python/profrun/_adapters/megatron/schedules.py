"""The hooks on Megatron-Core's pipeline schedules: steps, samples, tokens and losses."""

from __future__ import annotations

import sys
from typing import Any

from profrun._adapters.megatron import stages
from profrun._adapters.megatron.stages import NAME, adapter
from profrun._adapters.torch import backward, graphs, model_facts, parallelism, tokens
from profrun._core import losses, values
from profrun._core.inspection import is_tensor, items_of, stored, unobserved
from profrun._core.patching import RAISED
from profrun._native import driver

Options = dict[str, Any]


class State:
    #: Inside FullCudaGraphWrapper, which runs, records or replays the schedule.
    in_full_graph = False
    #: Those of this rank's data-parallel replica, in the latest training step. 0 if not known.
    tokens = 0
    replicas = 1
    global_batch = 0


def _count_batch(options: Options) -> None:
    groups = sys.modules["megatron.core.parallel_state"]
    if not groups.model_parallel_is_initialized():
        return
    State.replicas = int(groups.get_data_parallel_world_size())
    micro_batches, rows = options.get("num_microbatches", 0), options.get("micro_batch_size") or 0
    State.global_batch = micro_batches * rows * State.replicas
    if options.get("forward_only"):
        return
    parallelism.set_pipeline(int(groups.get_pipeline_model_parallel_world_size()), micro_batches)
    context_ranks = int(groups.get_context_parallel_world_size())
    parts = items_of(options.get("model")) or [options.get("model")]
    # A loop that reports its own loss, as Megatron's and NeMo's do, gives the true length. Any other
    # need do so only where a pipeline sizes its messages by it.
    has_true_length = not losses.is_inferred or (
        groups.get_pipeline_model_parallel_world_size() > 1
        and not stored(stored(parts[0], "config"), "variable_seq_lengths")
    )
    if has_true_length and (length := options.get("seq_length")) and rows:
        State.tokens = micro_batches * rows * length
        tokens.leave_to(NAME, rows * length // context_ranks)
        parallelism.set_framework_replicas(State.replicas, 1 / context_ranks)
    else:
        parallelism.set_framework_replicas(State.replicas * context_ranks)
    unobserved(model_facts.notice_model, parts)


def _before_schedule(**options: Any) -> Options | None:
    if State.in_full_graph:
        return None
    _count_batch(options)
    if stages.take_steps():
        stages.begin_evaluation_step() if options.get(
            "forward_only"
        ) else stages.begin_training_step()
    return options


def _sum_and_count(loss: Any) -> Any:
    """A tensor of one value, or of a sum and a count, which some versions give as a tuple."""
    torch = sys.modules["torch"]
    parts = items_of(loss)
    if len(parts) == 2 and is_tensor(parts[0]) and parts[0].numel() == 1:
        total = parts[0].detach().float().reshape(1)
        count = (
            parts[1].float().reshape(1) if is_tensor(parts[1]) else torch.full_like(total, parts[1])
        )
        return torch.cat([total, count.to(total.device, non_blocking=True)])
    return loss.detach().float().flatten() if is_tensor(loss) and loss.numel() in (1, 2) else None


def _log_losses(micro_batches: list[Any]) -> None:
    """The last stage has a dict for each micro-batch."""
    if not micro_batches or not isinstance(micro_batches[0], dict):
        return
    for name in micro_batches[0]:
        parts = [_sum_and_count(each[name]) for each in micro_batches if name in each]
        if all(part is not None for part in parts):
            mean = sys.modules["torch"].stack(parts).mean(0)
            values.log(name, mean[0] / mean[1] if mean.numel() == 2 else mean, False)


def _after_schedule(options: Options | None, result: Any) -> None:
    if options is None or result is RAISED:
        return
    if State.tokens and not options.get("forward_only"):
        driver.add_tokens(State.tokens)
    if driver.framework() != id(adapter):
        return
    if not options.get("collect_non_loss_data") and not stages.State.is_in_own_loop:
        unobserved(_log_losses, result)
    driver.add_samples(State.global_batch)
    if options.get("forward_only"):
        stages.end_evaluation_step()


def _after_backward_step(config: Any, result: Any) -> None:
    # The loss is then a sum over tokens, which Megatron divides later.
    if getattr(config, "calculate_per_token_loss", False):
        driver.discard_loss()
        graphs.discard_loss()


def install(module: Any) -> None:
    for name in (
        "forward_backward_no_pipelining",
        "forward_backward_pipelining_with_interleaving",
        "forward_backward_pipelining_without_interleaving",
    ):
        adapter.require(module, name, _before_schedule, _after_schedule)
    adapter.require_by_name(
        module, "backward_step", lambda arguments: arguments.get("config"), _after_backward_step
    )
    # custom_backward() calls autograd's engine without torch.autograd.backward().
    adapter.patch(module, "custom_backward", backward.before_backward, backward.after_backward)


def _before_full_graph(wrapper: Any, **options: Any) -> Options | None:
    token = _before_schedule(**options)
    State.in_full_graph = True
    return token


def _after_full_graph(options: Options | None, result: Any) -> None:
    State.in_full_graph = False
    _after_schedule(options, result)


def install_full_graph(module: Any) -> None:
    wrapper = getattr(module, "FullCudaGraphWrapper", None)
    adapter.patch(wrapper, "__call__", _before_full_graph, _after_full_graph)
