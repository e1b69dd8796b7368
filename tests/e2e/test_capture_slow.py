import pytest

from events import durations
from harness import steps_in

FAST, SLOW = [0.01], [0.03]


def test_steps_that_stay_slow_open_one_short_window(space):
    job = space.send("--capture-slow 2", durations(FAST * 30 + SLOW * 200))
    assert job.windows() == [(33, 38, "host")]
    assert "steps 30-32 of rank 0 took 30.0 ms or more, against a median of 10.0 ms" in job.err
    assert [cause for cause, _ in job.findings] == ["slowdown"]


@pytest.mark.parametrize(
    "seconds", [(FAST * 20 + SLOW * 2) * 5, FAST * 30 + [0.019] * 30, SLOW * 3 + FAST * 30]
)
def test_spikes_and_steps_below_the_factor_open_none(space, seconds):
    assert space.send("--capture-slow 2", durations(seconds)).windows() == []


def test_there_is_a_cool_down_and_a_cap(space):
    job = space.send("--capture-slow 2 --max-iterations 2", durations((FAST * 25 + SLOW * 5) * 20))
    assert job.windows() == [(28, 30, "host"), (88, 90, "host"), (148, 150, "host")]


@pytest.mark.parametrize(
    "ranks", ["0", ",".join(map(str, range(0, 2048, 8)))], ids=["one rank", "a long list of ranks"]
)
def test_an_agent_captures_the_slow_steps(space, ranks):
    code = """
        import pathlib, statistics, time, profrun
        fast = []
        for _ in range(20):
            began = time.perf_counter(); profrun.step(); fast.append(time.perf_counter() - began)
        while not list(pathlib.Path("profrun-out/latest").glob("traces/*.gz")):
            time.sleep(max(0.05, 3000 * statistics.median(fast)))
            profrun.step()
    """
    job = space.run(f"--ranks {ranks} --capture-slow 1000 --log-interval 0", code=code)
    start, end, _ = job.windows()[0]
    assert start >= 23
    assert steps_in(job.trace()) == list(range(start, end)) == list(range(start, start + 5))


@pytest.mark.parametrize("factor", ["1", "0.5", "fast", "nan"])
def test_a_factor_that_means_nothing_is_refused(space, factor):
    assert (
        f"--capture-slow {factor}: " in space.run(f"--capture-slow {factor} -- true", status=2).err
    )


def test_the_cool_down_passes_where_steps_count_within_each_epoch(space):
    seconds = (FAST * 20 + SLOW * 5 + FAST * 135) * 3
    events = [{**e, "epoch": at // 40, "step": at % 40} for at, e in enumerate(durations(seconds))]
    assert len(space.send("--capture-slow 2", events).windows()) == 3
