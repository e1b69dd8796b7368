"""profrun compare on traces."""

import json

import pytest

from harness import strict_json


def write_trace(path, steps=6, gemm=8000, load=1000, reduce=1000, marks_steps=True):
    events, now = [], 0

    def add(category, name, length, **args):
        events.append(
            {
                "ph": "X",
                "cat": category,
                "name": name,
                "ts": now,
                "dur": length,
                "tid": 1,
                "args": args,
            }
        )

    for step in range(steps):
        if marks_steps:
            add("user_annotation", f"ProfilerStep#{step}", load + gemm + reduce)
        add(
            "user_annotation", "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", load
        )
        now += load
        for name, length in (("gemm", gemm), ("ncclDevKernel_AllReduce", reduce)):
            launch = len(events)
            add("cuda_runtime", "cudaLaunchKernel", 0, correlation=launch)
            add("kernel", name, length, correlation=launch)
            now += length
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(events))


def compare(space, status, paths="a.json b.json"):
    return strict_json(space.run(f"compare --json {paths}", status=status).out)


@pytest.mark.parametrize(
    ("change", "table", "name", "before"),
    [
        ({"gemm": 11_000}, "kernels", "gemm", 8),
        ({"load": 4000}, "idle_causes", "data", 1),
        ({"reduce": 4000}, "communication", "all_reduce", 1),
    ],
)
def test_what_changed_is_given_a_step_whatever_the_count_of_steps(
    space, change, table, name, before
):
    write_trace(space.path / "a.json")
    write_trace(space.path / "b.json", steps=9, **change)
    result = compare(space, 3)
    [row] = [row for row in result[table] if row["name"] == name]
    assert (row["base_ms"], row["new_ms"]) == (before, before + 3)
    assert "30% slower" in result["message"]
    assert compare(space, 0, "b.json a.json")["verdict"] == "improved"


def test_a_lone_step_includes_the_wait_before_its_first_kernel(space):
    write_trace(space.path / "a.json", steps=1)
    write_trace(space.path / "b.json", steps=1, load=51_000)
    assert "from 10.0 ms to 60.0 ms" in compare(space, 3)["message"]


def test_steps_are_found_in_traces_without_launches(space):
    for name, steps in (("a.json", 3), ("b.json", 6)):
        write_trace(space.path / name, steps=steps)
        events = json.loads((space.path / name).read_text())
        (space.path / name).write_text(
            json.dumps([e for e in events if e["cat"] != "cuda_runtime"])
        )
    assert compare(space, 0)["step_time"]["median"]["new_ms"] == 10


def test_folders_are_compared_by_the_mean_of_their_ranks(space):
    for rank in range(2):
        write_trace(space.path / f"a/rank{rank}.json")
        write_trace(space.path / f"b/rank{rank}.json", gemm=8000 + 400 * rank)
    (space.path / "b/config.json").write_text('{"lr": 1}')
    result = compare(space, 0, "a b")
    assert (result["verdict"], result["kernels"][0]["new_ms"]) == ("pass", 8.2)
    assert "BASE has 2 traces" in space.run("compare a b").out


def test_traces_that_may_hold_unequal_work_are_undecided(space):
    write_trace(space.path / "a.json", marks_steps=False)
    for marks_steps in (False, True):
        write_trace(space.path / "b.json", steps=12, marks_steps=marks_steps)
        assert compare(space, 0)["verdict"] == "undecided"
    assert compare(space, 0, "a.json a.json")["verdict"] == "pass"


def test_a_side_that_cannot_be_read_whole_is_not_compared(space):
    write_trace(space.path / "a/rank0.json")
    (space.path / "a/rank1.json").write_text("{")
    assert "nothing was compared, since a/rank1.json" in space.run("compare a a", status=2).err
