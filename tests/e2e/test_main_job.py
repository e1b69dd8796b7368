"""profrun --start 10 --end 20 --ranks 0,1 -- python train.py"""

import json
import re
from statistics import fmean

import pytest

from harness import BUILD, PYTHON, ROOT, SHARED, TORCHRUN, needs_shared, spans, steps_in

pytestmark = pytest.mark.whole_exit

WINDOW = ["--start", "10", "--end", "20", "--ranks", "0,1"]
EXAMPLE = ROOT / "share/profrun/examples/train.py"


def assert_captured(job):
    for rank in (0, 1):
        assert job.fit(rank)["steps"] == 30
        assert job.windows(rank) == [(10, 20, "torch")]
        trace = job.trace(rank)
        assert steps_in(trace) == list(range(10, 20))
        assert sum(e["name"].startswith("Optimizer.step#") for e in spans(trace)) == 10
        assert sum(e["name"] == "DistributedDataParallel.forward" for e in spans(trace)) == 10
    assert len(list((job.directory / "traces").iterdir())) == 2


@needs_shared
@pytest.mark.parametrize("launch", [[], ["-n", "2"]])
def test_an_unmodified_script_is_measured_and_unharmed(space, launch):
    script = SHARED / "workloads/ddp_spawn.py"
    space.plain(PYTHON, script, env={"TRUTH_DIR": "plain"})
    job = space.run(*WINDOW, *launch, "--", PYTHON, script, env={"TRUTH_DIR": "ours"})

    def losses(folder):
        files = (space.path / folder / f"rank{rank}.json" for rank in (0, 1))
        return [json.loads(file.read_text())["losses"] for file in files]

    assert_captured(job)
    first, second = losses("plain")
    assert losses("ours") == [first, second]
    means = [format(fmean(first[at : at + 10] + second[at : at + 10]), ".4") for at in (0, 10, 20)]
    assert [re.search(r"\| loss: (\S+)", line)[1] for line in job.lines] == means


def test_the_example_gets_lines_a_summary_and_readable_reports(space):
    job = space.run(*WINDOW, "--", PYTHON, EXAMPLE)
    assert_captured(job)
    pattern = r"Training epoch 0, iteration (\d+) \| lr: 0.003 \| loss: \S+ \| train_step_timing in s: \S+"
    assert [re.fullmatch(pattern, line)[1] for line in job.out.splitlines()] == ["9", "19", "29"]
    assert "captured steps 10-19 on ranks 0,1" in job.err
    assert all(line.startswith("profrun: ") for line in job.err.splitlines())

    text = (job.directory / "fit-profile-1.txt").read_text()
    assert text.startswith("FIT Profiler Report\n")
    sections = re.findall(r"^Profile stats for: (.*) rank: 1$", text, re.MULTILINE)
    assert sections == [
        "steps",
        "metrics",
        "ranges",
        "slowest steps",
        "hot spots",
        "memory",
        "window",
        "operators by self CPU time",
    ]
    assert max(len(line) for line in text.splitlines() if str(ROOT) not in line) <= 100
    assert job.fit(1)["steady_state"]["steps"] == 18
    assert job.fit(1)["consumed_samples"] == 30 * 16 * 2

    # Each operator of the optimizer lies inside a step, on one clock.
    events = spans(job.trace())
    steps = [e for e in events if e["name"].startswith("ProfilerStep#")]
    for update in (e for e in events if e["name"].startswith("Optimizer.step#")):
        assert sum(s["ts"] < update["ts"] < s["ts"] + s["dur"] - update["dur"] for s in steps) == 1

    files = {path: path.read_bytes() for path in job.directory.glob("*.*")}
    for path in files:
        path.unlink()
    assert space.run("report", "--json").out.encode() == files[job.directory / "summary.json"]
    assert {path: path.read_bytes() for path in files} == files
    assert not list((space.path / "tmp").glob("profrun-*"))


def test_ranks_under_torchrun_are_found_and_only_the_selected_one_is_captured(space):
    job = space.run("--start", "3", "--end", "3", "--ranks", "1", "--", *TORCHRUN, EXAMPLE)
    assert (job.windows(0), job.windows(1)) == ([], [(3, 4, "torch")])
    assert "this rank is not selected (--ranks 1)" in job.report(0)
    assert job.fit(0)["capturing_steps"]["steps"] == 2


def test_torchs_options_show_in_the_trace_and_the_tables(space):
    options = (
        "--end 2 --record-shapes --with-stack --with-flops --profile-memory --no-gzip --nvtx-ranges"
    )
    job = space.run(options, code="import toy; toy.train(4)")
    assert job.rank()["windows"][0]["trace"] == "traces/rank-0.steps-0-1.json"
    trace = job.trace()
    assert trace["with_flops"] == 1
    assert spans(trace, "python_function")
    assert any(event["name"] == "[memory]" for event in trace["traceEvents"])
    report = job.report()
    assert "aten::addmm [[1], [2, 4], [4, 1], [], []] 2" in report
    assert re.search(r"aten::addmm toy.py\(\d+\): loss_of 2", report)
    assert re.search(r"operators by FLOPs .* aten::addmm 2 32\b", report)
    assert re.search(r"operators by memory .* aten::addmm 2 16 B", report)
    assert "--nvtx-ranges has no effect with the torch backend" in job.err


def test_an_operator_has_its_own_line_or_none(space):
    code = """\
        import torch, toy
        model, optimizer = toy.model_and_optimizer()
        for step in range(4):
            noise = torch.sort(torch.rand(10)).values
            loss = model(torch.ones(2, 4)).sum() - noise[0]
            loss.backward()
            optimizer.step()
    """
    report = space.run("--start 1 --end 3 --with-stack", code=code).report()
    rows = dict(re.findall(r"aten::(\w+) script.py(\S*): <module>", report))
    assert (rows["sort"], rows["addmm"], rows["mm"]) == ("(4)", "(5)", "(6)")
    # torch records no call for an operator that is written as a sign.
    assert "sub" not in rows or rows["sub"] == ""


def test_operator_times_agree_with_torchs_own_table(space):
    code = """
        import toy, profrun._core.profiler_thread as ours
        kept = []
        toy.train(6, lambda step: kept.append(ours.profiler))
        rows = {row.key: (row.count, row.self_cpu_time_total) for row in kept[2].key_averages()}
        toy.save_truth(**rows)
    """
    job = space.run("--start 1 --end 5", code=code)
    truth = json.loads((space.path / "truth-0.json").read_text())
    rows = re.findall(r"(aten::\w+) (\d+) (\d+\.\d+) \S+%", job.report())
    assert len(rows) > 5
    for name, calls, self_ms in rows:
        assert (int(calls), float(self_ms)) == pytest.approx(
            (truth[name][0], truth[name][1] / 1000), abs=0.002
        )


@pytest.mark.parametrize(
    ("method", "backend"), [("prepare_trace", "host"), ("stop_trace", "torch")]
)
def test_a_profiler_that_fails_does_not_stop_training(space, method, backend):
    code = f"""
        import torch, toy
        original = torch.profiler.profile.{method}
        def broken(self):
            if "{method}" == "stop_trace": original(self)
            raise RuntimeError("out of order")
        torch.profiler.profile.{method} = broken
        toy.train(6)
    """
    job = space.run("--start 2 --end 4", code=code)
    assert (job.fit()["steps"], job.windows()) == (6, [(2, 4, backend)])
    assert "RuntimeError: out of order" in job.report()
    assert "out of order" in job.err


def test_an_installation_can_be_moved(space):
    space.plain("cmake", "--install", BUILD, "--prefix", "first")
    (space.path / "first").rename(space.path / "second place")
    code = "import profrun; profrun.step(); print(profrun.__file__)"
    done = space.plain("second place/bin/profrun", "--", PYTHON, "-c", code)
    assert "second place/lib/profrun/python" in done.stdout
    assert "1 rank, 1 step" in done.stderr
    for name in (
        "include/profrun.h",
        "share/man/man7/profrun-protocol.7",
        "share/profrun/examples/train.py",
    ):
        assert (space.path / "second place" / name).is_file()
