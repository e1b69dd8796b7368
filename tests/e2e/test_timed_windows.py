"""Windows that go by the clock, and jobs that have no steps."""

import pytest

from harness import PYTHON, TORCHRUN, spans, steps_in, wait_until

SERVER = """
import os, threading, time, torch
model = torch.nn.Linear(256, 256)
def answer():
    with torch.no_grad():
        {work}
    time.sleep(0.0005)
def serve():
    while not os.path.exists("done"):
        answer()
        open("serving" + os.environ.get("RANK", ""), "w").close()
{run}
"""
WORK = "model(torch.ones(256, 256))"


def server(work=WORK, run="serve()"):
    return SERVER.format(work=work, run=run)


def finish(space, job, traces=1):
    wait_until(lambda: len(list(job.directory.glob("traces/*.json.gz"))) == traces)
    space.touch("done")
    return job.wait()


@pytest.mark.parametrize(
    "code",
    [
        server(),
        server(work="torch.addmm(model.bias, model.weight, model.weight)"),
        server(run="thread = threading.Thread(target=serve); thread.start(); thread.join()"),
    ],
    ids=["module", "operators", "thread"],
)
def test_a_duration_captures_a_job_without_steps(space, code):
    job = space.start("--strict", code=code)
    space.wait_for("serving")
    assert space.run("ctl start --duration 2").out == "capturing rank 0 for 2.00 s\n"
    (window,) = finish(space, job).rank()["windows"]
    assert (window["backend"], window["partial"], window["notes"]) == ("torch", False, [])
    assert window["duration_s"] >= 2
    assert "aten::addmm" in job.report()
    assert "no steps were seen" not in job.err
    assert " s from " in job.err


def test_start_and_stop_capture_and_the_report_has_time_hot_spots_and_memory(space):
    job = space.start("", code=server())
    space.wait_for("serving")
    assert "captured from now on" in space.run("ctl start").out
    wait_until(lambda: "; capturing" in space.run("ctl status").out)
    assert "pending" not in space.run("ctl status").out
    for _ in range(200):
        (space.path / "serving").unlink()
        space.wait_for("serving")
    assert space.run("ctl stop").out == "capture ends now\n"
    summary = finish(space, job).summary
    assert "aten::addmm" in {event["name"] for event in spans(job.trace())}
    assert "answer" in {place["function"] for place in summary["hot_spots"]}
    assert summary["time_s"]["startup"] > 0
    assert summary["time_s"]["capture"] > 0
    assert job.rank()["memory"]["peak_rss_bytes"] > 50e6


def test_under_torchrun_the_ranks_are_captured_and_not_torchrun(space):
    job = space.start("--ranks", "all", "--", *TORCHRUN, space.script(server()))
    space.wait_for("serving0")
    space.wait_for("serving1")
    space.run("ctl start --duration 2")
    finish(space, job, traces=2)
    assert [len(job.rank(rank)["windows"]) for rank in (0, 1)] == [1, 1]


def test_a_scheduled_time_needs_no_steps(space):
    job = space.start("--start 0s", code=server())
    space.wait_for("serving")
    wait_until(lambda: "; capturing" in space.run("ctl status").out)
    space.touch("done")
    assert job.wait().windows() == [(0, 0, "torch")]
    assert job.trace()["traceEvents"]


def test_a_job_with_steps_gets_whole_steps(space):
    code = """
        import os, time, profrun
        while not os.path.exists("done"):
            time.sleep(0.02)
            profrun.step()
    """
    job = space.start("--backend host", code=code)
    wait_until(lambda: job.lines)
    space.run("ctl start --duration 1ms")
    ((start, end, _),) = finish(space, job).windows()
    assert end > start > 0
    assert steps_in(job.trace()) == list(range(start, end))


def test_a_start_before_training_still_begins_at_step_0(space):
    code = server(
        run="""serve()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    model(torch.ones(256)).sum().backward()
    optimizer.step()"""
    )
    job = space.start("", code=code)
    space.wait_for("serving")
    space.run("ctl start")
    wait_until(lambda: "; capturing" in space.run("ctl status").out)
    space.touch("done")
    assert job.wait().windows() == [(0, 3, "torch")]
    assert sum(event["name"] == "aten::linear" for event in spans(job.trace())) == 3


def test_a_job_that_cannot_be_captured_is_said_to_be_so(space):
    job = space.start("--", "sh", "-c", "touch up; until [ -e done ]; do sleep 0.02; done")
    space.wait_for("up")
    assert "waiting to capture" in space.run("ctl start --duration 0.1").out
    space.touch("done")
    assert "the window never opened" in job.wait().err


def test_a_time_that_the_job_never_reaches_fails_strict(space):
    job = space.send("--start 1h --end 2h --strict", [{"event": "step"}], status=3)
    assert "was never reached" in job.err
    assert "captured nothing" in job.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--start 5 --end 9s", "both be steps, or both be times"),
        ("--start 9s --end 5s", "--end 5s is not after --start 9s"),
        ("--first-step -1", "--first-step"),
        ("--peak-tflops 0", "--peak-tflops"),
    ],
)
def test_bad_options_are_refused(space, options, cause):
    assert cause in space.run(*options.split(), "--", PYTHON, "-c", "", status=2).err
