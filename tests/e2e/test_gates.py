import json
import math

import pytest

from events import durations, job
from harness import free_port, is_alive, steps_in

STEPS = durations(
    [0.1] * 30, metrics={"val.acc": 0.5, "a>b": 2, "name": "text"}, timers={"x.y": 0.01}
)
FOREVER = """
    import os, time, profrun
    open(f"pid-{os.getpid()}", "w")
    while True:
        time.sleep(0.002)
        profrun.step()
"""


def test_exit_after_window_stops_the_job_once_all_have_saved(space):
    run = space.run("-n 2 --ranks all --start 3 --end 6 --exit-after-window --strict", code=FOREVER)
    assert [steps_in(run.trace(rank)) for rank in (0, 1)] == [[3, 4, 5]] * 2
    assert [run.summary[key] for key in ("exit_code", "failure", "complete")] == [0, None, True]
    assert not any(is_alive(path.name[4:]) for path in space.path.glob("pid-*"))


def test_exit_after_window_with_real_ranks_that_the_command_starts(space):
    code = """
        import os, toy, torch
        def train(rank):
            torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/meet", rank=rank, world_size=2)
            model, optimizer = toy.model_and_optimizer()
            model = torch.nn.parallel.DistributedDataParallel(model)
            while True:
                for (batch,) in toy.loader(50):
                    toy.loss_of(model, batch).backward(); optimizer.step()
        if __name__ == "__main__":
            torch.multiprocessing.spawn(train, nprocs=2)
    """
    run = space.run("--start 2 --end 4 --ranks 0,1 --exit-after-window --strict", code=code)
    assert [run.windows(rank) for rank in (0, 1)] == [[(2, 4, "torch")]] * 2
    assert "Traceback" not in run.err


def test_exit_after_window_on_demand_and_over_the_pipe(space):
    code = "import time, profrun; profrun.start_profile(); profrun.stop_profile(); time.sleep(900)"
    assert space.run("--exit-after-window", code=code).windows() == [(0, 0, "host")]
    loop = 'while :; do echo \'{"event":"step"}\' > "$PROFRUN_PIPE"; sleep 0.01; done'
    run = space.run("--end", 3, "--exit-after-window", "--", "sh", "-c", loop)
    assert run.windows() == [(0, 3, "host")]


def test_exit_after_window_stops_nodes_that_capture_nothing(space):
    place = f"-n 1 --nnodes 2 --master-addr 127.0.0.1 --master-port {free_port()} -o run"
    nodes = [
        space.start(
            f"{place} --node-rank {node} --start 3 --end 6 --exit-after-window", code=FOREVER
        )
        for node in (0, 1)
    ]
    summary = [node.wait() for node in nodes][-1].summary
    assert (summary["exit_code"], len(summary["ranks"])) == (0, 2)


@pytest.mark.parametrize(("ending", "status"), [("raise ValueError", 1), ("exit(7)", 7)])
def test_a_job_that_dies_in_the_window_keeps_its_status(space, ending, status):
    code = f"""
        import atexit, time
        atexit.register(time.sleep, 0.5)
        import profrun
        atexit.register(profrun._native.shutdown)
        for _ in range(5): profrun.step()
        {ending}
    """
    space.run("--start 2 --end 9 --exit-after-window --strict", code=code, status=status)


def test_strict_passes_a_healthy_run(space):
    assert space.send("--strict --start 2 --end 4", STEPS).summary["failed_gates"] == []


@pytest.mark.parametrize(
    ("options", "events", "cause"),
    [
        ("", [], "no step was seen"),
        ("--start 50", STEPS, "rank 0 captured nothing"),
        ("--end 5 --ranks 0,1", STEPS, "rank 1 captured nothing"),
        ("--end 5 --backend cupti", STEPS, "captured nothing with the cupti backend"),
        ("", [*STEPS, b"{torn\n"], "lost events in bad lines"),
        ("", [*STEPS, {"event": "agent.part", "dropped": 2}], "could not be delivered"),
        (
            "",
            [*STEPS, {"event": "step", "stage": "test", "metrics": {"f1": math.inf}}],
            "non-finite f1",
        ),
    ],
)
def test_strict_fails_with_the_cause(space, options, events, cause):
    space.send(options, events)
    run = space.send("--strict " + options, events, status=3)
    assert cause in run.err
    assert (run.summary["exit_code"], run.summary["failure"]) == (3, None)
    assert json.loads(space.run("report --json").out) == run.summary


def test_strict_fails_if_the_reports_cannot_be_written(space):
    code = "import os, profrun; profrun.step(); os.makedirs('run/summary.txt/in-the-way')"
    assert "could not be saved" in space.run("--strict -o run", code=code, status=3).err


@pytest.mark.parametrize(
    ("expression", "status"),
    [
        ("step_time_ms.p50>120", 0),
        ("step_time_ms.p50>99.5", 3),
        ("step_time_ms.p50>100", 0),
        (" step_time_ms.p50 >= 1e2 ", 3),
        ("steps<30", 0),
        ("steps<=+30", 3),
        ("metrics.val.acc.last<0.9", 3),
        ("metrics.val.acc.min<-1", 0),
        ("metrics.a>b.mean>2", 0),
        ("ranges.x.y.calls>29", 3),
    ],
)
def test_fail_if(space, expression, status):
    space.send(["--fail-if", expression], STEPS, status=status)


@pytest.mark.parametrize(
    "key", ["step_time_ms.p51", "step_time_ms", "metrics.los.last", "metrics.name.last", "steps.x"]
)
def test_a_key_without_a_number_is_never_a_pass(space, key):
    assert (
        f"no rank has a number at {key}"
        in space.send(["--fail-if", f"{key}>1e9"], STEPS, status=3).err
    )


@pytest.mark.parametrize("field", ["last", "max"])
def test_a_non_finite_value_fails_the_gate(space, field):
    events = [{"event": "step", "metrics": {"loss": loss}} for loss in (1, math.nan)]
    assert "is not finite" in space.send(f"--fail-if metrics.loss.{field}>9", events, status=3).err


def test_each_expression_is_tried_on_each_rank(space):
    events = job(lambda step, rank: {"extra": 0.01} if rank == 2 else {})
    run = space.send(
        "--fail-if steps<1 --fail-if ranges.extra.calls>5 --fail-if steps<2", events, status=3
    )
    assert run.err.endswith(
        "--fail-if 'ranges.extra.calls>5' failed: ranges.extra.calls is 100 on rank 2\n"
    )


@pytest.mark.parametrize(
    "expression",
    [
        "",
        "steps",
        "steps=3",
        "steps>",
        ">3",
        "steps>>3",
        "steps=>3",
        "steps>3ms",
        "steps>nan",
        "a..b>1",
    ],
)
def test_a_malformed_expression_is_refused_before_the_job_starts(space, expression):
    run = space.run("--fail-if", expression, "--", "touch", "ran", status=2)
    assert run.err.count("\n") == 1
    assert not (space.path / "ran").exists()


def test_a_failed_jobs_status_wins(space):
    space.run("--strict", "--fail-if", "steps<1", "--", "sh", "-c", "exit 9", status=9)


def test_a_window_on_slow_steps_does_not_stand_in_for_the_scheduled_one(space):
    events = durations([0.01] * 20 + [0.05] * 6 + [0.01] * 2)
    space.send("--start 100 --end 105 --capture-slow 2 --strict", events, status=3)
    script = 'cat events > "$PROFRUN_PIPE"; sleep 0.5; cat events > "$PROFRUN_PIPE"; sleep 900'
    options = ["--start", 25, "--end", 35, "--capture-slow", 2, "--exit-after-window"]
    assert space.run(*options, "--", "sh", "-c", script).windows()[:2] == [
        (23, 28, "host"),
        (28, 35, "host"),
    ]
