"""Jobs on a real two-node Slurm and under real Open MPI and MPICH, all on loopback."""

import os
import pty
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import (
    PROFRUN,
    PROGRAMS,
    PYTHON,
    TIMEOUT,
    assert_one_job,
    is_alive,
    read_until,
    steps_in,
    wait_until,
)
from test_ctl import DDP
from test_stop_signals import JOB as COUNTER
from test_stop_signals import deliveries
from test_whole_job import promised_steps

WINDOW = ["--start", "2", "--end", "4", "--ranks", "0,3"]
JOB = [PYTHON, PROGRAMS / "faulty_job.py"]
MPIRUN = [
    "mpirun.openmpi",
    "--allow-run-as-root",
    "--oversubscribe",
    "--bind-to",
    "none",
    "--mca",
    "oob_tcp_if_include",
    "lo",
    "-n",
]
MPICH = ["mpiexec.mpich", "-localhost", "127.0.0.1", "-n"]


@pytest.fixture(scope="module")
def slurm():
    script = Path(__file__).with_name("slurm-local.sh")
    # munged wants everyone to be able to reach its socket, which rules out pytest's folders.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        subprocess.run(["sh", script, "start", folder], check=True, stdout=subprocess.DEVNULL)
        yield {"SLURM_CONF": f"{folder}/slurm.conf"}
        subprocess.run(["sh", script, "stop", folder], check=True)


@pytest.mark.parametrize(
    ("tasks", "options"), [("2", ["-n", "2"]), ("4", [])], ids=["each node", "each task"]
)
def test_under_srun(space, slurm, tasks, options):
    job = space.run(
        *WINDOW, *options, "--", *JOB, "none", before=["srun", "-N2", "-n", tasks], env=slurm
    )
    assert_one_job([job])
    assert job.summary["run_id"].startswith("slurm-")


def test_under_srun_the_summary_blames_the_rank_that_raised(space, slurm):
    job = space.start("-n", "2", "--", *JOB, "raise", before=["srun", "-N2", "-n2"], env=slurm)
    job.wait(1)  # Both launchers give the status of a Python exception, and srun the highest.
    assert (job.summary["failure"]["rank"], job.summary["failure"]["reason"]) == (1, "exception")


def test_ctl_from_outside_captures_the_same_steps_on_both_nodes(space, slurm):
    job = space.start("-n 2 -o out", code=DDP, before=["srun", "-N2", "-n2"], env=slurm)
    wait_until(lambda: job.lines)
    assert "4 ranks on 2 hosts" in space.run("ctl status out").out
    reply = space.run("ctl start out --ranks 0,3 --max-iterations 3").out
    wait_until(lambda: len(list(job.directory.glob("traces/rank-*"))) == 2)
    space.touch("done")
    job.wait()
    assert [steps_in(job.trace(rank)) for rank in (0, 3)] == [
        promised_steps(reply, "ranks 0,3")
    ] * 2


def test_the_host_to_exclude_has_the_name_that_slurm_knows(space, slurm):
    crash = ["-n", "1", "--", "sh", "-c", '[ "$RANK" = 0 ] || kill -SEGV $$']
    job = space.run(*crash, before=["srun", "-N2", "-n2"], env=slurm, status=139)
    option = re.search(r"sbatch (--exclude=\S+)", job.err)[1]
    assert space.plain("srun", option, "printenv", "SLURMD_NODENAME", env=slurm).stdout == "n1\n"
    assert option == "--exclude=n2"


def test_a_step_that_keeps_its_allocations_variables_counts_its_own_tasks(space, slurm):
    step = ["salloc", "-N2", "-n4", "srun", "--preserve-env", "-N2", "-n2"]
    job = space.run("-n 1 -- printenv WORLD_SIZE", before=step, env=slurm)
    assert (job.out, job.summary["complete"]) == ("2\n2\n", True)


@pytest.mark.parametrize("options", [[], ["--signal=TERM"]], ids=["cancelled", "warned"])
def test_slurms_sigterm_reaches_the_same_processes_as_without_profrun(space, slurm, options):
    def cancel():
        step = space.plain("squeue", "-hs", "-o", "%i", env=slurm).stdout.strip()
        space.plain("scancel", *options, step if options else step.partition(".")[0], env=slurm)

    command = [PYTHON, COUNTER]
    with subprocess.Popen(["srun", *command], cwd=space.path, env=space.environment(slurm)):
        expected = deliveries(space, cancel)
    wait_until(lambda: not space.plain("squeue", "-h", env=slurm).stdout)
    job = space.start("--", *command, before=["srun"], env=slurm)
    assert deliveries(space, cancel) == expected == [1, 1]
    job.process.wait(TIMEOUT)
    assert (job.summary["complete"], job.summary["exit_code"]) == (True, 0)


def test_under_mpirun(space):
    assert_one_job([space.run(*WINDOW, "--", *JOB, "none", before=[*MPIRUN, "4"])])


def test_under_mpich(space):
    assert_one_job([space.run(*WINDOW, "--", *JOB, "none", before=[*MPICH, "4"])])


def test_two_jobs_of_mpich_at_once_are_two_runs(space):
    code = "import gates, os; gates.announce(f'ready-{os.getpid()}'); gates.wait_for('go')"
    script = space.script(code)
    jobs = [space.start("--", PYTHON, script, before=[*MPICH, "2"]) for _ in range(2)]
    wait_until(lambda: len(list(space.path.glob("ready-*[0-9]"))) == 4)
    space.touch("go")
    assert ["another run" in job.wait().err for job in jobs] == [False, False]
    runs = space.path.glob("profrun-out/mpi-*")
    assert [len(list(run.glob("events/*.gz"))) for run in runs] == [2, 2]


@pytest.mark.parametrize(
    ("tasks", "options"), [("2", ["-n", "2"]), ("4", [])], ids=["each node", "each task"]
)
def test_under_mpich_inside_slurm(space, slurm, tasks, options):
    before = ["salloc", "-N2", "-n", tasks, *MPICH, tasks]
    job = space.run(*WINDOW, *options, "--", *JOB, "none", before=before, env=slurm)
    assert_one_job([job])
    assert job.summary["run_id"].startswith("mpi-127.0.0.1-")


def test_the_shell_of_srun_pty_is_one_node_and_a_step_from_it_is_two(space, slurm):
    ours, theirs = pty.openpty()
    shell = ["srun", "-N2", "-n2", "--pty", "bash", "--norc"]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    show = f"{PROFRUN} -n 1 -- printenv WORLD_SIZE"
    with subprocess.Popen(shell, cwd=space.path, env=space.environment(slurm), **streams):
        typed = (
            f"{show} > alone; srun --overlap -N2 -n2 {show} > both < /dev/null; echo do''ne; exit"
        )
        os.write(ours, typed.encode() + b"\n")
        read_until(ours, b"done")
    for each in (ours, theirs):
        os.close(each)
    assert [(space.path / name).read_text() for name in ("alone", "both")] == ["1\n", "2\n2\n"]


def test_around_mpirun(space):
    assert_one_job([space.run(*WINDOW, "--", *MPIRUN, "4", *JOB, "none")])


def test_killed_around_mpirun_it_leaves_nothing(space):
    job = space.start("--", *MPIRUN, "2", "sh", "-c", "echo $$ $PPID; exec sleep 100")
    pids = wait_until(lambda: len(job.out.split()) == 4 and job.out.split())
    job.process.kill()
    wait_until(lambda: not any(map(is_alive, pids)))
    wait_until(lambda: (job.directory / "summary.json").exists())
    assert not job.summary["complete"]
