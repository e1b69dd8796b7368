"""A signal from outside reaches those that it would reach without profrun, once, with no deadline."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import PROGRAMS, PYTHON, descendants, is_alive, process_stat, wait_until

pytestmark = pytest.mark.whole_exit

JOB = PROGRAMS / "signal_counter.py"


def signal_by_name(root, number, matches):
    """As pkill does, but only to this job's processes."""
    for pid in sorted({root, *descendants(root)}):
        words = Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
        if matches(Path(f"/proc/{pid}/comm").read_text().strip(), words):
            os.kill(pid, number)


SENDERS = {
    "process": os.kill,
    "group": os.killpg,
    "all": lambda root, number: signal_by_name(root, number, lambda name, words: True),
    "the script's name": lambda root, number: signal_by_name(
        root, number, lambda name, words: JOB.name in words
    ),
}


def deliveries(space, send, ranks=1):
    """How often each rank, and its worker, has got the signal."""
    for rank in range(ranks):
        space.wait_for(f"ready-{rank}")
    send()
    names = [f"{who}-{rank}" for rank in range(ranks) for who in ("rank", "worker")]
    for name in names:
        space.wait_for(f"count-of-{name}")
    counts = [int((space.path / f"count-of-{name}").read_text()) for name in names]
    for path in [*space.path.glob("count-of-*"), *space.path.glob("ready-*")]:
        path.unlink()
    return counts


@pytest.mark.parametrize(
    ("sender", "number"),
    [
        *((sender, signal.SIGTERM) for sender in SENDERS),
        ("process", signal.SIGINT),
        ("group", signal.SIGHUP),
        ("all", signal.SIGUSR1),
    ],
)
def test_a_signal_reaches_the_same_processes_as_without_profrun(space, sender, number):
    send = SENDERS[sender]
    with subprocess.Popen(
        [PYTHON, JOB], cwd=space.path, env=space.environment(), start_new_session=True
    ) as plain:
        expected = deliveries(space, lambda: send(plain.pid, number))
    assert expected == [1, int(sender != "process")]
    job = space.start("--", PYTHON, JOB, start_new_session=True)
    assert deliveries(space, lambda: send(job.process.pid, number)) == expected
    job.wait()


@pytest.mark.parametrize(
    ("sender", "counts"), [("process", [1, 0]), ("group", [1, 1]), ("all", [1, 1])]
)
def test_each_rank_gets_it_as_a_lone_command_would(space, sender, counts):
    job = space.start("-n", "2", "--", PYTHON, JOB, start_new_session=True)
    assert (
        deliveries(space, lambda: SENDERS[sender](job.process.pid, signal.SIGTERM), 2) == counts * 2
    )
    job.wait()


def test_a_signal_to_all_that_are_named_profrun_is_one_for_the_command(space):
    job = space.start("--", PYTHON, JOB)

    def send():
        signal_by_name(job.process.pid, signal.SIGTERM, lambda name, _: name == "profrun")

    assert deliveries(space, send) == [1, 0]
    job.wait()


SAVES = """
    import gates, profrun, signal, sys, time
    asked = []
    if gates.RANK == 0: signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
    profrun.step(); gates.announce(f"ready-{gates.RANK}")
    while not asked: time.sleep(0.01)
    gates.announce("saving"); gates.wait_for("saved")
    gates.announce("checkpoint", len(asked))
"""


def test_a_save_has_no_deadline_even_once_another_rank_has_died(space):
    job = space.start("-n 2 --hang-timeout 20", code=SAVES)
    wait_until(lambda: len(list(space.path.glob("ready-*"))) == 2)
    job.signal(signal.SIGTERM)
    # It comes once the time is over that a stop of profrun's own would have.
    wait_until(lambda: "a second signal sets a deadline" in job.err)
    time.sleep(1)
    space.touch("saved")
    assert job.wait(143).summary["failure"]["kind"] == "preempted"
    assert (space.path / "checkpoint").read_text() == "1"


def test_a_second_signal_sets_the_deadline(space):
    job = space.start("", code=SAVES)
    space.wait_for("ready-0")
    job.signal(signal.SIGTERM)
    space.wait_for("saving")
    time.sleep(0.1)
    job.signal(signal.SIGTERM)
    wait_until(lambda: "interrupted again: the job has 30 s to end" in job.err)
    space.touch("saved")
    job.wait()


@pytest.mark.parametrize("sender", ["process", "group", "all"])
def test_a_rank_saves_though_the_shell_around_it_dies_at_once(space, sender):
    script = f"python {space.script(SAVES)}; echo after"
    job = space.start("--", "sh", "-c", script, start_new_session=True)
    space.wait_for("ready-0")
    SENDERS[sender](job.process.pid, signal.SIGTERM)
    space.wait_for("saving")
    # Nothing is to happen, so there is no condition to wait for.
    time.sleep(0.5)
    assert job.process.poll() is None
    space.touch("saved")
    job.wait(143)
    assert (space.path / "checkpoint").read_text() == "1"


def test_an_upload_outlives_a_job_that_ends_cleanly_on_a_signal(space):
    script = "trap 'exit 0' TERM; sleep 100 & echo $! > .upload; mv .upload upload; wait"
    job = space.start("--", "sh", "-c", script)
    upload = space.pid_in("upload")
    job.signal(signal.SIGTERM)
    job.wait()
    assert is_alive(upload)
    os.kill(upload, signal.SIGKILL)


def test_no_rank_is_left_if_all_that_are_named_profrun_are_killed(space):
    code = """
        import gates, os, profrun, signal, subprocess, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.setsid(); worker = subprocess.Popen(["sleep", "100"], start_new_session=True)
        profrun.step(); gates.announce(f"ready-{gates.RANK}"); time.sleep(100)
    """
    job = space.start("-n", "2", "--", "sh", "-c", f"python {space.script(code)}; exit $?")
    wait_until(lambda: len(list(space.path.glob("ready-*"))) == 2)
    everyone = descendants(job.process.pid)
    halves = [
        job.process.pid,
        *(pid for pid in everyone if process_stat(pid)[1] == str(job.process.pid)),
    ]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in halves:
            os.kill(pid, number)
    assert len(halves) == 2
    began = time.monotonic()
    wait_until(lambda: not any(map(is_alive, everyone)))
    assert time.monotonic() - began < 60


def test_lightning_saves_on_preemption_while_its_loaders_workers_live_on(space):
    code = """
        import gates, time, torch, lightning as pl
        class Module(pl.LightningModule):
            def __init__(self):
                super().__init__(); self.net = torch.nn.Linear(4, 1)
            def training_step(self, batch):
                gates.announce("ready"); time.sleep(0.01)
                return self.net(batch).sum()
            def configure_optimizers(self): return torch.optim.SGD(self.parameters(), 0.01)
        class Saving(pl.Callback):
            def on_exception(self, trainer, module, error):
                time.sleep(0.5); trainer.save_checkpoint("last.ckpt")
                gates.announce("cause", type(error).__name__)
        loader = torch.utils.data.DataLoader(torch.ones(10**5, 4), num_workers=2)
        pl.Trainer(max_epochs=1, logger=False, enable_progress_bar=False, callbacks=[Saving()]).fit(Module(), loader)
    """
    job = space.start("", code=code)
    space.wait_for("ready")
    job.signal(signal.SIGTERM)
    job.wait()
    assert (space.path / "cause").read_text() == "SIGTERMException"
    assert (space.path / "last.ckpt").exists()
