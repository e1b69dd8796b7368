"""The stack sampler and the readings of memory, on real processes.

How much time a line takes depends on the machine. So each job stays in one line until the test has
seen it there, or spends nearly all of its time in it.
"""

import json
import os
import signal
import time

import pytest

from harness import PYTHON, wait_until

OTHER_PYTHONS = os.environ.get("PROFRUN_TEST_PYTHONS", "").split(":")
SLEEPS = """\
import time, profrun
def dawdle():
    time.sleep(0.05)
for _ in range(20):
    dawdle()
    profrun.step()
"""
# The closing lines name a place from 25 samples on, and a busy machine may afford only 5 a second.
SLEEPS_LONG = SLEEPS.replace("range(20)", "range(120)")


def place_of(place):
    return place["file"], place["line"], place["function"]


def speedscope_functions(job):
    """The innermost function of each sample, by the profile's name."""
    file = json.loads((job.directory / "samples.speedscope.json").read_text())
    frames = file["shared"]["frames"]
    for profile in file["profiles"]:
        assert len(profile["samples"]) == len(profile["weights"])
        assert sum(profile["weights"]) == pytest.approx(profile["endValue"], abs=0.01)
    return {
        profile["name"]: {frames[stack[-1]]["name"] for stack in profile["samples"] if stack}
        for profile in file["profiles"]
    }


@pytest.mark.parametrize("python", [PYTHON, *filter(None, OTHER_PYTHONS)])
def test_the_hottest_line_is_named_live_and_from_the_journal(space, python):
    job = space.run("-o", "run", "--", python, space.script(SLEEPS_LONG))
    live = job.summary
    (spot,) = [each for each in live["hot_spots"] if each["function"] == "dawdle"]
    assert place_of(spot) == ("script.py", 3, "dawdle")
    assert [place_of(each) for each in spot["callers"]] == [("script.py", 5, "<module>")]
    assert "script.py:3" in job.err
    assert "script.py:3" in job.report()
    rebuilt = json.loads(space.run("report run --json").out)
    assert [rebuilt[key] for key in ("hot_spots", "time_s")] == [live["hot_spots"], live["time_s"]]


def test_the_parts_of_the_wall_time_agree_with_the_jobs_own_clock(space):
    code = """
        import time, profrun
        time.sleep(0.5)
        profrun.step()
        began = time.time()
        for _ in range(20): time.sleep(0.05); profrun.step()
        print(began, time.time(), file=open("clock", "w"))
        time.sleep(0.4)
    """
    launched = time.time()
    job = space.run("", code=code)
    exited = time.time()
    began, ended = map(float, (space.path / "clock").read_text().split())
    times = job.summary["time_s"]
    wall = times.pop("wall")
    assert 0.5 + (ended - began) + 0.4 <= wall <= exited - launched
    assert sum(times.values()) == pytest.approx(wall, abs=0.02)
    assert times["steps"] == pytest.approx(ended - began, abs=0.1)
    assert 0.45 <= times["startup"] <= began - launched + 0.1
    assert 0.35 <= times["shutdown"] <= exited - ended + 0.1
    assert "profrun: wall time " in job.err


def test_the_thread_that_steps_is_the_one_that_is_sampled(space):
    code = """
        import threading, time, profrun
        def dawdle(): time.sleep(0.02)
        def train():
            for _ in range(40): dawdle(); profrun.step()
        train()
        for _ in range(2):
            thread = threading.Thread(target=train); thread.start(); thread.join()
    """
    spots = space.run("", code=code).summary["hot_spots"]
    assert place_of(spots[0]) == ("script.py", 3, "dawdle")
    assert not [spot for spot in spots if spot["line"] == 8 and spot["share_percent"] > 5]


def test_a_rate_of_zero_takes_no_sample_and_still_reads_memory(space):
    job = space.run("--sample-rate 0", code="kept = b'x' * 200_000_000\n" + SLEEPS)
    assert job.summary["hot_spots"] == []
    assert not (job.directory / "samples.speedscope.json").exists()
    assert 200e6 < job.rank()["memory"]["peak_rss_bytes"] < 300e6


@pytest.mark.parametrize("rate", ["-1", "0.5", "1001", "fast", "nan"])
def test_a_bad_rate_is_refused(space, rate):
    assert "--sample-rate" in space.run(f"--sample-rate={rate} -- true", status=2).err


def test_threads_and_workers_are_sampled_apart(space):
    code = """
        import os, signal, threading, time, profrun
        def in_worker(): time.sleep(600)
        def in_thread(): time.sleep(600)
        if (worker := os.fork()) == 0: in_worker()
        threading.Thread(target=in_thread, daemon=True).start()
        for _ in range(40):
            time.sleep(0.05)
            profrun.step()
        os.kill(worker, signal.SIGKILL)
    """
    job = space.run("", code=code)
    seen = speedscope_functions(job)
    assert [name for name in seen if "in_worker" in seen[name]] == ["rank 0, workers"]
    assert [name for name in seen if "in_thread" in seen[name]] == ["rank 0, other threads"]
    assert job.rank()["memory"]["workers_peak_bytes"] > 1e6


def test_status_says_where_a_job_is_starting_up(space):
    code = """\
        import os, time
        def read_corpus():
            while not os.path.exists("go"): time.sleep(0.01)
        read_corpus()
    """
    job = space.start("-o run", code=code)
    wait_until((space.path / "run/events").exists)

    def status():
        asked = space.start("ctl status run")
        asked.process.wait()
        return asked.out

    wait_until(lambda: "the program's own set-up, at script.py:3 in read_corpus" in status())
    space.touch("go")
    job.wait()


def test_samples_survive_a_killed_rank(space):
    code = SLEEPS + "import os; os.kill(os.getpid(), 9)\n"
    job = space.run("", code=code, status=128 + signal.SIGKILL)
    assert ("script.py", 3, "dawdle") in map(place_of, job.summary["hot_spots"])


@pytest.mark.skipif("PROFRUN_TEST_PYTHON_3_9" not in os.environ, reason="it is not installed")
def test_a_python_that_cannot_be_read_is_explained(space):
    code = """
        import os, time
        for _ in range(10):
            time.sleep(0.05)
            with open(os.environ["PROFRUN_PIPE"], "w") as pipe: pipe.write('{"event": "step"}\\n')
    """
    job = space.run("--strict", "--", os.environ["PROFRUN_TEST_PYTHON_3_9"], space.script(code))
    assert (job.fit()["steps"], job.summary["hot_spots"]) == (10, [])
    assert any("Python 3.9 is not supported" in each for each in job.summary["warnings"])


def test_a_files_name_stays_text_in_the_page(space):
    job = space.run("--", PYTHON, space.script(SLEEPS, "<img src=x>.py"))
    page = (job.directory / "report.html").read_text()
    assert "&lt;img src=x&gt;.py:3" in page
    assert "<img" not in page


def test_a_place_has_its_text_and_the_function_inside_a_trainer(space):
    (space.path / "site-packages").mkdir()
    space.script(
        SLEEPS_LONG.replace("\nfor _", "\ndef fit(token):\n  for _"), "site-packages/trainer.py"
    )
    job = space.run(
        code="import trainer\ntrainer.fit(token='swordfish-1234')",
        env={"PYTHONPATH": space.path / "site-packages", "HF_TOKEN": "swordfish-1234"},
    )
    top = job.summary["hot_spots"][0]
    assert (top["text"], top["inside"]["function"]) == (
        f"trainer.fit(token='{'*' * 14}')",
        "dawdle",
    )
    assert "script.py:2, inside trainer.py:3 in dawdle" in job.err


def test_a_job_without_steps_ends_with_its_wall_time_and_its_hottest_line(space):
    job = space.run(code="import time\ntime.sleep(2)")
    assert "profrun: wall time " in job.err
    assert "the largest part of the run is at script.py:2 (time.sleep(2)): about " in job.err


def test_the_cell_of_a_real_ipython_is_named(space):
    code = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("import time, torch\\nweight = torch.ones(1, requires_grad=True)", store_history=True)
        shell.run_cell(
            "optimizer = torch.optim.SGD([weight], lr=0.1)\\n"
            "for _ in range(40):\\n"
            "    weight.sum().backward(); optimizer.step()\\n"
            "    time.sleep(0.05)\\n",
            store_history=True,
        )
    """
    job = space.run(code=code, env={"IPYTHONDIR": space.path / "ipython"})
    (spot,) = [each for each in job.summary["hot_spots"] if each.get("text") == "time.sleep(0.05)"]
    assert (spot["cell"], spot["line"]) == (2, 4)
    assert "cell 2:4 (time.sleep(0.05))" in job.report()


def test_pages_that_a_worker_shares_with_its_rank_count_once(space):
    code = """
        import os, time, profrun
        data = bytearray(b"x") * (300 << 20)
        profrun.step()
        if (worker := os.fork()) == 0:
            data[: 50 << 20 : 4096] = bytes(len(range(0, 50 << 20, 4096)))
            time.sleep(2)
            os._exit(0)
        os.waitpid(worker, 0)
        profrun.step()
    """
    memory = space.run(code=code).rank()["memory"]
    assert 50 << 20 <= memory["workers_peak_bytes"] < 100 << 20
