import json
import random
import shutil

import jsonschema
import pytest

from events import durations, from_agent, job, window
from harness import COMPARE_SCHEMA, TIMEOUT, strict_json


def record(space, folder, *runs):
    shutil.rmtree(space.path / folder, ignore_errors=True)
    for index, events in enumerate(runs):
        space.send(f"--log-interval 0 -o {folder}/{index}", events)


def compare(space, base, new, options="", status=0):
    record(space, "base", *base)
    record(space, "new", *new)
    result = strict_json(space.run(f"compare base new --json {options}", status=status).out)
    jsonschema.validate(result, COMPARE_SCHEMA)
    return result


def runs(first_seed, count=3, **options):
    return [job(seed=first_seed + index, ranks=2, **options) for index in range(count)]


def added(**phases):
    return lambda step, rank: phases


def on_a_shared_machine(jobs, speeds):
    """Each run's processor has a speed of its own, and swings around that."""

    def swinging(speed):
        return lambda step, rank: speed * (1.15 if (step // 20 + rank) % 2 else 1)

    return [from_agent(each, swinging(speed)) for each, speed in zip(jobs, speeds, strict=True)]


@pytest.mark.parametrize("count", [1, 3])
def test_equal_code_passes(space, count):
    result = compare(space, runs(0, count), runs(10, count), "--strict")
    assert result["verdict"] == "pass"
    assert len(result["base_runs"]) == count


@pytest.mark.parametrize("count", [1, 3])
def test_a_regression_exits_3_and_names_what_grew(space, count):
    result = compare(space, runs(0, count), runs(10, count, extra=added(backward=0.02)), status=3)
    median = result["step_time"]["median"]
    assert median["change_percent"] == pytest.approx(20, abs=1)
    assert 0 < median["margin_ms"] < 2
    assert "; backward grew from " in result["message"]
    said = f"regression: the median step is {median['change_percent']:.0f}% slower"
    assert space.run("compare base new", status=3).out.startswith(said)
    assert "| backward | " in space.run("compare base new --markdown", status=3).out
    reverse = strict_json(space.run("compare new base --json").out)
    assert reverse["verdict"] == "improved"
    assert reverse["step_time"]["median"]["change_percent"] == pytest.approx(-100 / 6, abs=1)
    space.run("compare base new --threshold 25")


def test_a_range_of_the_programs_and_a_new_finding_are_named(space):
    result = compare(space, runs(0), runs(10, extra=lambda s, r: {"tokenize": 0.05 * r}), status=3)
    assert "the range tokenize grew from 0.00 us to 25.0 ms" in result["message"]
    assert result["notes"][0].startswith("only in NEW: rank 1 is a straggler")


def test_a_new_periodic_stall_is_a_regression_of_the_mean(space):
    result = compare(
        space, runs(0), runs(10, extra=lambda s, r: {"gc": 0.3 * (s % 10 == 9)}), status=3
    )
    assert result["message"].startswith("the mean step is 30% slower")
    assert "gc grew" in result["message"]


def test_one_hiccup_neither_makes_nor_hides_a_regression(space):
    hiccup = [0.1] * 50 + [5] + [0.1] * 49
    assert compare(space, [durations([0.1] * 100)], [durations(hiccup)])["verdict"] == "undecided"
    compare(space, [durations(hiccup)], [durations([0.12] * 100)], status=3)


@pytest.mark.parametrize(
    ("base", "new", "why"),
    [
        ([job(steps=6)], [job(steps=6, scale=2)], "too few steps: BASE has 5"),
        ([job(scale=k) for k in (0.8, 1, 1.2)], [job(scale=k) for k in (0.9, 1.1, 1.3)], "noise"),
        ([from_agent(job())], [from_agent(job(), queued=lambda s, r: 0.5)], "a busy host"),
    ],
)
def test_what_cannot_be_told_is_undecided(space, base, new, why):
    result = compare(space, base, new)
    assert (result["verdict"], why in result["message"]) == ("undecided", True)
    space.run("compare base new --strict", status=3)


def test_a_slower_processor_is_no_regression_and_a_faster_one_hides_none(space):
    base = [list(each) for each in on_a_shared_machine(runs(0), [1, 1.1, 1.2])]
    result = compare(space, base, on_a_shared_machine(runs(10), [1.3, 1.4, 1.5]))
    assert result["verdict"] == "pass"
    assert result["processor_slowdown_percent"] == pytest.approx(27, abs=2)
    assert result["step_time"]["measured_median"]["change_percent"] == pytest.approx(27, abs=2)
    slower = runs(10, extra=added(forward=0.02))
    result = compare(space, base, on_a_shared_machine(slower, [0.8, 0.9, 1]), status=3)
    assert result["step_time"]["median"]["change_percent"] == pytest.approx(20, abs=3)


def test_a_regression_of_all_phases_is_not_put_down_to_a_steady_processor(space):
    base, new = map(from_agent, runs(0)), map(from_agent, runs(10, scale=1.2))
    assert compare(space, base, new, status=3)["processor_slowdown_percent"] is None


def test_error_rates_on_runs_that_differ_by_chance(space):
    chance = random.Random(0)

    def side(slowdown):
        noise = (chance.gauss(slowdown, 0.02) for _ in range(3))
        return [job(steps=30, ranks=1, scale=each, seed=chance.random()) for each in noise]

    verdicts = {1: [], 1.2: []}
    for slowdown in [1, 1.2] * 20:
        record(space, "base", *side(1))
        record(space, "new", *side(slowdown))
        done = space.start("compare base new --json")
        done.process.wait(TIMEOUT)
        verdicts[slowdown].append(json.loads(done.out)["verdict"])
    assert verdicts[1].count("regression") <= 1
    assert verdicts[1].count("undecided") < 5
    assert verdicts[1.2] == ["regression"] * 20


def test_kernels_are_compared_by_the_step(space):
    for folder, steps, gemm in (("base", 2, 1000), ("new", 4, 9000)):
        run = space.send(
            f"-o {folder}", [*window(0, steps, saved=True), *durations([0.01 + gemm / 1e6] * 30)]
        )
        kernels = [("gemm", gemm), ("relu", 100)] * steps
        events = [
            {
                "ph": "X",
                "cat": "kernel",
                "name": name,
                "ts": 10_000 * i,
                "dur": time,
                "pid": 0,
                "tid": 7,
            }
            for i, (name, time) in enumerate(kernels)
        ]
        (run.directory / "traces").mkdir(exist_ok=True)
        (run.directory / f"traces/rank-0.steps-0-{steps - 1}.json.gz").write_text(
            json.dumps({"traceEvents": events})
        )
    result = json.loads(space.run("compare base new --json", status=3).out)
    assert [(each["name"], each["base_ms"], each["new_ms"]) for each in result["kernels"]] == [
        ("gemm", 1, 9),
        ("relu", 0.1, 0.1),
    ]
    assert "the kernel gemm grew from 1.00 ms to 9.00 ms" in result["message"]


def test_the_latest_link_is_no_run_of_its_own(space):
    for _ in range(2):
        space.send("", job())
    result = json.loads(space.run("compare profrun-out profrun-out/latest/summary.json --json").out)
    assert [len(result[side]) for side in ("base_runs", "new_runs")] == [2, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("tmp", "two paths"),
        ("nowhere tmp", "nowhere does not exist"),
        ("tmp tmp", "tmp holds no run directory"),
        ("tmp tmp --threshold -1", "must not be negative"),
        ("tmp tmp --json --markdown", "choose one"),
    ],
)
def test_bad_usage(space, arguments, cause):
    assert cause in space.run(f"compare {arguments}", status=2).err


@pytest.mark.parametrize("at", [0, 500, 999])
def test_rare_stalls_in_a_long_run_are_counted_exactly(space, at):
    def run(stall):
        saves = [stall * (step % 1000 == at) for step in range(10_001)]
        return [
            {"event": "step", "duration": 0.1 + each, "timers": {"checkpoint": each}}
            for each in saves
        ]

    result = compare(space, [run(0)], [run(60)], status=3)
    assert result["step_time"]["mean"]["change_percent"] == pytest.approx(60, abs=0.1)
    assert "checkpoint grew from 0.00 us to 60.0 ms" in result["message"]


def test_a_stall_in_every_new_run_is_no_chance(space):
    compare(space, runs(0), runs(10, extra=lambda s, r: {"gc": 1.3 * (s == 50)}), status=3)


def test_a_new_run_that_crashed_early_is_no_pass(space):
    record(space, "base", *runs(0))
    record(space, "new", *runs(10, 2))
    space.run("-o new/crashed -- false", status=1)
    result = strict_json(space.run("compare base new --strict --json", status=3).out)
    assert result["verdict"] == "undecided"
    assert result["message"].endswith("but a NEW run failed or is incomplete")


def test_two_phases_that_grow_are_not_put_down_to_the_processor(space):
    slower = runs(10, extra=added(forward=0.003, backward=0.006))
    speeds = [1, 1.1, 1.2]
    result = compare(
        space, on_a_shared_machine(runs(0), speeds), on_a_shared_machine(slower, speeds)
    )
    assert result["processor_slowdown_percent"] is None
    assert result["step_time"]["median"]["change_percent"] == pytest.approx(9, abs=1)
    # As measured, 9% is within the spread of the runs' speeds.
    assert result["verdict"] == "undecided"


def test_a_slower_start_shows_in_the_wall_time_beside_equal_steps(space):
    code = """
        import time, profrun
        time.sleep({})
        for _ in range(5): time.sleep(0.01); profrun.step()
    """
    space.run("-o base", code=code.format(0))
    space.run("-o new", code=code.format(3))
    result = strict_json(space.run("compare base new --json").out)
    jsonschema.validate(result, COMPARE_SCHEMA)
    for side in ("base", "new"):
        own = json.loads((space.path / side / "summary.json").read_text())["time_s"]
        assert result["time_s"][side] == pytest.approx(own, abs=1e-4)
    assert result["time_s"]["new"]["startup"] >= 2.9
    assert "Wall time" in space.run("compare base new").out


def settings(**facts):
    return {"event": "agent.facts", "rank": 0, "metrics": facts}


@pytest.mark.parametrize("count", [1, 3])
def test_a_cure_is_confirmed_with_what_changed(space, count):
    slow = [
        [*each, settings(loader_workers=0, versions="Python 3.12.1 torch 2.8.0")]
        for each in runs(0, count, extra=added(data=0.1))
    ]
    cured = [
        [*each, settings(loader_workers=4, versions="Python 3.12.1 torch 2.9.0")]
        for each in runs(10, count)
    ]
    result = compare(space, slow, cured, "--strict")
    assert result["verdict"] == "improved"
    assert "; data fell from " in result["message"]
    changed = {each["name"]: (each["base"], each["new"]) for each in result["changed"]}
    changed.pop("the command", None)
    assert changed == {"num_workers": ("0", "4"), "torch": ("2.8.0", "2.9.0")}
    assert "Changed: num_workers, from 0 to 4." in space.run("compare base new").out


@pytest.mark.parametrize(("workers", "verdict"), [(2, "improved"), (0, "undecided")])
def test_the_jobs_own_workers_are_no_busy_host(space, workers, verdict):
    crowded = [
        *from_agent(job(ranks=1), queued=lambda s, r: 0.9),
        settings(loader_workers=workers, threads=1, cores=1),
    ]
    base = [*from_agent(job(added(data=0.15 if workers else 0.1), ranks=1))]
    assert compare(space, [base], [crowded])["verdict"] == verdict
