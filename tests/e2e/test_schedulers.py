"""Each scheduler's variables, as its source or its manual gives them. tests/cluster has real ones."""

import pytest

from harness import PYTHON

SHOW = ["--", "/bin/sh", "-c", "echo $RANK/$WORLD_SIZE $MASTER_ADDR"]
SLURM = {"SLURM_JOB_ID": 3, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 1}
SLURM |= {"SLURM_STEP_NODELIST": "n[1-2]", "SLURM_JOB_NODELIST": "n[1-2]"}
PET = {"PET_NNODES": 2, "PET_NODE_RANK": 1, "PET_MASTER_ADDR": "m", "PET_MASTER_PORT": 7}
PYTORCH_JOB = {**PET, "RANK": 1, "WORLD_SIZE": 16, "MASTER_ADDR": "m", "MASTER_PORT": 7}
HYDRA = {"PMI_RANK": 3, "PMI_SIZE": 4, "MPI_LOCALNRANKS": 2}
SAGEMAKER = {
    "SM_HOSTS": '["algo-1","algo-2"]',
    "SM_CURRENT_HOST": "algo-2",
    "TRAINING_JOB_NAME": "t",
}
SKY = {"SKYPILOT_NUM_NODES": 2, "SKYPILOT_NODE_RANK": 1, "SKYPILOT_TASK_ID": "sky-1"}
SKY |= {"SKYPILOT_NODE_IPS": "127.0.0.2\n127.0.0.3"}
BLAUNCH = {"LSB_JOBID": 5, "LSF_PM_TASKID": 2, "LSB_MCPU_HOSTS": "h1 8 h2 8"}
PBSDSH = {
    "PBS_JOBID": "9.head",
    "PBS_NODENUM": 1,
    "PBS_TASKNUM": "40000001",
    "PBS_NODEFILE": "nodes",
}
JOB_SET = {"JOB_COMPLETION_INDEX": 1, "MASTER_ADDR": "m"}
PTY = {**SLURM, "SLURM_PROCID": 0, "SLURM_PTY_PORT": 4000}

PLACES = {
    "Kubeflow Trainer": (PET, "", "1/2 m", "rendezvous-m-7"),
    "PyTorchJob": (PYTORCH_JOB, "", "1/2 m", "rendezvous-m-7"),
    "Intel MPI in Slurm": ({**SLURM, **HYDRA, "I_MPI_HYDRA_UUID": "u"}, "", "3/4 n1", "mpi-u"),
    "MPICH in PBS": ({**PBSDSH, **HYDRA}, "", "3/4 p1", "mpi-9.head"),
    "one MPI task in Slurm": (
        {**SLURM, **HYDRA, "PMI_RANK": 0, "PMI_SIZE": 1},
        "",
        "0/1 127.0.0.1",
        None,
    ),
    "PALS": ({**PBSDSH, "PALS_RANKID": 2, "PMI_SIZE": 3, "PALS_APID": "a"}, "", "2/3 p1", "pals-a"),
    "pbsdsh": (PBSDSH, "--nnodes 2", "1/2 p1", "pbs-9.head"),
    "PBS script": ({**PBSDSH, "PBS_NODENUM": 0, "PBS_TASKNUM": 1}, "", "0/1 127.0.0.1", None),
    "blaunch": (BLAUNCH, "--nnodes 2", "1/2 h1", "lsf-5.0"),
    "jsrun": (
        {"LSB_JOBID": 5, "JSM_NAMESPACE_RANK": 1, "JSM_NAMESPACE_SIZE": 2},
        "--master-addr m",
        "1/2 m",
        "lsf-5.0",
    ),
    "SageMaker": (SAGEMAKER, "", "1/2 algo-1", "sagemaker-t"),
    "SkyPilot": (SKY, "", "1/2 127.0.0.2", "sky-1"),
    "JobSet": (JOB_SET, "--nnodes 2", "1/2 m", "rendezvous-m-29500"),
    "Indexed Job of a sweep": ({"JOB_COMPLETION_INDEX": 1}, "", "0/1 127.0.0.1", None),
    "shell of srun --pty": (PTY, "", "0/1 127.0.0.1", None),
    "PyTorchJob of one pod": (
        {**PYTORCH_JOB, "PET_NNODES": 1, "PET_NODE_RANK": 0, "RANK": 0},
        "",
        "0/1 127.0.0.1",
        None,
    ),
    "standalone in a pod": (PYTORCH_JOB, "--standalone", "0/1 127.0.0.1", None),
    "options over variables": (
        {**SLURM, **PET, "PET_NNODES": 4},
        "--nnodes 3 --node-rank 2 --master-addr a",
        "2/3 a",
        "slurm-3.0",
    ),
}


@pytest.mark.parametrize("name", PLACES)
def test_the_ranks_get_their_place_in_the_schedulers_job(space, name):
    env, options, place, run_id = PLACES[name]
    space.script("p1\np2\n", "nodes")
    job = space.run("-n", "1", *options.split(), *SHOW, env={**env, "PATH": "/nowhere"})
    assert job.out == place + "\n"
    assert job.summary["run_id"] == run_id or (run_id is None and job.summary["complete"])


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({**PET, "PET_NODE_RANK": 2}, "PET_NNODES=2 and PET_NODE_RANK=2 contradict"),
        ({**SLURM, **PET, "PET_NNODES": 4}, "PET_NODE_RANK=1 contradict SLURM_PROCID=1 and SLURM"),
        ({**SLURM, **PET, "PET_NODE_RANK": 0}, "PET_NODE_RANK=0 contradict SLURM_PROCID=1"),
        ({**SAGEMAKER, "SM_CURRENT_HOST": "algo-3"}, "SM_CURRENT_HOST=algo-3 and SM_HOSTS"),
        ({"PET_NNODES": "1:4", "PET_RDZV_BACKEND": "c10d"}, "PET_NNODES=1:4"),
        ({"PET_NNODES": 2, "PET_RDZV_BACKEND": "c10d"}, "PET_NNODES=2"),
        ({"RANK": 0, "WORLD_SIZE": 2, "MASTER_ADDR": "m"}, "RANK=0 and WORLD_SIZE=2"),
        (JOB_SET, "JOB_COMPLETION_INDEX=1"),
        (BLAUNCH, "LSF_PM_TASKID=2"),
    ],
)
def test_a_node_never_trains_alone_by_mistake(space, env, named):
    job = space.run("-n 2 -- touch trained", env=env, status=2)
    assert named in job.err
    assert not (space.path / "trained").exists()


@pytest.mark.parametrize(
    ("words", "variables"),
    [
        ("", lambda pod: {**PYTORCH_JOB, "WORLD_SIZE": 4, "RANK": pod, "PET_NODE_RANK": pod}),
        ("", lambda pod: {**SAGEMAKER, "SM_CURRENT_HOST": f"algo-{pod + 1}"}),
        ("", lambda pod: {**SKY, "SKYPILOT_NODE_RANK": pod}),
        ("", lambda pod: {"JOB_COMPLETION_INDEX": pod}),
        ("", lambda pod: {**BLAUNCH, "LSF_PM_TASKID": pod + 1}),
        ("", lambda pod: {**SLURM, "SLURM_PROCID": pod, "RANK": pod, "WORLD_SIZE": 4}),
        ("torchrun --nnodes 1:2 --rdzv-backend c10d --rdzv-endpoint a:1", lambda pod: {}),
        ("accelerate launch --num_machines=2 --main-process-ip a", lambda pod: {}),
    ],
    ids=["PyTorchJob", "SageMaker", "SkyPilot", "JobSet", "LSF", "Slurm", "elastic", "accelerate"],
)
def test_nodes_whose_command_starts_the_ranks_make_one_run(space, words, variables):
    code = """
        import gates, profrun
        gates.announce(f"ready-{gates.RANK}")
        for rank in range(4): gates.wait_for(f"ready-{rank}")
        for _ in range(10): profrun.step()
    """
    entry = f"""
        export WORLD_SIZE=4 LOCAL_WORLD_SIZE=2
        for i in 0 1; do RANK=$((POD * 2 + i)) LOCAL_RANK=$i {PYTHON} {space.script(code)} & done; wait
    """
    command = ["-o", "out", "--strict", "--", "sh", "-c", entry, *words.split()]
    jobs = [space.start(*command, env={**variables(pod), "POD": pod}) for pod in (0, 1)]
    errors = "".join(job.wait().err for job in jobs)
    assert (jobs[0].summary["complete"], errors.count("profrun: 4 ranks, 10 steps")) == (True, 1)
    assert jobs[1].lines


def test_skypilots_first_node_may_run_the_job_by_itself(space):
    code = "import profrun\nfor _ in range(10): profrun.step()"
    job = space.run("--strict", code=code, env={**SKY, "SKYPILOT_NODE_RANK": 0})
    assert (job.summary["complete"], len(job.lines)) == (True, 1)
