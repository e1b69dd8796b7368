"""Lightning, transformers and Megatron-Core, and the sample workloads."""

import json
import re
import sys
from statistics import fmean

import pytest

from harness import PROGRAMS, PYTHON, ROOT, SHARED, needs_shared, steps_in

WORKLOADS = [
    ("accum_workers", {}),
    ("accum_workers", {"WORKER_START": "spawn"}),
    ("accum_workers", {"FUSED": 1}),
    ("gan_two_optimizers", {}),
    *(("compiled", {"VARIANT": each}) for each in ("model", "optimizer", "inplace", "function")),
    ("hf_trainer", {}),
    ("lightning_fit", {}),
    ("resume", {}),
]

needs_megatron = pytest.mark.skipif(
    sys.version_info < (3, 12),
    reason="the last megatron-core for this Python cannot be imported with today's torch",
)


def warnings_in(text):
    return set(re.findall(r"\w*Warning: (?!resource_tracker).{20}", text))


@needs_shared
@pytest.mark.parametrize(("name", "variant"), WORKLOADS, ids=str)
def test_a_workload_runs_as_it_does_without_profrun(space, name, variant):
    script = SHARED / f"workloads/{name}.py"
    plain = space.plain(PYTHON, script, env={**variant, "TRUTH_DIR": "plain"})
    window = ["--start", "14", "--end", "17", "--ranks", "all"]
    job = space.run(*window, "--", PYTHON, script, env={**variant, "TRUTH_DIR": "ours"})
    assert warnings_in(job.err) == warnings_in(plain.stderr)
    for rank, file in enumerate(sorted((space.path / "plain").iterdir())):
        truth = json.loads(file.read_text())
        assert json.loads((space.path / "ours" / file.name).read_text()) == truth
        fit = job.fit(rank)
        assert (fit["steps"], fit["skipped_steps"]) == (30, len(truth.get("skipped", [])))
        loss = fit["metrics"]["loss_1" if "critic_losses" in truth else "loss"]
        assert loss["last"] == pytest.approx(truth["losses"][-1], abs=1e-4)
        assert steps_in(job.trace(rank)) == [14, 15, 16]


def truth(space):
    return json.loads((space.path / "truth-0.json").read_text())


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_lightning_has_all_its_stages_and_resumes(space, package):
    script = PROGRAMS / "lightning_job.py"
    job = space.run(
        "--log-interval", "4", "--start", "3", "--end", "5", "--", PYTHON, script, package
    )
    assert [line.split(" | ")[0] for line in job.out.splitlines()] == [
        "Sanity checking Validation: iteration 2/2",
        "Validation: iteration 3/3",
        "Training epoch 1, iteration 3/5",
        "Training epoch 1, iteration 5/5",
        "Validation: iteration 3/3",
        "Testing: iteration 2/2",
        "Predicting: iteration 4/5",
        "Predicting: iteration 5/5",
    ]
    stages = job.rank()["stages"]
    assert stages["fit"]["metrics"]["shown"]["mean"] == pytest.approx(fmean(truth(space)["losses"]))
    assert "hidden" not in stages["fit"]["metrics"]
    assert stages["test"]["metrics"]["score"]["last"] == 0.5
    assert stages["fit"]["ranges"]["checkpoint"]["calls"] > 0
    assert stages["fit"]["ranges"]["run_training_batch"]["calls"] == 12
    for stage in ("sanity", "validate", "test", "predict"):
        assert job.report(stage=stage).startswith(f"{stage.upper()} Profiler Report")
    assert steps_in(job.trace()) == [3, 4]
    assert "run_training_batch" in (space.path / "theirs/fit-perf.txt").read_text()
    assert b"profrun" not in (space.path / "last.ckpt").read_bytes()

    job = space.run("--end", "8", "--", PYTHON, script, package, "resume")
    assert (job.fit()["first_step"], job.fit()["steps"], job.windows()) == (6, 3, [(6, 8, "torch")])
    assert job.lines[0].startswith("Training epoch 2, iteration 8/8")


def test_the_lightning_profiler_works_without_profrun(space):
    env = {"PYTHONPATH": f"{ROOT / 'lib/python'}:{PROGRAMS}"}
    space.plain(PYTHON, PROGRAMS / "lightning_job.py", "lightning.pytorch", env=env)
    assert (space.path / "theirs/fit-perf.txt").read_text().startswith("FIT Profiler Report")


def test_lightning_counts_one_step_for_two_optimizers(space):
    code = """
        import lightning as L, toy
        class Pair(L.LightningModule):
            def __init__(self):
                super().__init__()
                self.automatic_optimization = False
                (self.a, self.first), (self.b, self.second) = toy.model_and_optimizer(), toy.model_and_optimizer()
            def training_step(self, batch, index):
                for model, optimizer in zip((self.a, self.b), self.optimizers()):
                    self.manual_backward(toy.loss_of(model, batch[0])); optimizer.step()
            def configure_optimizers(self): return self.first, self.second
        L.Trainer(max_epochs=1, barebones=True).fit(Pair(), toy.loader(5))
    """
    job = space.run("", code=code)
    assert re.match(
        r"Training epoch 0, iteration 4/4 \| lr: .* \| loss: .* \| lr_1: .* \| loss_1: ",
        job.lines[0],
    )


def test_the_trials_of_lightnings_tuner_are_no_steps(space):
    code = """
        import lightning as L, toy, torch
        from lightning.pytorch.tuner import Tuner
        class Module(L.LightningModule):
            def __init__(self):
                super().__init__()
                self.net, self.lr = torch.nn.Linear(4, 1), 0.1
            def training_step(self, batch, index): return toy.loss_of(self.net, batch[0])
            def configure_optimizers(self): return torch.optim.SGD(self.parameters(), self.lr)
        module, trainer = Module(), L.Trainer(max_epochs=1, barebones=True)
        Tuner(trainer).lr_find(module, toy.loader(20), num_training=15, update_attr=False)
        trainer.fit(module, toy.loader(6))
    """
    job = space.run("--start 2 --end 4", code=code)
    assert (job.fit()["steps"], job.windows()) == (6, [(2, 4, "torch")])
    assert job.fit()["metrics"]["lr"]["min"] == 0.1


def test_the_hf_trainer_has_steps_metrics_and_evaluation(space):
    code = """
        import sys, toy, torch
        from transformers import Trainer, TrainingArguments
        class Model(torch.nn.Linear):
            def forward(self, x, labels): return {"loss": (super().forward(x)[:, 0] - labels).square().mean()}
        data = [{"x": torch.randn(4), "labels": 1.0} for _ in range(16)]
        arguments = TrainingArguments(
            "saved", use_cpu=True, max_steps=9, per_device_train_batch_size=2, gradient_accumulation_steps=2,
            logging_steps=1, eval_strategy="steps", eval_steps=5, save_steps=4, report_to=[], disable_tqdm=True)
        trainer = Trainer(Model(4, 1), arguments, train_dataset=data, eval_dataset=data)
        trainer.train(resume_from_checkpoint=sys.argv[1] if sys.argv[1:] else None)
        trainer.predict(data)
        toy.save_truth(losses=[entry["loss"] for entry in trainer.state.log_history if "loss" in entry])
    """
    job = space.run("--progress-format megatron", code=code)
    assert re.search(
        r"\] iteration +9/ +9 \| consumed samples: +36 \| .* \| global batch size: +4 \| loss: .* grad norm: ",
        job.out,
    )
    stages = job.rank()["stages"]
    assert stages["fit"]["metrics"]["loss"]["mean"] == pytest.approx(
        fmean(truth(space)["losses"]), abs=1e-3
    )
    assert "train_runtime" not in stages["fit"]["metrics"]
    assert stages["fit"]["ranges"]["checkpoint"]["calls"] > 0
    assert "eval_loss" in stages["validate"]["metrics"]
    assert stages["predict"]["steps"] == 2
    assert "Validation: iteration 2/2" in job.out

    job = space.run("--", PYTHON, "script.py", "saved/checkpoint-4")
    assert (job.fit()["first_step"], job.fit()["steps"]) == (4, 5)
    assert job.lines[0].startswith("Training epoch 2, iteration 8/8")


@needs_megatron
@pytest.mark.whole_exit
def test_megatron_counts_global_batches_and_lends_its_timers(space):
    script = PROGRAMS / "megatron_job.py"
    options = ["-n", "2", "--start", "2", "--end", "4", "--nvtx-ranges", "--log-interval", "6"]
    job = space.run(*options, "--", PYTHON, script)
    profiled = truth(space)
    stages = job.rank()["stages"]
    assert (stages["fit"]["steps"], stages["validate"]["steps"]) == (6, 4)
    assert stages["fit"]["consumed_samples"] == 6 * 4 * 2 * 2
    for name in ("loss", "lm loss"):
        assert stages["fit"]["metrics"][name]["mean"] == pytest.approx(fmean(profiled["losses"]))
    assert stages["fit"]["ranges"]["forward-compute"]["calls"] == 24
    assert re.search(r"^    forward-backward \.+: \(\S+, \S+\)$", job.out, re.MULTILINE)
    assert steps_in(job.trace()) == [2, 3]
    assert profiled["nvtx"]

    space.run("-n", "2", "--no-auto", "--", PYTHON, script)
    assert truth(space) == {**profiled, "nvtx": False}


@needs_megatron
@pytest.mark.whole_exit
def test_under_nemos_way_of_driving_lightning_steps_are_global_batches(space):
    code = """
        import lightning as L, toy
        from megatron.core.num_microbatches_calculator import init_num_microbatches_calculator
        init_num_microbatches_calculator(rank=0, global_batch_size=8, micro_batch_size=2, data_parallel_size=1)
        class Module(L.LightningModule):
            def __init__(self):
                super().__init__()
                self.net, self.optimizer = toy.model_and_optimizer()
            def training_step(self, dataloader_iter):
                return sum(toy.loss_of(self.net, next(dataloader_iter)[0][0]) for _ in range(4))
            validation_step = training_step
            def configure_optimizers(self): return self.optimizer
        L.Trainer(max_steps=3, barebones=True).fit(Module(), toy.loader(12), toy.loader(8))
    """
    job = space.run("", code=code)
    assert [line.split(" | ")[0] for line in job.out.splitlines()] == [
        "Training epoch 0, iteration 2/2",
        "Validation: iteration 2/2",
    ]
