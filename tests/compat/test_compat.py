import json
import shutil
from pathlib import Path

import pytest

from harness import BUILD, PYTHON, ROOT

HERE = Path(__file__).parent


def folders_with(name):
    folders = sorted(path.parent for path in HERE.glob(f"format-*/{name}"))
    return pytest.mark.parametrize("folder", folders, ids=lambda path: path.name)


#: Wording may change, and so may an estimate.
FREE = {
    "message",
    "advice",
    "warnings",
    "notes",
    "reason",
    "failed_gates",
    "cost_percent",
    "slowest_steps",
}


#: Recorded verdicts that were wrong, and the causes that are right. This job has one slow function,
#: which was charged three times, for 111% of the run.
CORRECTED_CAUSES = {"format-1-gpu": ["host-code"]}


def assert_holds(now, then, where="summary"):
    """Keys may have been added."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where}.{key} is gone"
            if key not in FREE:
                assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), where


@folders_with("run")
def test_a_recorded_run_opens_whole(space, folder):
    for part in ("events", "traces"):
        shutil.copytree(folder / "run" / part, space.path / "run" / part)
    recorded = json.loads((folder / "run/summary.json").read_text())
    rebuilt = json.loads(space.run("report run --json").out)
    if causes := CORRECTED_CAUSES.get(folder.name):
        now, then = rebuilt["findings"], recorded.pop("findings")
        assert [each["cause"] for each in now] == causes
        assert now[0]["ranks"] == then[0]["ranks"]
        assert now[0]["where"][0]["function"] == then[0]["where"][0]["function"]
    assert_holds(rebuilt, recorded)
    assert {path.name for path in folder.glob("run/*.*")} <= {
        path.name for path in space.path.glob("run/*.*")
    }
    assert "aten::" in (space.path / "run/fit-profile-1.txt").read_text()
    if not recorded["failure"]:
        assert space.run("compare run run").out.startswith("pass")


@folders_with("stream.jsonl")
def test_a_recorded_stream_prints_the_same_lines(space, folder):
    job = space.send("--log-interval 2", [(folder / "stream.jsonl").read_bytes()])
    assert job.out == (folder / "stream.txt").read_text()
    assert (job.rank()["rejected_lines"], job.windows()) == (0, [(1, 3, "host")])


@folders_with("client.c")
@pytest.mark.parametrize("language", ["c", "python"])
def test_a_client_still_runs(space, folder, language):
    command = [PYTHON, folder / "client.py"]
    if language == "c":
        command = ["./client"]
        library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-l:libprofrun.so.1"]
        space.plain(
            "cc",
            "-Werror",
            folder / "client.c",
            f"-I{ROOT}/lib/agent/include",
            *library,
            "-o",
            "client",
        )
    job = space.run("--", *command)
    assert (job.fit()["steps"], job.fit()["ranges"]["work"]["calls"]) == (6, 6)
    assert (job.fit()["metrics"]["loss"]["mean"], job.windows()) == (2.5, [(2, 4, "host")])
    assert space.plain(*command, env={"PYTHONPATH": BUILD / "lib/profrun/python"}).stderr == ""
