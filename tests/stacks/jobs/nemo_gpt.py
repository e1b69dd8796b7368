"""A GPT under NeMo 2, on its mock data, with NeMo's own progress lines and its NsysCallback."""

import argparse

import numpy
import torch
from lightning.pytorch import Callback
from megatron.core.optimizer import OptimizerConfig
from nemo import lightning as nl
from nemo.collections import llm
from nemo.collections.common.tokenizers.null_tokenizer import NullTokenizer
from nemo.collections.llm.gpt.model.base import local_layer_spec
from nemo.lightning.pytorch.callbacks import NsysCallback
from nemo.lightning.pytorch.callbacks.flops_callback import FLOPsMeasurementCallback
from nemo.lightning.pytorch.optim import CosineAnnealingScheduler
from nemo.utils.exp_manager import TimingCallback

LENGTH = 2048


class MockData(llm.MockDataModule):
    def setup(self, stage=""):
        """Without Transformer Engine the batches need a mask, which NeMo's mock data drops."""
        super().setup(stage)
        for dataset in (self._train_ds, self._validation_ds):
            dataset.create_attention_mask = True
            dataset.attention_mask = torch.ones(1, LENGTH, LENGTH).tril() < 0.5


class SavingAtTheEnd(Callback):
    def on_train_end(self, trainer, module):
        # This version of Megatron's checkpoints calls a function that NumPy 2 has dropped.
        vars(numpy)["product"] = numpy.prod
        # Saving spawns a helper, which would spend 20 s on this script's imports.
        del globals()["__file__"]
        trainer.save_checkpoint("checkpoint", weights_only=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--tensor", type=int, default=1)
    parser.add_argument("--pipeline", type=int, default=1)
    parser.add_argument("--nsys", type=int, nargs=2, default=[22, 25])
    parser.add_argument("--interval", type=int, default=10)
    parser.add_argument("--save", action="store_true")
    options = parser.parse_args()

    tokenizer = NullTokenizer(1023)
    data = MockData(
        seq_length=LENGTH,
        tokenizer=tokenizer,
        micro_batch_size=1,
        global_batch_size=4,
        num_workers=0,
        create_attention_mask=True,
    )
    data.persistent_workers = False
    config = llm.GPTConfig(
        num_layers=2,
        hidden_size=256,
        ffn_hidden_size=1024,
        num_attention_heads=4,
        seq_length=LENGTH,
        transformer_layer_spec=local_layer_spec,
        masked_softmax_fusion=False,
        persist_layer_norm=False,
        gradient_accumulation_fusion=False,
        cross_entropy_loss_fusion=False,
    )
    optimizer = nl.MegatronOptimizerModule(
        OptimizerConfig(optimizer="adam", lr=1e-3, bf16=True, use_distributed_optimizer=True),
        CosineAnnealingScheduler(max_steps=30, warmup_steps=5, constant_steps=0, min_lr=1e-5),
    )
    model = llm.GPTModel(config, optim=optimizer, tokenizer=tokenizer)
    trainer = nl.Trainer(
        devices=2,
        accelerator="gpu",
        max_steps=30,
        val_check_interval=15,
        limit_val_batches=2,
        num_sanity_val_steps=0,
        logger=False,
        log_every_n_steps=10,
        enable_checkpointing=False,
        strategy=nl.MegatronStrategy(
            tensor_model_parallel_size=options.tensor,
            pipeline_model_parallel_size=options.pipeline,
            pipeline_dtype=torch.bfloat16,
            progress_interval=options.interval,
            ckpt_async_save=False,
        ),
        plugins=nl.MegatronMixedPrecision(precision="bf16-mixed"),
        callbacks=[
            TimingCallback(),
            FLOPsMeasurementCallback(config, data, "gpt3"),
            NsysCallback(*options.nsys, ranks=[0, 1]),
            *([SavingAtTheEnd()] if options.save else []),
        ],
    )
    optimizer.connect(model)
    trainer.fit(model, data)


if __name__ == "__main__":
    main()
