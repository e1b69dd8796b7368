"""Sweeps: each trial is a lap with figures of its own, and is compared only with itself."""

import json
from statistics import fmean

import pytest

from harness import steps_in
from loops import run_loop, worked_steps

TRIALS = """
    def trial(value, steps, pause=0, kept=[]):
        net = torch.nn.Linear(4, value); own = torch.optim.SGD(net.parameters(), lr=value)
        kept.append(own)
        for epoch in range(2):
            for (batch,) in loader(steps // 2):
                own.zero_grad(); (net(batch).sum() * 0 + value).backward(); time.sleep(pause); own.step()
"""


def figures_of(lap):
    metrics = lap["metrics"]
    return lap["steps"], metrics["lr"]["last"], metrics["loss"]["min"], metrics["loss"]["max"]


def test_each_trial_has_its_own_steps_epochs_and_metrics(space):
    job, _ = run_loop(space, "", TRIALS + "    trial(1, 60); trial(2, 24, 0.03); trial(3, 6)")
    laps = job.fit()["laps"]
    assert [figures_of(lap) for lap in laps] == [(60, 1, 1, 1), (24, 2, 2, 2), (6, 3, 3, 3)]
    assert laps[1]["step_time_ms"]["p50"] >= 30
    assert job.lines[-1].startswith("Training epoch 1, iteration 5 | lr: 3 | loss: 3 |")
    assert "slowdown" not in dict(job.findings)
    assert "loss in lap 2" in (job.directory / "report.html").read_text()
    assert json.loads(space.run("report", job.directory, "--json").out) == job.summary


def test_a_new_optimizer_for_the_same_model_counts_on(space):
    loop = """
        for epoch in range(3):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1 / (1 + epoch))
            for (batch,) in loader(4): update(batch, len(losses))
    """
    job, losses = run_loop(space, "", loop)
    assert (job.fit()["last_step"], "epoch 2," in job.lines[-1]) == (11, True)
    last_losses = [lap["metrics"]["loss"]["last"] for lap in job.fit()["laps"]]
    assert last_losses == pytest.approx(losses[3::4])


def test_trials_on_threads_at_once_keep_their_losses_apart(space):
    loop = """
        import threading
        together = threading.Barrier(2)
        def trial(value):
            net = torch.nn.Linear(4, 1); own = torch.optim.SGD(net.parameters(), lr=value)
            for _ in range(20):
                own.zero_grad(); together.wait()
                (net(torch.ones(4)).sum() * 0 + value).backward()
                together.wait(); own.step()
        threads = [threading.Thread(target=trial, args=(value,)) for value in (1.0, 5.0)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
    """
    job, _ = run_loop(space, "", loop)
    assert sorted(map(figures_of, job.fit()["laps"])) == [(20, 1, 1, 1), (20, 5, 5, 5)]


def test_a_body_that_is_unfrozen_is_no_slowdown(space):
    loop = """
        body = torch.nn.Linear(4, 4).requires_grad_(False)
        optimizer = torch.optim.SGD([*body.parameters(), *model.parameters()], lr=0.01)
        for step, (batch,) in enumerate(loader(70)):
            if step == 40: body.requires_grad_(True)
            time.sleep(0.04 if step >= 40 else 0.01)
            update(body(batch), step)
    """
    assert "slowdown" not in dict(run_loop(space, "", loop)[0].findings)


def test_a_model_that_is_given_more_is_no_slowdown(space):
    loop = """
        def pause(rows):
            time.sleep(0.002 * rows)
        def train(inputs):
            optimizer.zero_grad()
            loss = sum(model(each).sum() for each in inputs)
            loss.register_hook(lambda _: pause(sum(map(len, inputs))))
            loss.backward(); optimizer.step()
        for step in range(40):  # Episodes that get longer, and then batches.
            train([torch.ones(1, 4)] * (1 + step // 8 + step % 2))
        for step in range(30):
            train([torch.ones(8 if step < 15 else 16, 4)])
    """
    assert "slowdown" not in dict(run_loop(space, "", loop)[0].findings)


@pytest.mark.parametrize("steps", [3, 4, 8])
def test_a_window_has_the_steps_of_the_first_fold_that_comes_to_them(space, steps):
    loop = f"""
        kept = []
        for count in ({steps}, 8, 8):
            model, optimizer = model_and_optimizer(); kept.append(optimizer)
            for step, (batch,) in enumerate(loader(count)): update(batch, step)
    """
    job, losses = run_loop(space, "--start 4 --end 6 --log-interval 1", loop)
    assert (job.fit()["steps"], len(job.lines)) == (steps + 16, steps + 16)
    assert job.fit()["metrics"]["loss"]["mean"] == pytest.approx(fmean(losses))
    assert job.windows() == [(4, 6, "torch")]
    assert steps_in(job.trace()) == worked_steps(job.trace()) == [4, 5]
    assert job.summary["warnings"] == []
