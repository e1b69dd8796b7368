"""Megatron-Core's FullCudaGraphWrapper: 40 steps of two micro-batches, each 5 ms forward and 10 back."""

import torch
from megatron.core import parallel_state
from megatron.core.full_cuda_graph import FullCudaGraphWrapper
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.tensor_parallel.random import model_parallel_cuda_manual_seed
from megatron.core.transformer import TransformerConfig

from gpu_work import Passes, Stopwatch, save_truth

torch.cuda.set_device(0)
torch.distributed.init_process_group("nccl")
parallel_state.initialize_model_parallel()
model_parallel_cuda_manual_seed(0, use_cudagraphable_rng=True)
model = torch.nn.Linear(64, 64).cuda()
model.config = TransformerConfig(num_layers=1, hidden_size=64, num_attention_heads=1)
model.model_type = None
model.set_input_tensor = lambda tensor: None
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
batches = iter([{"x": torch.zeros(8, 64, device="cuda")}] * 99)


def forward_step(batches, model):
    def loss_of(output):
        loss = output.sum()
        return loss, {"lm loss": loss.detach().clone()}

    return Passes.apply(model(next(batches)["x"]), 5, 10, 1), loss_of


schedule = FullCudaGraphWrapper(get_forward_backward_func(), cuda_graph_warmup_steps=2)
stopwatch = Stopwatch()
for _ in range(40):
    stopwatch.mark()
    optimizer.zero_grad(set_to_none=False)
    schedule(
        forward_step_func=forward_step,
        data_iterator=batches,
        model=model,
        num_microbatches=2,
        seq_length=1,
        micro_batch_size=8,
        forward_only=False,
    )
    optimizer.step()
stopwatch.mark()
save_truth(step_ms=stopwatch.intervals_ms(), is_graphed=bool(schedule.cuda_graph["training"]))
torch.distributed.destroy_process_group()
