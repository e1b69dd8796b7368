"""Automatic steps in hand-written loops on real PyTorch: a case for each hook.

The shapes of loops, which need no torch, are in tests/unit/plain_loop_test.cpp.
"""

import gzip
import json
import sys
import textwrap
from statistics import fmean

import pytest

from harness import steps_in
from loops import run_loop, worked_steps

PHASES = ("data", "forward", "backward", "wait", "optimizer", "gc", "checkpoint")

# Each runs 12 steps, and appends the true loss of each.
LOOPS = {
    "epochs": """
        data = loader(4, num_workers=1, persistent_workers=True)
        for epoch in range(3):
            for (batch,) in data: update(batch, len(losses))
    """,
    "no loader": "for step in range(12): update(torch.randn(2, 4), step)",
    "a closure": """
        model, optimizer = model_and_optimizer(torch.optim.LBFGS, 0.01)
        for step, (batch,) in enumerate(loader(12)):
            def closure():
                optimizer.zero_grad(); loss = loss_of(model, batch, step); loss.backward()
                return loss
            losses.append(optimizer.step(closure).item())
    """,
    "a scaler that skips": """
        scaler = torch.amp.GradScaler("cpu")
        for step in range(12):
            loss = loss_of(model, torch.randn(2, 4), step)
            optimizer.zero_grad(); scaler.scale(loss).backward()
            if step in (4, 5): model.bias.grad[0] = float("inf")
            scaler.step(optimizer); scaler.update(); losses.append(loss.item())
    """,
    "a step that raises": """
        for step, (batch,) in enumerate(loader(12)):
            try: optimizer.step(lambda: 1 / 0)
            except ZeroDivisionError: update(batch, step)
    """,
    "optimizers in the backward pass": """
        del optimizer
        each = {parameter: torch.optim.SGD([parameter], lr=0.1) for parameter in model.parameters()}
        for parameter in each:
            parameter.register_post_accumulate_grad_hook(lambda p: each[p].step() or each[p].zero_grad())
        for step in range(12):
            loss = loss_of(model, torch.randn(2, 4), step); losses.append(loss.item()); loss.backward()
    """,
    "gradients that the model throws away": """
        for step, (batch,) in enumerate(loader(12)):
            (loss_of(model, batch) * float("nan")).backward(); model.zero_grad()
            loss = loss_of(model, batch, step); loss.backward(); optimizer.step(); losses.append(loss.item())
    """,
    "a fetch between forward and backward": """
        batches = iter(loader(99)); (batch,) = next(batches)
        for step in range(12):
            loss = loss_of(model, batch, step); (batch,) = next(batches)
            loss.backward(); optimizer.step(); optimizer.zero_grad(); losses.append(loss.item())
    """,
    "a thread that prefetches": """
        import queue, threading
        ready = queue.Queue(2)
        threading.Thread(target=lambda: [ready.put(batch) for batch in loader(12)]).start()
        for step in range(12): update(ready.get()[0], step)
    """,
    "a compiled optimizer of its own": """
        class Plain(torch.optim.Optimizer):
            @torch.no_grad()
            def step(self):
                for parameter in self.param_groups[0]["params"]: parameter -= 0.1 * parameter.grad
        optimizer = Plain(model.parameters(), {"lr": 0.1})
        compiled = torch.compile(lambda: optimizer.step(), backend="eager", fullgraph=True)
        for step, (batch,) in enumerate(loader(12)):
            loss = loss_of(model, batch, step)
            optimizer.zero_grad(); loss.backward(); compiled(); losses.append(loss.item())
    """,
    "accelerate": """
        from accelerate import Accelerator
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
        model, optimizer, data = accelerator.prepare(model, optimizer, loader(8))
        parts = []
        for epoch in range(3):
            for (batch,) in data:
                with accelerator.accumulate(model):
                    loss = loss_of(model, batch, len(parts) // 2)
                    accelerator.backward(loss); optimizer.step(); optimizer.zero_grad()
                    parts.append(loss.item())
        losses = [(a + b) / 2 for a, b in zip(parts[::2], parts[1::2])]
    """,
    "its own steps too": """
        import profrun
        for step in range(12):
            profrun.log(tokens=1); update(torch.randn(2, 4), step); profrun.step()
    """,
    "its own steps down the pipe": """
        import os
        with open(os.environ["PROFRUN_PIPE"], "w", buffering=1) as pipe:
            for step, (batch,) in enumerate(loader(12)):
                update(batch, step)
                print('{"event":"step","metrics":{"loss":%r}}' % losses[-1], file=pipe)
    """,
}


@pytest.mark.parametrize("shape", LOOPS)
def test_steps_losses_and_windows_are_exact(space, shape):
    job, losses = run_loop(space, "--start 4 --end 8 --log-interval 1", LOOPS[shape])
    fit = job.fit()
    assert (fit["steps"], fit["last_step"], len(job.lines)) == (12, 11, 12)
    assert fit["metrics"]["loss"]["mean"] == pytest.approx(fmean(losses))
    assert fit["skipped_steps"] == (2 if shape == "a scaler that skips" else 0)
    assert job.windows() == [(4, 8, "torch")]
    assert steps_in(job.trace()) == worked_steps(job.trace()) == [4, 5, 6, 7]
    assert job.summary["warnings"] == []


def test_a_window_over_the_whole_job_has_no_step_too_many(space):
    job, _ = run_loop(space, "--start 0", LOOPS["epochs"])
    assert steps_in(job.trace()) == worked_steps(job.trace()) == list(range(12))
    assert "epoch 2," in job.lines[-1]


def test_a_window_at_a_step_that_never_comes_leaves_no_trace(space):
    job, _ = run_loop(space, "--start 12 --end 14", LOOPS["no loader"])
    assert job.windows() == []
    assert "was never reached" in job.err


def test_own_steps_that_span_several_updates_get_the_window(space):
    loop = """
        import gates, profrun
        for step in range(5):
            for _ in range(4): update(torch.randn(2, 4), step)
            # The window of the automatic steps 1 and 2 has been saved under the same name by then.
            gates.wait_for("profrun-out/latest/summary.json")
            profrun.step()
    """
    job, _ = run_loop(space, "--start 1 --end 3", loop)
    assert (job.fit()["steps"], job.windows()) == (5, [(1, 3, "torch")])
    assert worked_steps(job.trace()) == [1, 2]


def test_the_program_opens_a_window_around_automatic_steps(space):
    loop = """
        import profrun
        for step, (batch,) in enumerate(loader(12)):
            if step == 2: profrun.start_profile()
            update(batch, step)
            if step in (3, 8): profrun.stop_profile()
            if step == 5: profrun.start_profile()
    """
    job, _ = run_loop(space, "", loop)
    assert (job.fit()["steps"], job.windows()) == (12, [(2, 4, "torch"), (6, 9, "torch")])
    assert worked_steps(job.trace(0, 1)) == [6, 7, 8]


def test_phases_find_planted_delays_and_add_up_to_the_steps(space):
    loop = """
        import gc, io
        class Slow:
            def __reduce__(self): time.sleep(0.04); return dict, ()
        def collate(rows): time.sleep(0.01); return torch.stack([row[0] for row in rows])
        model.register_forward_hook(lambda *_: time.sleep(0.02))
        model.bias.register_hook(lambda _: time.sleep(0.03))
        for step, batch in enumerate(loader(5, collate_fn=collate)):
            update(batch, step); gc.collect(0); torch.save(Slow(), io.BytesIO()); time.sleep(0.05)
    """
    job, _ = run_loop(space, "--phases", loop)
    fit = job.fit()
    totals = {name: each["total_ms"] for name, each in fit["ranges"].items()}
    planted = {"data": 50, "forward": 100, "backward": 150, "checkpoint": 200}
    assert all(totals[name] >= least for name, least in planted.items())
    assert fit["unaccounted_ms"] >= 250
    assert fit["ranges"]["gc"]["calls"] >= 5
    assert sum(totals.values()) + fit["unaccounted_ms"] == pytest.approx(fit["total_ms"])
    assert set(totals) == set(PHASES) - {"wait"}
    assert "    checkpoint ....." in job.out


def test_evaluation_between_steps_is_in_no_step(space):
    loop = """
        data, held_out = loader(3), loader(2)
        for epoch in range(3):
            for (batch,) in data: update(batch, len(losses))
            with torch.no_grad():
                for (batch,) in held_out: loss_of(model, batch, 99); time.sleep(0.1)
    """
    job, _ = run_loop(space, "--start 6 --end 9", loop)
    assert (job.fit()["steps"], job.fit()["consumed_samples"]) == (9, 18)
    assert job.fit()["evaluation_ms"] >= 400
    assert worked_steps(job.trace()) == [6, 7, 8]


def test_a_pass_in_eval_mode_is_evaluation(space):
    loop = """
        def look(batch):
            with torch.no_grad(): model(batch); time.sleep(0.05)
        data = loader(3)
        for epoch in range(3):
            model.eval()
            for _, (batch,) in zip(range(3), loader(9)): look(batch)
            model.train()
            for (batch,) in data: update(batch, len(losses))
    """
    job, _ = run_loop(space, "", loop)
    assert (job.fit()["steps"], job.fit()["consumed_samples"]) == (9, 18)
    assert job.fit()["evaluation_ms"] >= 300
    assert "epoch 2," in job.lines[-1]


def test_passes_that_are_left_early_are_epochs_also_with_persistent_workers(space):
    loop = """
        data = loader(9, num_workers=1, persistent_workers=True)
        for epoch in range(3):
            for (batch,), _ in zip(data, range(4)): update(batch, len(losses))
    """
    job, _ = run_loop(space, "", loop)
    assert (job.fit()["consumed_samples"], "epoch 2," in job.lines[-1]) == (24, True)


def test_the_forward_pass_before_a_fetch_is_timed(space):
    slow = "\n        model.register_forward_hook(lambda *_: time.sleep(0.02))"
    job, _ = run_loop(space, "", slow + LOOPS["a fetch between forward and backward"])
    forward = job.fit()["ranges"]["forward"]
    assert (forward["calls"], forward["total_ms"] >= 11 * 20) == (12, True)


def test_an_optimizer_built_on_the_way_has_names_of_its_own(space):
    loop = """
        for step, (batch,) in enumerate(loader(6)):
            if step % 2:
                probe = torch.nn.Linear(4, 3); second = torch.optim.SGD(probe.parameters(), lr=0.5)
                (loss_of(probe, batch) + 100).backward(); second.step()
            update(batch, step)
    """
    job, losses = run_loop(space, "", loop)
    metrics = job.fit()["metrics"]
    assert metrics["loss"]["mean"] == pytest.approx(fmean(losses))
    assert (list(metrics), metrics["lr_1"]["min"]) == (["lr", "loss", "lr_1", "loss_1"], 0.5)


def test_a_window_says_if_steps_on_the_pipe_are_numbered_otherwise(space):
    loop = LOOPS["its own steps down the pipe"].replace('"step",', '"step","step":%d,')
    loop = loop.replace("% losses[-1]", "% (100 + step, losses[-1])")
    assert "the window counts the optimizer's steps" in run_loop(space, "--end 3", loop)[0].err


DISTRIBUTED = {
    "DDP": "model = torch.nn.parallel.DistributedDataParallel(model)",
    "DDP with buffers": """
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(torch.nn.BatchNorm1d(4), model))
        slow = optimizer.register_step_post_hook
    """,
    "ZeRO": """
        from torch.distributed.optim import ZeroRedundancyOptimizer
        model = torch.nn.parallel.DistributedDataParallel(model)
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1)
    """,
    "FSDP": """
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard
        fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    """,
    "its own collectives": """
        from torch.distributed import all_reduce
        optimizer.register_step_pre_hook(lambda *_: [all_reduce(p.grad) for p in model.parameters()] and None)
    """,
}


@pytest.mark.parametrize("shape", DISTRIBUTED)
def test_time_spent_on_a_slow_rank_is_wait(space, shape):
    loop = f"""
torch.distributed.init_process_group("gloo")
slow = model.register_forward_hook
{textwrap.dedent(DISTRIBUTED[shape])}
slow(lambda *_: time.sleep(0.1 * torch.distributed.get_rank()))
torch.distributed.barrier()
for step, (batch,) in enumerate(loader(8)): update(batch, step)
torch.distributed.destroy_process_group()
"""
    job, losses = run_loop(space, "-n 2", loop)
    assert [job.fit(rank)["steps"] for rank in (0, 1)] == [8, 8]
    assert job.fit()["metrics"]["loss"]["mean"] == pytest.approx(fmean(losses))
    # Of the 800 ms planted, the last step's may fall after the end, and the ranks' own work differs.
    assert job.fit(0)["ranges"]["wait"]["total_ms"] > 400
    assert job.fit(0)["ranges"]["wait"]["total_ms"] > job.fit(1)["ranges"]["wait"]["total_ms"]


def test_ranks_that_mp_spawn_starts_without_a_process_group_are_told_apart(space):
    code = """
        import toy, torch
        def main(rank): toy.train(3 + rank)
        if __name__ == "__main__": torch.multiprocessing.spawn(main, nprocs=2)
    """
    job = space.run("", code=code)
    assert [job.fit(rank)["steps"] for rank in (0, 1)] == [3, 4]


def test_without_a_loader_what_precedes_zero_grad_is_not_the_forward_pass(space):
    loop = """
        for step in range(5):
            time.sleep(0.3)
            optimizer.zero_grad()
            loss_of(model, torch.ones(2, 4)).backward()
            optimizer.step()
    """
    job, _ = run_loop(space, "", loop)
    assert job.fit()["total_ms"] - job.fit()["ranges"]["forward"]["total_ms"] >= 4 * 300


@pytest.mark.skipif(sys.version_info < (3, 12), reason="it takes sys.monitoring")
@pytest.mark.parametrize("wrap", ["", "torch.compile(backend='eager', fullgraph=True)"])
def test_without_a_loader_the_forward_pass_begins_at_the_model(space, wrap):
    """Before it come logging, a rollout and an augmentation. In it, a frozen part takes 20 ms."""
    loop = f"""
        from torch._dynamo.utils import counters
        class Slow(torch.nn.Module):
            def forward(self, x): time.sleep(0.02); return x
        augment, frozen = Slow(), Slow()
        frozen.weight = torch.nn.Parameter(torch.zeros(1), requires_grad=False)
        compiled = {wrap}(model)
        loss_of(compiled, torch.ones(2, 4)).backward(); optimizer.step(); optimizer.zero_grad()
        for step in range(5):
            time.sleep(0.1)
            with torch.no_grad():
                for _ in range(5): frozen(torch.ones(2, 4))
            for _ in range(5): batch = augment(torch.ones(2, 4))
            loss_of(compiled, frozen(batch)).backward()
            optimizer.step()
            optimizer.zero_grad()
        print(counters["stats"]["unique_graphs"], len(counters["graph_break"]))
    """
    job, _ = run_loop(space, "", loop)
    phases = {name: each["total_ms"] for name, each in job.fit()["ranges"].items()}
    assert job.fit()["total_ms"] - sum(phases.values()) >= 5 * 300 - phases.get("gc", 0)
    assert phases["forward"] >= 5 * 20
    assert job.out.splitlines().count(f"{int(bool(wrap))} 0") == 1


def test_a_save_after_the_last_step_is_timed_and_not_sampled(space):
    loop = """
        class Slow:
            def __reduce__(self):
                time.sleep(0.4)
                return int, ()
        for step in range(4):
            loss_of(model, torch.ones(2, 4)).backward()
            optimizer.step()
        began = time.monotonic()
        torch.save(Slow(), "weights")
        open("saving", "w").write(str(time.monotonic() - began))
    """
    job, _ = run_loop(space, "--sample-rate 0", loop)
    assert 0.4 <= job.summary["time_s"]["checkpoint"] <= float((space.path / "saving").read_text())


def test_safetensors_is_a_checkpoint_and_recompiling_has_its_guard(space):
    loop = """
        from safetensors.torch import save_file
        @torch.compile(backend="eager")
        def scaled(loss, mode): return loss * len(mode)
        for step in range(8):
            scaled(loss_of(model, torch.ones(2, 4)), "x" * min(step, 3)).backward()
            save_file(model.state_dict(), "weights")
            optimizer.step()
    """
    job, _ = run_loop(space, "", loop)
    assert job.fit()["ranges"]["checkpoint"]["calls"] == 8
    assert job.summary["time_s"]["compile"] > 0
    (journal,) = (job.directory / "events").glob("*.journal.gz")
    lines = gzip.decompress(journal.read_bytes()).splitlines()
    events = [json.loads(line) for line in lines if b'"agent.compilation"' in line]
    guards = [each.get("reason", "") for each in events if each.get("function") == "scaled"]
    assert ["mode ==" in each for each in guards] == [False, True, True, True]
