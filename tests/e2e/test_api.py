"""The Python and C APIs, and the bootstrap."""

import json
import re

import pytest

from harness import BUILD, PROGRAMS, PYTHON, ROOT, spans, steps_in

CLIENT = BUILD / "tests/c_client"
RACING_CLIENT = ROOT / "build-tsan/tests/racing_client"
LOOP = """
    import asyncio, profrun, time

    @profrun.range("decorated")
    def work(n):
        "Its own words."
        return n + 1

    @profrun.range("awaited")
    async def nap():
        await asyncio.sleep(0.002)

    for step in range(6):
        with profrun.range("outer"), profrun.range("outer"):
            assert work(step) == step + 1 and work.__doc__ == "Its own words."
        asyncio.run(nap())
        try:
            with profrun.range("raises"):
                raise KeyError
        except KeyError:
            pass
        profrun.log(tokens=100, phase="warm-up", nothing=None)
        profrun.step(loss=step)
    profrun.start_profile()
    profrun.stop_profile()
"""


def test_python_steps_ranges_and_metrics_reach_the_report(space):
    job = space.run("--start 2 --end 4", code=LOOP)
    fit = job.fit()
    calls = {name: each["calls"] for name, each in fit["ranges"].items()}
    assert calls == {"decorated": 6, "outer": 12, "awaited": 6, "raises": 6}
    assert fit["ranges"]["awaited"]["total_ms"] >= 12
    assert job.lines[0].startswith(
        "Training epoch 0, iteration 5 | tokens: 100 | phase: warm-up | loss: 2.5 |"
    )
    assert job.windows() == [(2, 4, "host"), (6, 6, "host")]
    assert steps_in(job.trace()) == [2, 3]
    assert sum(event["name"] == "outer" for event in spans(job.trace())) == 4


def test_outside_profrun_the_apis_do_nothing(space):
    done = space.plain(PYTHON, space.script(LOOP), env={"PYTHONPATH": ROOT / "lib/python"})
    assert done.stdout + done.stderr + space.plain(CLIENT, "9").stderr == ""
    assert {path.name for path in space.path.iterdir()} == {"script.py", "tmp"}


def test_the_c_api_works_from_several_threads(space):
    job = space.run("--", CLIENT, "9")
    fit = job.fit()
    assert (fit["steps"], fit["metrics"]["loss"]["mean"]) == (9, 4)
    calls = {name: each["calls"] for name, each in fit["ranges"].items()}
    assert calls == {"load": 400, "outer": 9, 'inner "\ufffd"': 9}
    assert job.windows() == [(3, 5, "host")]
    assert steps_in(job.trace()) == [3, 4]


def test_the_agent_exports_only_its_functions_and_needs_only_libc(space):
    library = BUILD / "lib/libprofrun.so"
    exported = space.plain(
        "nm", "-D", "--defined-only", "--format=just-symbols", library
    ).stdout.split()
    assert "profrun_step" in exported
    assert {name for name in exported if not name.startswith("profrun_")} <= {
        "InitializeInjectionNvtx2"
    }
    needed = re.findall(r"NEEDED.*\[(\w+)", space.plain("readelf", "-d", library).stdout)
    assert set(needed) <= {"libc", "libm", "ld", "libdl", "libpthread"}


def test_values_that_are_no_numbers_get_one_warning_each(space):
    code = """
        import numpy, profrun, torch
        for _ in range(3):
            profrun.step(a=numpy.float32(1.5), b=torch.tensor([2], requires_grad=False), c=[1], d=torch.ones(2))
    """
    job = space.run("", code=code)
    assert {name: each["last"] for name, each in job.fit()["metrics"].items()} == {"a": 1.5, "b": 2}
    assert job.err.count("is left out") == 2


def test_thousands_of_values_in_one_step_all_arrive(space):
    code = "import profrun; profrun.step(**{f'metric_{n}': n for n in range(3000)})"
    assert len(space.run("", code=code).fit()["metrics"]) == 3000


def test_a_fork_of_a_rank_is_inert_but_a_fork_of_a_launcher_is_a_rank(space):
    code = """
        import multiprocessing, os, profrun
        def rank(number):
            os.environ["RANK"] = str(number)
            profrun.step()
            if (child := os.fork()) == 0:
                profrun.step()
                raise SystemExit
            os.waitpid(child, 0)
            profrun.step()
        profrun.log(parent=1)
        ranks = [multiprocessing.get_context("fork").Process(target=rank, args=(n,)) for n in (0, 1)]
        [each.start() for each in ranks], [each.join() for each in ranks]
    """
    job = space.run("--start 1 --ranks all", code=code)
    assert [job.fit(rank)["steps"] for rank in (0, 1)] == [2, 2]
    assert [steps_in(job.trace(rank)) for rank in (0, 1)] == [[1], [1]]


def test_a_window_without_a_step_captures_the_work_inside_it(space):
    code = """
        import profrun, torch
        torch.ones(1).cos()
        profrun.start_profile(); torch.ones(1).sin(); profrun.stop_profile()
        torch.ones(1).tan()
    """
    job = space.run("", code=code)
    names = {event["name"] for event in spans(job.trace())}
    assert names & {"aten::cos", "aten::sin", "aten::tan"} == {"aten::sin"}


def test_an_inference_loop_gets_windows_with_a_delay_and_a_maximum(space):
    code = """
        import profrun, toy, torch
        model = torch.nn.Linear(4, 1)
        with torch.no_grad():
            for step, (batch,) in enumerate(toy.loader(20)):
                if step in (2, 3, 10):
                    profrun.start_profile()
                toy.loss_of(model, batch, step)
                profrun.step()
    """
    job = space.run("--delay-iterations 2 --max-iterations 3", code=code)
    assert job.windows() == [(4, 7, "torch"), (12, 15, "torch")]
    assert sorted(e["name"] for e in spans(job.trace()) if "work" in e["name"]) == [
        "work 4",
        "work 5",
        "work 6",
    ]
    assert job.err.count("start_profile() was ignored") == 1
    assert "evaluation_ms" not in job.fit()


def test_the_users_sitecustomize_still_runs(space):
    space.script("import builtins; builtins.greeting = 'hello'", "sitecustomize.py")
    code = "import sitecustomize, profrun; print(greeting, sitecustomize.__file__); profrun.step()"
    job = space.run("", code=code, env={"PYTHONPATH": f"{space.path}:{PROGRAMS}"})
    assert job.out.startswith(f"hello {space.path}/sitecustomize.py")


def test_a_process_that_never_trains_imports_nothing_more(space):
    code = "import sys; print(sorted(set(sys.modules) - {'sitecustomize'}))"
    assert space.run("--", PYTHON, "-c", code).out == space.plain(PYTHON, "-c", code).stdout


@pytest.mark.parametrize("pipe", ["missing", "script.py"])
def test_a_pipe_that_is_gone_does_no_harm(space, pipe):
    code = "import profrun; profrun.step(); profrun.step()"
    env = {"PYTHONPATH": BUILD / "lib/profrun/python", "PROFRUN_PIPE": pipe}
    assert (
        space.plain(PYTHON, space.script(code), env=env).stderr.count("cannot reach the launcher")
        == 1
    )
    assert (space.path / "script.py").read_text() == code


@pytest.mark.skipif(not RACING_CLIENT.exists(), reason="there is no build with ThreadSanitizer")
def test_the_agent_is_clean_under_thread_sanitizer(space):
    # The sanitizer cannot lay out its memory under all kernels' address randomization.
    job = space.run("--", "setarch", "-R", RACING_CLIENT)
    assert "ThreadSanitizer" not in job.err
    assert (job.fit()["steps"], job.fit()["ranges"]["work"]["calls"]) == (2000, 2000)


def test_slices_nest_on_every_row_as_perfetto_needs(space):
    code = """
        import profrun, toy
        model, optimizer = toy.model_and_optimizer()
        for (batch,) in toy.loader(6):
            with profrun.range("ends after its step"):
                toy.loss_of(model, batch).backward(); optimizer.step(); profrun.step()
    """
    trace = space.run("--start 1 --end 4", code=code).trace()
    names = {e["args"]["name"] for e in trace["traceEvents"] if e["name"] == "thread_name"}
    assert {"steps", "phases"} <= names
    rows = {}
    for event in sorted(spans(trace), key=lambda e: (e["ts"], -e["dur"])):
        ends = rows.setdefault((event["pid"], event["tid"]), [])
        # A double holds these microseconds to about a nanosecond.
        ends[:] = [end for end in ends if end > event["ts"] + 0.005]
        assert all(event["ts"] + event["dur"] <= end + 0.005 for end in ends), event
        ends.append(event["ts"] + event["dur"])


def test_a_program_that_a_rank_runs_or_forks_adds_no_steps_and_no_warning(space):
    code = """
        import os, profrun, subprocess, sys
        profrun.step()
        subprocess.run([sys.executable, "-c", "import profrun; profrun.step(x=1)"], check=True)
        os.fork() or os._exit(0)
    """
    job = space.run("", code=code)
    assert (job.fit()["steps"], job.fit()["metrics"], "Warning" in job.err) == (1, {}, False)


def test_values_that_no_step_can_carry_are_not_lost_in_silence(space):
    assert (
        "never called profrun.step()" in space.run("", code="import profrun; profrun.log(x=1)").err
    )


def test_ranges_agree_with_the_systems_clock_under_many_names_and_threads(space):
    code = """
        import json, threading, time, profrun
        def work():
            for name in range(600):
                with profrun.range(str(name)): pass
        bounds = [0, 0]
        for _ in range(20):
            threads = [threading.Thread(target=work) for _ in range(3)]
            for each in threads: each.start()
            outer = time.perf_counter()
            with profrun.range("nap"):
                inner = time.perf_counter()
                time.sleep(0.005)
                bounds[0] += time.perf_counter() - inner
            bounds[1] += time.perf_counter() - outer
            profrun.step()
            for each in threads: each.join()
        print(json.dumps(bounds))
    """
    job = space.run("--log-interval 0", code=code)
    ranges = job.fit()["ranges"]
    inner, outer = json.loads(job.out)
    assert inner * 0.999 <= ranges.pop("nap")["total_ms"] / 1000 <= outer * 1.001
    assert {name: each["calls"] for name, each in ranges.items()} == {
        str(n): 60 for n in range(600)
    }


def test_a_program_that_closes_all_descriptors_keeps_its_files_and_its_steps(space):
    code = """
        import os, profrun, time
        for _ in range(5): time.sleep(0.003); profrun.step()
        os.closerange(3, 1024)
        files = [os.open("mine", os.O_RDWR | os.O_CREAT) for _ in range(50)]
        for _ in range(5): time.sleep(0.003); profrun.step()
        assert all(os.fstat(file).st_size == 0 for file in files)
    """
    assert space.run("", code=code).fit()["steps"] == 10


def test_a_rank_that_execs_carries_on_without_a_warning(space):
    code = """
        import os, profrun, sys
        profrun.step()
        if not sys.argv[1:]: os.execv(sys.executable, [sys.executable, __file__, "again"])
    """
    job = space.run("", code=code)
    assert (job.fit()["steps"], "cannot" in job.err) == (2, False)
