"""Windows on demand, from outside the job."""

import re

import pytest

from harness import PYTHON, spans, steps_in, wait_until

DDP = """
    import os, time, torch, toy
    torch.distributed.init_process_group("gloo")
    model, optimizer = toy.model_and_optimizer()
    model = torch.nn.parallel.DistributedDataParallel(model)
    for step in range(100_000):
        toy.loss_of(model, torch.randn(2, 4), step).backward()
        done = torch.tensor(float(os.path.exists("done")))
        torch.distributed.all_reduce(done)
        optimizer.step()
        if done: break
        time.sleep(0.005)
"""
API = """
    import os, profrun, time
    while not os.path.exists("done"): time.sleep(0.005); profrun.step()
"""
PIPE = """
    import os, time
    with open(os.environ["PROFRUN_PIPE"], "w", buffering=1) as pipe:
        while not os.path.exists("done"):
            time.sleep(0.005); print('{"event":"step","total":1000000}', file=pipe)
"""


def window_counts(job):
    if not (job.directory / "summary.json").exists():
        return []
    return [len(rank["windows"]) for rank in job.summary["ranks"]]


@pytest.mark.parametrize("code", [DDP, PIPE], ids=["torch", "pipe"])
def test_three_starts_give_three_windows_of_the_same_two_steps(space, code):
    job = space.start("-n 2 --ranks 0,1", code=code)
    wait_until(lambda: job.lines)
    promised = []
    for count in (1, 2, 3):
        reply = space.run("ctl start --max-iterations 2").out
        first, last = map(
            int, re.fullmatch(r"capturing steps (\d+)-(\d+) on ranks 0,1\n", reply).groups()
        )
        promised.append([first, last])
        wait_until(lambda count=count: window_counts(job) == [count, count])
        assert f"Captured steps {first}-{last}" in job.report(1)
    assert not job.summary["complete"]
    space.touch("done")
    job.wait()
    for rank in (0, 1):
        assert [steps_in(job.trace(rank, index)) for index in range(3)] == promised
    assert all(last == first + 1 for first, last in promised)
    if code == DDP:
        work = {e["name"] for e in spans(job.trace(1, 2)) if e["name"].startswith("work")}
        assert work == {f"work {step}" for step in promised[2]}


@pytest.mark.parametrize("code", [API, PIPE], ids=["agent", "pipe"])
def test_stop_closes_cancels_or_is_ignored(space, code):
    job = space.start("-n 2 -o out", code=code)
    wait_until(lambda: job.lines)

    def ctl(words):
        return space.run(f"ctl {words} out").out

    assert "ignored" in ctl("stop")
    assert "until stopped on rank 0" in ctl("start --delay-iterations 900000")
    assert "pending: from step 9" in ctl("status")
    assert "ignored" in ctl("start")
    assert "cancelled" in ctl("stop")

    first = int(re.search(r"from step (\d+)", ctl("start --ranks 1"))[1])
    wait_until(lambda: "capturing since" in ctl("status"))
    assert "ignored" in ctl("start --ranks 1")
    end = int(re.search(r"before step (\d+)", ctl("stop"))[1])
    again = int(re.search(r"step (\d+)", ctl("start --ranks 1 --max_iterations 1"))[1])
    wait_until(lambda: window_counts(job) == [0, 2])
    assert (" left" in ctl("status")) == (code == PIPE)
    space.touch("done")
    assert job.wait().windows(1) == [(first, end, "host"), (again, again + 1, "host")]


def test_a_profile_event_reaches_the_agent(space):
    code = """
        import os, profrun, time
        profrun.step()
        with open(os.environ["PROFRUN_PIPE"], "w") as pipe: print('{"event":"profile","action":"start"}', file=pipe)
        while not os.path.exists("profrun-out/latest/summary.json"): time.sleep(0.005); profrun.step()
    """
    [(start, end, _)] = space.run("--max-iterations 3", code=code).windows()
    assert end == start + 3


@pytest.mark.parametrize("action", ["start", "stop", "status"])
def test_without_a_running_job_ctl_says_so(space, action):
    assert "no running job" in space.run("ctl", action, status=2).err
    space.run("-- true")
    assert "no running job" in space.run("ctl", action, status=2).err


def test_a_start_before_a_resumed_jobs_first_step_is_not_lost(space):
    code = """
        import gates, os, profrun, time
        gates.announce("ready"); gates.wait_for("go")
        profrun._native.driver.begin_fit(50)
        while not os.path.exists("done"): time.sleep(0.005); profrun.step()
    """
    job = space.start("", code=code)
    space.wait_for("ready")
    assert space.run("ctl start --max-iterations 2").out == "capturing steps 0-1 on rank 0\n"
    space.touch("go")
    wait_until(lambda: window_counts(job) == [1])
    space.touch("done")
    ((start, end, _),) = job.wait().windows()
    assert f"resumed beyond the pending window; capturing steps {start}-{end - 1}" in job.err
    assert (start > 50, end - start) == (True, 2)


# Each word of the command line is a lap, FIRST:END. A lap waits for a file before it begins and
# in or after each step that $PAUSES lists, so every order meets the ranks at a known step.
LAPS = """
    import gates, os, profrun, sys
    from profrun._native import driver
    def pause(name):
        if name in os.environ["PAUSES"].split():
            gates.announce(f"at-{name}-{gates.RANK}"); gates.wait_for(f"past-{name}-{gates.RANK}")
    for lap in sys.argv[1:]:
        pause(lap)
        first, end = map(int, lap.split(":"))
        driver.begin_fit(first)
        for step in range(first, end):
            driver.begin_step(-1, -1); pause(f"{lap}@{step}"); driver.end_step()
            pause(f"{lap}@{step}-ended")
"""


class Laps:
    def __init__(self, space, options, commands, pauses):
        self.space = space
        line = "; ".join(f"{PYTHON} {space.script(LAPS)} {laps}" for laps in commands)
        self.job = space.start(*options.split(), "--", "sh", "-c", line, env={"PAUSES": pauses})

    def reach(self, pause, rank=0):
        self.space.wait_for(f"at-{pause}-{rank}")

    def leave(self, pause, rank=0):
        self.space.touch(f"past-{pause}-{rank}")

    def start(self, more=""):
        return self.space.run(f"ctl start --max-iterations 2 {more}").out

    def captured(self, rank=0):
        return [(start, end) for start, end, _ in self.job.wait().windows(rank)]


GOING_BACK = pytest.mark.parametrize(
    "commands", [["0:90", "20:99"], ["0:90 20:99"]], ids=["attempts", "laps"]
)


@GOING_BACK
def test_after_going_back_a_start_opens_at_the_next_step(space, commands):
    laps = Laps(space, "", commands, "0:90@50 20:99@25")
    laps.reach("0:90@50")
    assert laps.start() == "capturing steps 51-52 on rank 0\n"
    laps.leave("0:90@50")
    laps.reach("20:99@25")
    assert "pending" not in space.run("ctl status").out
    assert laps.start() == "capturing steps 26-27 on rank 0\n"
    laps.leave("20:99@25")
    assert laps.captured() == [(51, 53), (26, 28)]


@GOING_BACK
def test_a_start_between_two_fits_opens_early_in_the_second(space, commands):
    laps = Laps(space, "", commands, "20:99 20:99@20-ended")
    laps.reach("20:99")
    assert laps.start().startswith("capturing steps")
    assert "pending" in space.run("ctl status").out
    laps.leave("20:99")
    laps.reach("20:99@20-ended")
    wait_until(lambda: "; capturing steps" in laps.job.err)
    laps.leave("20:99@20-ended")
    assert laps.captured() == [(21, 23)]
    assert "; capturing steps 21-22" in laps.job.err


def test_a_pending_window_outlives_the_process_that_saw_its_order(space):
    laps = Laps(space, "", ["0:50", "50:99"], "0:50@40")
    laps.reach("0:50@40")
    assert laps.start("--delay-iterations 20") == "capturing steps 60-61 on rank 0\n"
    laps.leave("0:50@40")
    assert laps.captured() == [(60, 62)]


@GOING_BACK
def test_a_rank_that_goes_back_late_does_not_hide_how_far_its_peer_is(space, commands):
    pauses = "0:90@89 20:99@20 20:99@40"
    laps = Laps(space, "-n 2 --ranks 0,1", commands, pauses)
    laps.reach("0:90@89", rank=1)
    for pause in pauses.split()[:2]:
        laps.leave(pause, rank=0)
    laps.reach("20:99@40", rank=0)
    laps.leave("0:90@89", rank=1)
    laps.reach("20:99@20", rank=1)
    assert laps.start() == "capturing steps 41-42 on ranks 0,1\n"
    for rank in (0, 1):
        for pause in pauses.split():
            laps.leave(pause, rank)
    assert [laps.captured(rank) for rank in (0, 1)] == [[(41, 43)]] * 2
