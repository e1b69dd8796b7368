"""PyTorch loops without an optimizer or backward(), resumed ones, pipelines, and the Trainer's logs."""

import pytest

from harness import steps_in

MODEL = """
import torch
from torch.utils.data import DataLoader
torch.manual_seed(0)
model = torch.nn.Linear(4, 2)
def forward(x=torch.ones(8, 4)):
    return model(x).square().mean()
"""

BY_HAND = {
    "in place": """
for _ in range(12):
    model.zero_grad()
    (loss := forward()).backward()
    with torch.no_grad():
        for p in model.parameters():
            p.add_(p.grad, alpha=-0.1)
""",
    "through data, with a loader": """
for x in DataLoader(torch.ones(96, 4), 8):
    model.zero_grad()
    (loss := forward(x)).backward()
    for p in model.parameters():
        p.data.add_(p.grad, alpha=-0.1)
""",
    "bare tensors": """
w = torch.ones(4, requires_grad=True)
for _ in range(12):
    (loss := w.square().sum()).backward()
    with torch.no_grad():
        w -= 0.1 * w.grad
        w.grad = None
""",
    "autograd.grad": """
for _ in range(12):
    gradients = torch.autograd.grad(loss := forward(), model.parameters())
    with torch.no_grad():
        for p, gradient in zip(model.parameters(), gradients):
            p -= 0.1 * gradient
""",
    "through data, in a few rows": """
table = torch.nn.Embedding(20, 64)
for row in range(1, 13):
    table.zero_grad()
    (loss := table(torch.tensor([row])).square().sum()).backward()
    table.weight.data -= 0.1 * table.weight.grad
""",
    "through data, with a mask": """
table = torch.nn.Embedding(20, 64)
for _ in range(12):
    table.zero_grad()
    (loss := (table.weight * torch.arange(1, 21)[:, None]).sum()).backward()
    table.weight.data[0] -= 0.1 * table.weight.grad[0]
""",
    "through data, with a sparse gradient": """
table = torch.nn.Embedding(20, 64, sparse=True)
for row in range(1, 13):
    table.zero_grad()
    (loss := table(torch.tensor([row])).square().sum()).backward()
    table.weight.data.add_(table.weight.grad, alpha=-0.1)
""",
    "accumulated": """
for _ in range(12):
    model.zero_grad()
    for _ in range(3):
        ((loss := forward()) / 3).backward()
    for p in model.parameters():
        p.data -= 0.1 * p.grad
""",
}


@pytest.mark.parametrize("loop", BY_HAND)
def test_an_update_by_hand_ends_a_step(space, loop):
    code = MODEL + BY_HAND[loop] + "open('loss', 'w').write(str(loss.item()))"
    job = space.run("--start 4 --end 8 --strict", code=code)
    assert job.fit()["steps"] == 12
    loss = float((space.path / "loss").read_text())
    assert job.fit()["metrics"]["loss"]["last"] == pytest.approx(loss)
    assert steps_in(job.trace()) == [4, 5, 6, 7]


def test_gradients_that_change_no_parameter_are_no_steps(space):
    job = space.run("", code=MODEL + "for _ in range(5): model.zero_grad(); forward().backward()")
    assert "no steps were seen" in job.err


def test_autograd_grad_gives_the_loss_and_a_penaltys_gradient_does_not(space):
    code = """
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(6):
    x = torch.ones(8, 4, requires_grad=True)
    torch.autograd.grad(model(x).sum(), x)
    (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
    loss = forward() + slope.square().mean()
    torch.autograd.grad(loss, model.weight, retain_graph=True)
    for p, gradient in zip(model.parameters(), torch.autograd.grad(loss, list(model.parameters()))):
        p.grad = gradient
    optimizer.step()
open("loss", "w").write(str(loss.item()))
"""
    fit = space.run("--strict", code=MODEL + code).fit()
    assert (fit["steps"], fit["ranges"]["backward"]["calls"]) == (6, 6)
    assert fit["metrics"]["loss"]["last"] == pytest.approx(float((space.path / "loss").read_text()))


def test_a_pipelines_loss_is_the_mean_of_its_micro_batches(space):
    code = """
from torch.distributed import pipelining
torch.distributed.init_process_group("gloo")
rank, model = torch.distributed.get_rank(), torch.nn.Linear(4, 4)
stage = pipelining.PipelineStage(model, rank, 2, torch.device("cpu"))
schedule = pipelining.Schedule1F1B(stage, 4, loss_fn=torch.nn.functional.mse_loss)
optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
x = torch.rand(8, 4)
for _ in range(10):
    optimizer.zero_grad()
    losses = []
    schedule.step(x) if rank == 0 else schedule.step(target=x, losses=losses)
    optimizer.step()
if losses:
    open("loss", "w").write(str(torch.stack(losses).mean().item()))
torch.distributed.destroy_process_group()
"""
    job = space.run("-n 2", code=MODEL + code)
    loss = job.fit(1)["metrics"]["loss"]
    assert [loss["min"], loss["max"]] == pytest.approx(
        [float((space.path / "loss").read_text())] * 2
    )
    assert "loss" not in job.fit(0)["metrics"]


RESUMED = """
optimizer = torch.optim.Adam(model.parameters())
saved = optimizer.state_dict()
for index, p in enumerate(model.parameters()):
    saved["state"][index] = {"step": torch.tensor(60.0), "exp_avg": 0 * p.data, "exp_avg_sq": 0 * p.data}
optimizer.load_state_dict(saved)
for _ in range(20):
    optimizer.zero_grad()
    forward().backward()
    optimizer.step()
"""


@pytest.mark.parametrize("first", ["auto", "60"])
def test_first_step_numbers_a_resumed_loop(space, first):
    job = space.run(f"--first-step {first} --start 70 --end 75 --strict", code=MODEL + RESUMED)
    assert (job.fit()["first_step"], job.fit()["last_step"]) == (60, 79)
    assert steps_in(job.trace()) == [70, 71, 72, 73, 74]


def test_a_window_that_a_restored_loop_never_reaches_names_first_step(space):
    job = space.run("--start 70 --end 75", code=MODEL + RESUMED)
    assert job.fit()["first_step"] == 0
    assert "restored at step 60, from which --first-step auto counts" in job.err


def test_first_step_numbers_the_steps_on_the_pipe(space):
    fit = space.send("--first-step 7", [{"event": "step"}] * 3).fit()
    assert (fit["first_step"], fit["last_step"]) == (7, 9)


def test_the_trainer_counts_the_slice_that_it_trains_on_and_keeps_all_its_logs(space):
    code = """
        import torch, transformers
        class Model(torch.nn.Embedding):
            main_input_name = "input_ids"
            def forward(self, input_ids):
                return {"loss": super().forward(input_ids).square().mean()}
        class Slicing(transformers.Trainer):
            def get_train_dataloader(self):
                return self.accelerator.prepare(torch.utils.data.DataLoader(self.train_dataset, 8))
            def _prepare_inputs(self, inputs):
                return {"input_ids": inputs["input_ids"][:4]}
        arguments = transformers.TrainingArguments(
            "out", per_device_train_batch_size=4, gradient_accumulation_steps=2, max_steps=10,
            logging_steps=5, use_cpu=True, report_to="none", save_strategy="no", disable_tqdm=True,
            include_num_input_tokens_seen=True,
        )
        Slicing(Model(10, 4), arguments, train_dataset=[{"input_ids": torch.arange(6)}] * 160).train()
    """
    fit = space.run("--strict", code=code).fit()
    assert fit["consumed_samples"] == 80
    assert {"grad_norm", "learning_rate", "num_input_tokens_seen"} <= set(fit["metrics"])
    assert "train_loss" not in fit["metrics"]


def test_a_relayed_rank_s_closing_output_follows_its_last_progress_line(space):
    code = "import profrun\nfor _ in range(20): profrun.step()\nprint('closing', flush=True)"
    lines = space.run("-n 1", code=code).out.splitlines()
    assert [line.split(" |")[0] for line in lines[-2:]] == [
        "Training epoch 0, iteration 19",
        "closing",
    ]
