"""Programs that only write to $PROFRUN_PIPE."""

import json
import random

import pytest

from harness import SHARED, needs_shared, steps_in, wait_until

STEP = {"event": "step"}
NO_TIMING = ["--exclude-metrics", "v_num,train_step_timing in s"]


@needs_shared
def test_lines_match_nemos_byte_for_byte(space):
    events = (SHARED / "progress/interval-5.jsonl").read_bytes()
    job = space.send(["--log-interval", "5", *NO_TIMING], [events])
    assert job.out == (SHARED / "progress/interval-5.txt").read_text()
    assert job.fit()["metrics"]["reduced_train_loss"]["non_finite"] == 1


def test_any_number_prints_as_python_would(space):
    draw = random.Random(1)
    values = [draw.choice((1, -1)) * 10 ** draw.uniform(-9, 9) for _ in range(2000)]
    values += [round(value, 3) for value in values] + [0.99995, 999.95, 1e-4, 5e-324]
    job = space.send(
        ["--log-interval", "1", *NO_TIMING], [{**STEP, "metrics": {"x": v}} for v in values]
    )
    expected = [str(int(v)) if v == int(v) else format(v, ".4") for v in values]
    assert [line.rpartition(" ")[2] for line in job.lines] == expected


def test_bad_lines_are_counted_reported_once_and_cost_no_good_one(space):
    bad = [
        b"plain text",
        b"{",
        b"\x00\xff\x1b[2J",
        b"[]",
        b'{"event":"step","step":"x"}',
        b"[" * 99,
        b"x" * (2 << 20),
    ]
    events = [each for line in bad * 3 for each in (line + b"\n", STEP, b"\r\n", {"event": "new"})]
    job = space.send("", [*events, b'{"event":"step"}'])
    assert (job.fit()["steps"], job.rank()["rejected_lines"]) == (22, 21)
    for cause in ("not valid JSON", "not a JSON object", '"step" must be', "32 levels", "1 MiB"):
        assert job.err.count(cause) == 1
        assert cause in job.report()
    assert "\x1b" not in job.err + job.report()


def test_ranks_are_averaged_and_each_gets_its_report(space):
    events = [
        {
            **STEP,
            "rank": rank,
            "metrics": {"loss": rank + step},
            "timers": {"io": (1 + rank) / 1000},
        }
        for rank in (0, 4)
        for step in range(3)
    ]
    job = space.send(["--log-interval", "2", *NO_TIMING], events)
    block = "(min, max) time across ranks (ms):\n    io " + "." * 45 + ": (1.00, 5.00)\n"
    assert job.out == (
        f"Training epoch 0, iteration 1 | loss: 2.5\n{block}Training epoch 0, iteration 2 | loss: 4\n{block}"
    )
    assert job.fit(4)["ranges"] == {"io": {"calls": 3, "total_ms": 15}}
    assert "io 3 5.000 15.000" in job.report(4)


def test_a_list_option_replaces_its_default(space):
    events = [
        {**STEP, "duration": 1, "metrics": {"global_step": n, "v_num": 7, "n": n, "x": 0}}
        for n in (1, 2)
    ]
    job = space.send("--skip-accumulate n --exclude-metrics x", events)
    assert job.lines == [
        "Training epoch 0, iteration 1 | global_step: 1.5 | v_num: 7 | n: 2 | train_step_timing in s: 1"
    ]
    assert space.send("--log-interval -1", events).out == ""


@pytest.mark.parametrize(
    ("fields", "line"), [({}, "Testing: iteration 3\n"), ({"total": 3}, "Testing: iteration 3/3\n")]
)
def test_a_run_of_tests_alone_has_lines_and_a_report(space, fields, line):
    job = space.send("", [{**STEP, "stage": "test", **fields}] * 3)
    assert job.out == line
    assert job.report(stage="test").startswith("TEST Profiler Report")


def test_step_times_are_of_the_steady_state(space):
    job = space.send(
        "--start 3 --end 6", [{**STEP, "duration": n / 1000} for n in (5000, *range(1, 101))]
    )
    assert job.fit()["step_time_ms"] == {"mean": 50.5, "p50": 50, "p95": 95, "p99": 99, "max": 100}
    job = space.send("", [{**STEP, "duration": 2}])
    assert job.fit()["step_time_ms"]["p50"] == 2000
    assert "the figures cover all steps" in job.report()


@pytest.mark.parametrize(
    ("options", "first", "window", "note"),
    [
        ("--start 10 --end 20", 0, (10, 20), "only writes to the pipe"),
        ("--start 7 --end 7", 0, (7, 8), "step 7"),
        ("--end 3", 0, (0, 3), "steps 0-2"),
        ("--start 25", 0, (25, 30), "steps 25-29"),
        ("--start 10 --end 20", 15, (15, 20), "steps 15-19"),
        ("--start 28 --end 40", 0, (28, 30), "the job ended inside the window"),
        ("--start 30 --end 40", 0, None, "never reached: the job ran steps 0-29"),
    ],
)
def test_a_window_holds_exactly_its_steps(space, options, first, window, note):
    job = space.send(options, [{**STEP, "step": step} for step in range(first, 30)])
    assert job.windows() == ([(*window, "host")] if window else [])
    assert note in job.err
    assert note in job.report()
    if window:
        assert steps_in(job.trace()) == list(range(*window))


def test_profile_events_open_and_close_windows(space):
    start, stop = ({"event": "profile", "action": action} for action in ("start", "stop"))
    job = space.send("", [stop, STEP, start, STEP, start, STEP, stop, STEP, start, STEP])
    assert job.windows() == [(1, 3, "host"), (4, 5, "host")]
    assert job.err.count("was ignored") == 2
    job = space.send(
        "--delay-iterations 2 --max-iterations 3",
        [STEP, start, *[STEP] * 9, start, stop, *[STEP] * 4],
    )
    assert job.windows() == [(3, 6, "host")]


def test_names_stay_text_everywhere(space):
    name = 'a"\\\x1b[31m\n<b>|é{}'
    job = space.send("", [{**STEP, "metrics": {name: 1, "s": name}, "timers": {name: 1}}])
    assert job.fit()["metrics"]["s"]["last"] == name
    assert list(job.fit()["ranges"]) == [name]
    assert job.out.count(r'a"\\x1b[31m\n<b>|é{}') == 3
    assert "\x1b" not in job.report()


def test_lines_come_while_the_job_runs_and_start_on_a_line_of_their_own(space):
    code = """
        import gates, os
        print("50%|###", end="", flush=True)
        with open(os.environ["PROFRUN_PIPE"], "w") as pipe:
            pipe.write('{"event":"step"}\\n' * 10)
        gates.wait_for("go")
    """
    job = space.start("", code=code)
    wait_until(lambda: job.lines)
    live = json.loads(space.run("report --json").out)
    assert (live["complete"], live["ranks"][0]["stages"]["fit"]["steps"]) == (False, 10)
    space.touch("go")
    job.wait()


def test_a_writer_that_never_flushes_is_told_so(space):
    code = """
        import os, time
        with open(os.environ["PROFRUN_PIPE"], "w") as pipe:
            for _ in range(12): time.sleep(0.05); print('{"event":"step"}', file=pipe)
    """
    assert "flush the pipe after each line" in space.run("", code=code).err


def test_steps_that_only_look_like_an_agents_keep_their_window(space):
    steps = [{"event": "step", "agent": {"auto": step < 3}} for step in range(6)]
    assert space.send("--start 1", steps).windows() == [(1, 3, "host")]
