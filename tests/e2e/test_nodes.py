"""Several launchers that make up one job, with no scheduler."""

import json
import os
import shutil
import time

import pytest

from harness import PROGRAMS, PYTHON, assert_one_job, free_port

JOB = [PROGRAMS / "faulty_job.py", "none"]
STEPS = "import profrun\nfor _ in range(10): profrun.step()"


def node(rank, output="out", port=1):
    place = f"--nnodes 2 --node-rank {rank} --master-addr 127.0.0.1 --master-port {port}"
    return f"-n 2 {place} -o {output} --start 2 --end 4 --ranks 0,3"


def test_two_nodes_share_a_directory(space):
    port = free_port()
    jobs = [space.start(*node(rank, port=port).split(), "--", PYTHON, *JOB) for rank in (0, 1)]
    assert_one_job([job.wait() for job in jobs])
    assert (jobs[0].lines, jobs[0].fit(1)["capturing_steps"]["steps"]) == ([], 3)


def test_a_torchrun_of_two_nodes_is_recognized(space):
    torchrun = [PYTHON, "-m", "torch.distributed.run", "--nnodes=2", "--nproc_per_node", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    window = ["--start", "2", "--end", "4", "--ranks", "0,3"]
    jobs = [space.start(*window, "--", *torchrun, "--node-rank", rank, *JOB) for rank in (0, 1)]
    assert_one_job([job.wait() for job in jobs])


def test_a_node_may_finish_before_the_next_begins_but_a_finished_run_is_not_joined(space):
    for _ in range(2):
        summary = space.run(node(1), code=STEPS).summary
        assert (summary["complete"], summary["missing_ranks"]) == (False, [0, 1])
        job = space.run(node(0), code=STEPS)
        assert job.summary["complete"]
        assert [job.fit(rank)["steps"] for rank in range(4)] == [10] * 4
    assert len(list(space.path.glob("out/previous/*/fit-profile-*.txt"))) == 4


def test_separate_directories_list_what_they_lack_and_can_be_copied_together(space):
    jobs = [space.run(node(rank, f"out{rank}"), code=STEPS) for rank in (0, 1)]
    assert "nothing was recorded here of ranks 2,3" in jobs[0].err
    shutil.copytree(jobs[1].directory, jobs[0].directory, dirs_exist_ok=True)
    summary = json.loads(space.run("report out0 --json").out)
    assert (summary["complete"], len(summary["ranks"]), summary["missing_ranks"]) == (True, 4, [])


def test_the_cause_outranks_its_consequence(space):
    code = """
        import gates, profrun
        profrun.step(); gates.announce(f"ready-{gates.RANK}"); gates.wait_for("go")
        if gates.RANK == 0: raise RuntimeError("Connection closed by peer")
        if gates.RANK == 3: raise MemoryError("the cause")
    """
    jobs = [space.start(node(rank), code=code) for rank in (0, 1)]
    for rank in range(4):
        space.wait_for(f"ready-{rank}")
    space.touch("go")
    for job in jobs:
        job.wait(1)
    assert jobs[0].summary["failure"]["rank"] == 3


def test_the_master_is_the_first_host_of_slurms_list(space):
    slurm = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_NTASKS": 3, "SLURM_PROCID": 2}
    env = {
        **slurm,
        "SLURM_STEP_NODELIST": "r[1-2]gpu[03-05,9],x",
        "SLURM_RESTART_COUNT": 1,
        "PATH": "/nowhere",
    }
    show = ["-n", "1", "--", "/bin/sh", "-c", "echo $RANK $WORLD_SIZE $MASTER_ADDR"]
    job = space.run(*show, env=env)
    assert (job.out, job.summary["run_id"]) == ("2 3 r1gpu03\n", "slurm-7.0-restart-1")
    # A batch script has the job's size too, but is in no step.
    assert space.run(*show, env={**env, "SLURM_STEP_ID": None}).out == "0 1 127.0.0.1\n"


def test_half_of_an_old_job_at_the_same_rendezvous_is_not_joined(space):
    (journal,) = space.run(node(0), code=STEPS).directory.glob("events/*.gz")
    os.utime(journal, (time.time() - 3600,) * 2)
    assert space.run(node(1), code=STEPS).summary["missing_ranks"] == [0, 1]


def test_a_hang_is_blamed_on_the_launcher_whose_rank_is_elsewhere(space):
    # As on a GPU, where ranks wait in their own code rather than in torch.distributed.
    code = """
        import gates, profrun, time
        gates.announce(f"ready-{gates.RANK}")
        for rank in range(3): gates.wait_for(f"ready-{rank}")
        profrun.step()
        if gates.RANK == 1: time.sleep(101)
        time.sleep(100)
    """
    place = "-n 1 --nnodes 3 --master-addr 127.0.0.1 -o out --hang-timeout 2 --node-rank"
    script = space.script(code)
    jobs = [space.start(f"{place} {rank} -- {PYTHON} {script}") for rank in range(3)]
    for job in jobs:
        job.wait(124)
    failure = jobs[0].summary["failure"]
    assert (failure["rank"], failure["message"][-15:]) == (1, "time.sleep(101)")


@pytest.mark.parametrize(
    ("words", "env", "journal"),
    [
        ("--virtual-local-rank --nnodes 3 --node-rank 2 --master-addr a --master-port 7", {}, 2),
        ("-m --nn=3:4 -r3 -t 3 --node_r 2 --master-a a --master-p 7", {}, 2),
        ("--node-rank 1", {"PET_NNODES": 3, "PET_NODE_RANK": 2}, 1),
        ("", {"PET_NNODES": 3, "PET_NODE_RANK": 2, "WORLD_SIZE": 3, "RANK": 0}, 2),
        ("--standalone", {"PET_NNODES": 3}, None),
        ("", {"PET_NNODES": 3, "PET_STANDALONE": 1}, None),
    ],
)
def test_a_wrapped_torchruns_options_are_read_as_torchrun_reads_them(space, words, env, journal):
    master = {"PET_MASTER_ADDR": "a", "PET_MASTER_PORT": 7} if env else {}
    job = space.run(f"-- true torchrun {words} train.py --nnodes 9", env={**env, **master})
    (path,) = job.directory.glob("events/*.gz")
    assert path.name.startswith(f"{journal or 0}-")
    assert (job.summary["run_id"] == "rendezvous-a-7") == (journal is not None)
    assert ("2 of its 3 launchers" in job.err) == (journal is not None)


def test_standalone_is_one_node_whatever_slurm_says(space):
    slurm = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_NTASKS": 3, "SLURM_PROCID": 2}
    show = ["--", "sh", "-c", "echo $RANK $WORLD_SIZE"]
    job = space.run("--standalone", "--nproc_per_node=2", *show, env=slurm)
    assert (sorted(job.out.splitlines()), job.summary["complete"]) == (["0 2", "1 2"], True)
    assert space.run("--standalone", *show).out == "0 1\n"


def test_a_directory_that_was_copied_together_is_not_joined_again(space):
    jobs = [space.run(node(rank, f"out{rank}"), code=STEPS) for rank in (0, 1)]
    shutil.copytree(jobs[1].directory, jobs[0].directory, dirs_exist_ok=True)
    assert space.run(node(0, "out0"), code=STEPS).summary["missing_ranks"] == [2, 3]
