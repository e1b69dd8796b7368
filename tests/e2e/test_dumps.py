"""profrun report on the dumps of torch's flight recorder."""

import os
import pickle
import shutil

import pytest

from dumps import dump, encoded, entry
from harness import SHARED, needs_shared, strict_json

FOUR = {"0": [0, 1, 2, 3]}
USUAL = [entry("all_reduce", number) for number in (1, 2, 3)]
WAITING = [*USUAL, entry("all_reduce", 4, "scheduled", line=7)]


def write(space, ranks, form=2, name="dumps/nccl_trace_rank_{}"):
    for rank, entries in enumerate(ranks):
        if entries is not None:
            path = space.path / name.format(rank)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encoded(dump(entries, FOUR), form))


def failure_in(space, folder="dumps", status=0):
    result = strict_json(space.run("report", folder, "--json", status=status).out)
    assert result["format"] == 1
    return result["failure"]


@pytest.mark.parametrize(
    ("form", "name"),
    [
        (2, "dumps/_dump_{}"),
        (3, "dumps/node-7/job55_rank{}.pkl"),
        (4, "dumps/{:04}"),
        (5, "dumps/trace_{}.pickle"),
        ("json", "dumps/rank_{}.json"),
    ],
)
def test_the_rank_that_never_came_is_named_in_any_form(space, form, name):
    write(space, [WAITING, WAITING, USUAL, WAITING], form, name)
    (space.path / "dumps/notes.txt").write_text("of job 55")
    failure = failure_in(space)
    assert (failure["kind"], failure["rank"], failure["ranks"]) == ("stuck", 2, [2])
    assert failure["details"] == [
        "ranks 0,1,3 wait for rank 2 in nccl:all_reduce of process group 0"
    ]
    assert "cause: stuck, on rank 2" in space.run("report dumps").out


@pytest.mark.parametrize("paths", ["dumps", "dumps/trace_0 dumps/trace_1 dumps/trace_2"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"\x80\x02" + b"(" * 100, "nested more than 64"),
        (b"[" * 100, "nested more than 64"),
    ],
)
def test_a_dump_that_only_its_name_shows_to_be_one_is_named(space, paths, content, cause):
    write(space, [WAITING] * 3, name="dumps/trace_{}")
    (space.path / "dumps/trace_1").write_bytes(content)
    error = space.run(f"report {paths}", status=2).err
    assert ("trace_1: " in error, cause in error) == (True, True)


def test_a_folder_of_empty_dumps_has_one_named(space):
    space.touch("tmp/trace_0")
    assert "tmp/trace_0 is empty" in space.run("report tmp", status=2).err


@pytest.mark.parametrize("odd", [{"name": "broadcast"}, {"name": "all_reduce", "size": 5}])
def test_each_side_of_a_mismatch_has_its_call_and_line(space, odd):
    other = [*USUAL, entry(number=4, state="scheduled", line=12, **odd)]
    write(space, [WAITING, other, WAITING, WAITING])
    failure = failure_in(space)
    assert (failure["kind"], failure["ranks"]) == ("out-of-step", [1])
    assert [place["line"] for place in failure["where"]] == [12, 7]
    assert failure["explanation"][0] == (
        f"rank 1 called nccl:{odd['name']} of process group 0 on Float[{odd.get('size', 4)}], "
        "at train.py:12 in train"
    )


def test_a_missing_dump_is_evidence_only_if_nothing_else_explains_the_wait(space):
    write(space, [WAITING, WAITING, WAITING, None])
    assert (failure_in(space)["ranks"], failure_in(space)["kind"]) == ([3], "unknown")
    write(space, [USUAL])
    assert failure_in(space)["ranks"] == [0]


def test_dumps_of_a_healthy_job_have_no_failure(space):
    write(space, [USUAL] * 4)
    assert failure_in(space) is None
    assert "show no hang" in space.run("report dumps").out


def test_a_pickle_is_never_run_and_a_cut_one_costs_only_its_rank(space):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(space.path / "ran"),)

    write(space, [WAITING, USUAL, WAITING, WAITING])
    (space.path / "dumps/nccl_trace_rank_2").write_bytes(pickle.dumps({"entries": MakesFolder()}))
    os.truncate(space.path / "dumps/nccl_trace_rank_3", 300)
    assert failure_in(space, status=2)["ranks"] == [1]
    assert "nccl_trace_rank_2: it holds more than plain data" in space.jobs[-1].err
    assert "nccl_trace_rank_3: the pickle is cut off at byte" in space.jobs[-1].err
    assert not (space.path / "ran").exists()


def test_gloos_own_dumps_after_a_timeout(space):
    code = """
        import contextlib, datetime, gates, pathlib, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        rank, group = dist.get_rank(), dist.new_group(timeout=datetime.timedelta(seconds=5))
        dist.barrier(); dist.all_reduce(torch.ones(1), group=group)
        if rank == 0:
            with contextlib.suppress(RuntimeError): dist.all_reduce(torch.ones(1), group=group)
            gates.announce("timed out")
        gates.wait_for("timed out")
        pathlib.Path("dumps").mkdir(exist_ok=True)
        pathlib.Path(f"dumps/{rank}").write_bytes(torch._C._distributed_c10d._dump_fr_trace())
    """
    space.run("-n 2", code=code)
    assert failure_in(space)["details"] == [
        "rank 0 waits for rank 1 in gloo:all_reduce of process group 1"
    ]


@needs_shared
@pytest.mark.parametrize(("case", "culprits"), [("gpu-error", [9, 14]), ("held-gil", [10, 15])])
def test_real_dumps_name_the_ranks_whose_faults_were_injected(space, case, culprits):
    """Also without the dump of any one rank, or of both culprits."""
    folder = SHARED / "flight-recorder" / case
    assert failure_in(space, folder)["ranks"] == culprits
    for index, missing in enumerate([*([rank] for rank in range(16)), culprits]):
        names = [f"_dump_{rank}" for rank in missing]
        shutil.copytree(folder, space.path / str(index), ignore=shutil.ignore_patterns(*names))
        (space.path / str(index)).chmod(0o700)
        # A missing dump may hide behind another culprit in the same collective.
        assert set(culprits) - set(missing) <= set(found := failure_in(space, str(index))["ranks"])
        assert set() < set(found) <= set(culprits), missing
