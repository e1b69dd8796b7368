"""Processes that claim the same rank, or the same pid, are told apart."""

from harness import PYTHON, skip_unless_it_runs


def test_trainers_side_by_side_are_told_apart(space):
    script = space.script("""
        import gates, profrun, sys
        own = int(sys.argv[1])
        profrun.step(loss=own); gates.announce(f"on-{own}"); gates.wait_for(f"on-{3 - own}")
        for _ in range(99): profrun.step(loss=own)
    """)
    job = space.run(
        "--log-interval", "50", "--", "sh", "-c", f"python {script} 1 & python {script} 2 & wait"
    )
    runs = {(job.fit(rank)["steps"], job.fit(rank)["metrics"]["loss"]["mean"]) for rank in (0, 1)}
    assert (runs, len(job.lines)) == ({(100, 1), (100, 2)}, 2)
    assert "two processes train at once as rank 0" in job.err


def test_two_writers_on_one_pipe_get_a_warning(space):
    job = space.send("", [{"event": "step", "step": step // 2} for step in range(40)])
    assert job.err.count("as if two processes wrote as the same rank") == 1


def test_ranks_in_pid_namespaces_of_their_own_are_told_apart(space):
    own_namespace = ["unshare", "-rpf", "--mount-proc", "--kill-child"]
    skip_unless_it_runs([*own_namespace, "true"], "this user may not make a PID namespace")
    script = space.script("""
        import ctypes, gates, profrun, time
        gates.announce(f"on-{gates.RANK}"); [gates.wait_for(f"on-{rank}") for rank in range(3)]
        profrun.step()
        if gates.RANK == 1: ctypes.PyDLL(None).sleep(100)
        time.sleep(100)
    """)
    options = ["-n", "3", "--hang-timeout", "2", "--shutdown-timeout", "0"]
    job = space.run(*options, "--", *own_namespace, "sh", "-c", f"{PYTHON} {script}; :", status=124)
    assert "rank 1 is the odd one out, at " in job.summary["failure"]["message"]
    assert "script.py:5" in job.summary["failure"]["message"]
