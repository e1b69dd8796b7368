"""Jobs on a real two-node Slurm and under real Open MPI, all on loopback."""

import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import PROGRAMS, PYTHON, assert_one_job, is_alive, wait_until

WINDOW = ["--start", "2", "--end", "4", "--ranks", "0,3"]
JOB = [PYTHON, PROGRAMS / "faulty_job.py"]
MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--bind-to",
    "none",
    "--mca",
    "oob_tcp_if_include",
    "lo",
    "-n",
]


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


def test_under_mpirun(space):
    assert_one_job([space.run(*WINDOW, "--", *JOB, "none", before=[*MPIRUN, "4"])])


def test_around_mpirun(space):
    assert_one_job([space.run(*WINDOW, "--", *MPIRUN, "4", *JOB, "none")])


def test_killed_around_mpirun_it_leaves_nothing(space):
    job = space.start("--", *MPIRUN, "2", "sh", "-c", "echo $$ $PPID; exec sleep 100")
    pids = wait_until(lambda: len(job.out.split()) == 4 and job.out.split())
    job.process.kill()
    wait_until(lambda: not any(map(is_alive, pids)))
    wait_until(lambda: (job.directory / "summary.json").exists())
    assert not job.summary["complete"]
