"""Usage: lightning_job.py PACKAGE [resume]"""

import importlib
import sys

import toy

import profrun

pl = importlib.import_module(sys.argv[1])
losses = []


class Module(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.optimizer = toy.model_and_optimizer()

    def forward(self, batch):
        return toy.loss_of(self.net, batch[0])

    def training_step(self, batch, index):
        loss = self(batch)
        self.log("shown", loss, prog_bar=True)
        self.log("hidden", loss)
        losses.append(loss.item())
        return loss

    def validation_step(self, batch, index):
        self.log("val_loss", self(batch))

    def test_step(self, batch, index):
        self.log("score", float(index))

    def configure_optimizers(self):
        return self.optimizer


resume = "resume" in sys.argv
trainer = pl.Trainer(
    max_epochs=3 if resume else 2,
    accumulate_grad_batches=2,
    logger=False,
    enable_progress_bar=False,
    enable_model_summary=False,
    profiler=profrun.lightning.Profiler(dirpath="theirs", filename="perf"),
)
module = Module()
trainer.fit(module, toy.loader(6), toy.loader(3), ckpt_path="last.ckpt" if resume else None)
trainer.save_checkpoint("last.ckpt")
trainer.test(module, toy.loader(2), verbose=False)
trainer.predict(module, toy.loader(5))
toy.save_truth(losses=losses)
