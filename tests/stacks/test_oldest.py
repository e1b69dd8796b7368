"""The oldest versions of torch and the frameworks that docs/frameworks.md names, on a CPU."""

import json
import os
import re
from statistics import fmean

import pytest

from harness import PROGRAMS, QUICK_JOBS, ROOT, steps_in
from stack import folder_of

PYTHON = os.environ.get("PROFRUN_TEST_OLDEST_PYTHON")


@pytest.fixture
def run(space):
    env = {"PYTHONPATH": f"{folder_of('oldest')}:{PROGRAMS}:{QUICK_JOBS}"}

    def run_with_oldest(options, *arguments):
        job = space.run("--strict", *options.split(), "--", PYTHON, *arguments, env=env)
        assert job.summary["warnings"] == []
        return job

    return run_with_oldest


def true_losses(space):
    return json.loads((space.path / "truth-0.json").read_text())["losses"]


def test_the_main_command(run):
    job = run("--start 10 --end 20 --ranks 0,1", ROOT / "share/profrun/examples/train.py")
    assert [steps_in(job.trace(rank)) for rank in (0, 1)] == [list(range(10, 20))] * 2
    assert job.fit()["tokens_per_step"] == 1024
    assert job.fit()["metrics"]["loss"]["last"] < 1


def test_lightning(run, space):
    job = run("", PROGRAMS / "lightning_job.py", "pytorch_lightning")
    assert job.fit()["metrics"]["shown"]["mean"] == pytest.approx(fmean(true_losses(space)))
    assert set(job.rank()["stages"]) == {"sanity", "fit", "validate", "test", "predict"}
    job = run("", PROGRAMS / "lightning_job.py", "pytorch_lightning", "resume")
    assert job.lines[0].startswith("Training epoch 2, iteration 8/8")


def test_transformers(run, space):
    code = """
        import torch, transformers as T
        model = T.GPT2LMHeadModel(T.GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1))
        data = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 40
        options = T.TrainingArguments(
            "out", max_steps=6, per_device_train_batch_size=2, gradient_accumulation_steps=2, report_to=[]
        )
        print(f"mean {T.Trainer(model, options, train_dataset=data).train().training_loss}")
    """
    job = run("", space.script(code))
    assert job.lines[0].startswith("Training epoch 0, iteration 5/5")
    their_mean = float(re.search(r"mean ([\d.]+)", job.out)[1])
    assert job.fit()["metrics"]["loss"]["mean"] == pytest.approx(their_mean)


def test_megatron_with_its_loss_as_a_tuple(run, space):
    job = run("-n 2", PROGRAMS / "megatron_job.py", "tuple")
    assert job.fit()["steps"] == 6
    assert job.fit()["metrics"]["lm loss"]["mean"] == pytest.approx(fmean(true_losses(space)))


def test_jax(run):
    job = run("", PROGRAMS / "jax_job.py", "donated")
    losses = json.loads(re.search(r"^\[.*?]", job.out, re.MULTILINE)[0])
    assert job.fit()["steps"] == 20
    assert job.fit()["metrics"]["loss"]["mean"] == pytest.approx(fmean(losses))
