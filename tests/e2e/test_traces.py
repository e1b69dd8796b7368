"""profrun report TRACE..."""

import gzip
import importlib.util
import json
import os

import pytest

from harness import SHARED, needs_shared, needs_sim, read_until, strict_json

REAL = sorted((SHARED / "traces").glob("*.json.gz"))


def oracle(path):
    spec = importlib.util.spec_from_file_location("oracle", SHARED / "traces/oracle.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    events = module.load(path)
    return events, json.loads(json.dumps(module.summarize(events), default=float))


def as_oracle(gpu, expected):
    return {**{key: gpu[key] for key in expected}, "kernels": gpu["kernels"][:5]}


def trace_of(rank, microseconds):
    kernel = {"ph": "X", "cat": "kernel", "name": "gemm", "ts": 1, "dur": microseconds}
    return json.dumps({"traceEvents": [kernel], "distributedInfo": {"rank": rank}}).encode()


@needs_shared
@pytest.mark.parametrize("path", REAL, ids=lambda path: path.name)
def test_totals_are_the_oracles_to_the_nanosecond(space, path):
    events, expected = oracle(path)
    [trace] = strict_json(space.run("report", path, "--json").out)["traces"]
    text = space.run("report", path).out
    assert max(len(line) for line in text.splitlines() if str(path) not in line) <= 100
    if events:
        assert as_oracle(trace["gpu"], expected) == expected
    else:
        assert trace["gpu"] is None
        assert "has no GPU work" in text


@needs_shared
@needs_sim
@pytest.mark.parametrize(
    "path", [each for each in REAL if "cpu" not in each.name], ids=lambda path: path.name
)
def test_real_kernels_replayed_through_the_agent_give_the_same_totals(space, path):
    events, expected = oracle(path)
    work = [
        (not each.is_kernel, each.name, int(each.start * 1000), int(each.end * 1000))
        for each in events
    ]
    (space.path / "work").write_text(json.dumps(work))
    code = """
        import gpu, json, profrun
        gpu.create_context(0)
        profrun.start_profile()
        for event in json.load(open("work")): gpu.replay(*event)
        profrun.stop_profile()
    """
    job = space.run("--backend cupti", code=code)
    assert as_oracle(job.rank()["windows"][0]["gpu"], expected) == expected


def test_a_folder_gets_a_table_across_ranks_and_bad_files_are_named(space):
    folder = space.path / "all"
    (folder / "node").mkdir(parents=True)
    (folder / "a.json").write_bytes(b"\xef\xbb\xbf" + trace_of(10, 3000))
    (folder / "node/b.json.gz").write_bytes(gzip.compress(trace_of(2, 1000)))
    (folder / "rank_7.json").write_text('{"traceEvents": []}')
    (folder / "cut.json.gz").write_bytes(gzip.compress(trace_of(3, 1), 0)[:50])
    (folder / "config.json").write_text('{"lr": 1}')
    (folder / "notes.txt").write_text("not looked at")
    job = space.run("report all", status=2)
    assert job.err.splitlines() == [
        "profrun: all/config.json: it is JSON, but not a trace: it has no traceEvents (at byte 9)",
        "profrun: all/cut.json.gz: the file is truncated (at byte 35)",
    ]
    assert "2 1.000 1.000 0.000 1.000 0.000 0.000 7 no GPU work 10 3.000" in " ".join(
        job.out.split()
    )
    result = strict_json(space.run("report --json all missing", status=2).out)
    assert ([each["rank"] for each in result["traces"]], len(result["errors"])) == ([2, 7, 10], 3)


def test_a_terminal_gets_a_progress_bar_that_is_then_cleared(space):
    (space.path / "t.json").write_bytes(trace_of(0, 1))
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        space.run("report t.json", stderr=stderr, env={"TERM": "xterm", "NO_COLOR": None})
        text = read_until(shown.fileno(), b"100%\r\x1b[K")
    assert b"reading trace 1 of 1 [#########################] 100%" in text
    assert space.run("report t.json").err == ""
