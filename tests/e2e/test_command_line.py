import json
import re

import pytest

from harness import PYTHON, SIM, needs_sim

STEP = {"event": "step"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--start ten", "--start ten: that is not a whole number"),
        ("--start 20 --end 10", "--end 10 is before --start 20"),
        ("--start -1", "--start -1: it must not be negative"),
        ("--end=-3", "--end -3: it must not be negative"),
        ("--start 1.5", "not a whole number"),
        ("--start 99999999999999999999", "--start"),
        ("--start", "--start"),
        ("--ranks 0,,1", "--ranks 0,,1: write ranks as"),
        ("--ranks 3-1", "runs backwards"),
        ("--ranks=", "--ranks '': write ranks as"),
        ("--backend nsys", "choose one of auto, torch, cupti, cuda, host"),
        ("-n 0", "at least 1"),
        ("--nnodes 2 -n 1", "needs --node-rank and --master-addr"),
        ("--shutdown-timeout nan", "not a number"),
        ("--filename a/b", "must be a file name"),
        ("--strat 1", "unknown option --strat"),
        ("--max_restarts=3", "write: profrun -- torchrun"),
        ("--rdzv-backend c10d", "write: profrun -- torchrun"),
        ("--nnodes 1:4", "write: profrun -- torchrun"),
        ("--standalone --nnodes 2", "--standalone is for one node"),
        ("python", "the command to run goes after --"),
        ("-o /proc/out", "/proc/out cannot be written"),
        ("-o /proc", "/proc cannot be written"),
        ("-o /dev/null/out", "Not a directory"),
        ("-o ftp://host/run", "is a URL"),
    ],
)
def test_bad_usage_gets_one_line_before_anything_is_spawned(space, options, cause):
    job = space.run(*options.split(), "--", "touch", "spawned", status=2)
    assert re.fullmatch(r"profrun: .*\n", job.err)
    assert cause in job.err
    assert not job.out
    assert not {"spawned", "profrun-out", "ftp:"} & {path.name for path in space.path.iterdir()}


@pytest.mark.parametrize("words", ["", "--start 1", "--start 1 --"])
def test_no_command_is_bad_usage(space, words):
    assert space.run(words, status=2).err.startswith("profrun: no command to run")


def test_underscores_leading_zeros_and_brackets_work(space):
    options = "--log_interval=5 --start 010 --end 012 --ranks [0,1] --gen_shape --backend host"
    job = space.send(options, [STEP] * 15)
    assert (len(job.lines), job.windows()) == (3, [(10, 12, "host")])
    assert (
        "rank 1 never appeared: the command ran 1 process. To start 2, add --nproc-per-node 2"
        in job.err
    )


def test_commands_that_cannot_run_exit_as_in_a_shell(space):
    space.script("print(1)")
    assert "no-such: command not found" in space.run("-- no-such", status=127).err
    assert "did you mean: -- python ./script.py" in space.run("-- ./script.py", status=126).err
    for text, status in (("#!/no/such", 127), ("exit 5", 5)):
        (space.path / space.script(text, "tool")).chmod(0o755)
        assert space.run("-- ./tool", status=status).summary["exit_code"] == status


def test_an_earlier_run_moves_aside_and_nothing_else_is_touched(space):
    (space.path / "out/logs").mkdir(parents=True)
    space.touch("out/logs/mine.log")
    space.touch("out/fit-notes-0.txt")
    space.send("-o out --run-id one --filename old --end 1 -n 1", [STEP] * 2)
    space.send("-o out --run-id one", [STEP] * 3)
    assert space.send("-o out", [STEP] * 4).fit()["steps"] == 4
    for name, steps in (("one", 2), ("one.2", 3)):
        summary = json.loads(space.run("report", f"out/previous/{name}", "--json").out)
        assert summary["ranks"][0]["stages"]["fit"]["steps"] == steps
    assert (space.path / "out/previous/one/traces/rank-0.steps-0-0.json.gz").is_file()
    kept = {str(p.relative_to(space.path / "out")) for p in space.path.glob("out/**/*.[lt]*")}
    assert {"logs/mine.log", "fit-notes-0.txt"} <= kept
    assert "fit-old-0.txt" not in kept


def test_a_file_of_the_users_is_never_overwritten(space):
    space.script("mine", "summary.txt")
    assert "summary.txt is not from a profrun run" in space.run("-o . -- true", status=2).err
    assert (space.path / "summary.txt").read_text() == "mine"


def test_a_directory_in_use_is_refused(space):
    code = "import gates; gates.announce('ready'); gates.wait_for('go')"
    job = space.start("-o out", code=code)
    space.wait_for("ready")
    assert "another run is using it" in space.run("-o out -- true", status=2).err
    space.touch("go")
    assert job.wait().summary["complete"]


def test_report_says_what_is_wrong_with_a_directory(space):
    assert "profrun-out/latest does not exist" in space.run("report", status=2).err
    assert "holds no" in space.run("report tmp", status=2).err


@needs_sim
def test_a_rank_is_started_for_each_gpu(space):
    job = space.run("-n", "gpu", "--", "sh", "-c", "echo $RANK", env={"LD_LIBRARY_PATH": SIM})
    assert sorted(job.out.split()) == ["0", "1"]
    env = {"LD_LIBRARY_PATH": SIM, "SIM_FAIL": "cuInit=100"}
    assert "no GPU was found" in space.run("-n gpu -- true", env=env, status=2).err


@pytest.mark.parametrize(
    ("options", "python", "cause"),
    [
        ([], ["-I", "-c", "pass"], "python -I skips the sitecustomize"),
        ([], ["-uE", "-c", "pass"], "python -E skips"),
        (["--no-auto"], ["-c", "import toy; toy.train(3)"], "--no-auto turned detection off"),
        ([], ["-c", "import torch"], "no torch.optim optimizer stepped; call profrun.step()"),
        ([], ["-c", "pass"], "no process trained with PyTorch"),
    ],
)
def test_without_steps_the_last_message_says_why(space, options, python, cause):
    job = space.run(*options, "--", PYTHON, *python)
    assert cause in job.err.splitlines()[-1]
    assert job.rank()["stages"] == {}
