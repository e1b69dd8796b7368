"""A window never kills the job, and owns up to the time that it takes."""

import pytest

from harness import spans, steps_in
from loops import run_loop, worked_steps

pytestmark = pytest.mark.whole_exit

STEPS = """
        import threading
        def steps(numbers):
            for step in numbers: update(torch.ones(2, 4), step)
        def in_thread(numbers):
            thread = threading.Thread(target=steps, args=(numbers,)); thread.start(); thread.join()
"""


@pytest.mark.parametrize(
    ("options", "window", "first_whole"),
    [("--start 5 --end 15", (5, 10), 5), ("--start 10", (10, 20), 11)],
)
def test_a_window_is_kept_when_its_thread_ends(space, options, window, first_whole):
    loop = STEPS + "        for first in (0, 10, 20): in_thread(range(first, first + 10))"
    job, losses = run_loop(space, options, loop)
    assert (len(losses), job.windows()) == (30, [(*window, "torch")])
    assert worked_steps(job.trace()) == list(range(first_whole, window[1]))
    assert ("lacks the start of its first step" in job.err) == (first_whole != window[0])
    assert "the thread that opened it ended" in job.err


def test_a_window_that_ends_on_another_thread_keeps_its_steps_and_frees_the_profiler(space):
    loop = """
        steps(range(6)); in_thread(range(6, 12)); steps(range(12, 14))
        assert not torch.autograd._profiler_enabled()
        with torch.profiler.profile() as theirs: steps([14])
        assert theirs.events()
    """
    job, _ = run_loop(space, "--start 4 --end 8", STEPS + loop)
    assert steps_in(job.trace()) == [4, 5, 6, 7]
    assert "operators are missing: steps ran on another thread" in job.err


def test_a_window_may_be_open_on_a_daemon_thread_at_exit(space):
    loop = """
        done = threading.Event()
        threading.Thread(target=lambda: (steps(range(8)), done.set(), time.sleep(100)), daemon=True).start()
        done.wait()
    """
    assert run_loop(space, "--start 4", STEPS + loop)[0].fit()["steps"] == 8


def test_a_child_forked_in_or_after_a_window_ends_as_it_asks_to(space):
    loop = """
        import atexit, os, signal, sys
        for step in range(8):
            update(torch.ones(2, 4), step)
            if (child := os.fork()) == 0:
                signal.alarm(20); atexit.register(print, "left", step); model(torch.ones(4)); sys.exit(step)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == step
    """
    job, _ = run_loop(space, "--start 3 --end 5 --log-interval 0", loop)
    assert job.out.splitlines() == [f"left {step}" for step in range(8)]
    assert worked_steps(job.trace()) == [3, 4]


@pytest.mark.parametrize("work", ["update(batch, step)", "model(batch)"], ids=["steps", "no steps"])
def test_a_window_that_nobody_closes_is_kept_before_memory_runs_out(space, work):
    loop = f"""
        import resource
        model, batch = nn.Sequential(*[nn.Linear(4, 4) for _ in range(20)]), torch.ones(2, 4)
        for step in range(5): update(batch, step)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 300 * 2**20,) * 2)
        for step in range(100_000):
            {work}
            if not torch.autograd._profiler_enabled(): break
    """
    job, _ = run_loop(space, "--start 2 --log-interval 0", loop)
    [window] = job.rank()["windows"]
    assert (window["partial"], window["start"], bool(window["trace"])) == (True, 2, True)
    assert "would not run the job out of memory" in job.err
    assert "aten::addmm" in job.report()


def test_a_host_window_closes_before_it_has_to_drop_ranges(space):
    code = """
        import profrun
        for _ in range(120):
            for _ in range(10_000):
                with profrun.range("x"): pass
            profrun.step()
    """
    job = space.run("--start 0 --no-gzip --log-interval 0", code=code)
    [window] = job.rank()["windows"]
    assert (window["partial"], window["dropped_records"], job.fit()["steps"]) == (True, 0, 120)


SLOW_EDGE = """
    import datetime, time, torch, torch.distributed as dist, gates, profrun
    dist.init_process_group("gloo")
    group = dist.new_group(timeout=datetime.timedelta(seconds={timeout}))
    export = torch.profiler.profile.export_chrome_trace
    torch.profiler.profile.export_chrome_trace = lambda *args: (time.sleep({stall}), export(*args))
    for step in range(8):
        dist.all_reduce(torch.ones(1), group=group if step > 3 else None)
        if step == {sleeps_at} and gates.RANK == 1: time.sleep(6)
        profrun.step()
"""


@pytest.mark.parametrize(("stall", "sleeps_at", "is_ours"), [(6, None, True), (0.5, 6, False)])
def test_a_timeout_is_said_to_be_ours_only_if_it_was(space, stall, sleeps_at, is_ours):
    code = SLOW_EDGE.format(timeout=3, stall=stall, sleeps_at=sleeps_at)
    job = space.run("-n 2 --start 2 --end 5 --ranks 1", code=code, status=1)
    message = job.summary["failure"]["message"]
    assert ("Timed out" if is_ours else "timed out because rank 1 did not come") in message
    assert ("profrun itself caused this: it held rank 1 up" in message) == is_ours
    space.run("report")
    assert job.summary["failure"]["message"] == message


def test_our_own_stall_is_no_hang(space):
    code = SLOW_EDGE.format(timeout=100, stall=6, sleeps_at=None)
    assert space.run("-n 2 --start 2 --end 5 --hang-timeout 3", code=code).fit(1)["steps"] == 8


def test_a_scope_may_begin_under_one_profiler_and_end_under_another(space):
    code = """
        import profrun, torch
        from torch.profiler import profile, record_function
        def steps():
            for _ in range(2): torch.ones(8).sum(); profrun.step()
        def ours(): profrun.start_profile(); return profrun.stop_profile
        def theirs(): running = profile(); running.start(); return running.stop
        steps()
        for first, second in ((ours, ours), (ours, theirs), (theirs, ours)):
            stop = first()
            with record_function("epoch"):
                steps(); stop(); steps(); stop = second()
            steps(); stop()
    """
    # A write to the first profiler's freed memory then faults at once.
    job = space.run("", code=code, env={"MALLOC_MMAP_THRESHOLD_": 4096})
    assert [backend for *_, backend in job.windows()] == ["torch"] * 4
    assert [each["name"] for each in spans(job.trace())].count("epoch") == 1
