"""A job of several launchers, asked and ordered through its run directory."""

import json
import os
import re
import shutil
import signal
import time

import pytest

import events
from harness import (
    PYTHON,
    descendants,
    free_port,
    skip_unless_it_runs,
    steps_in,
    wait_until,
)
from test_ctl import API, DDP, PIPE, window_counts


def node(index, nodes=2, ranks=2, port=1):
    place = f"--nnodes {nodes} --node-rank {index} --master-addr 127.0.0.1 --master-port {port}"
    return f"-o out -n {ranks} {place}"


def start_nodes(space, code, nodes=2, **place):
    command = f"-- {PYTHON} {space.script(code)}"
    jobs = [
        space.start(f"{node(at, nodes, **place)} {command}", env={"SLURMD_NODENAME": f"gpu{at}"})
        for at in range(nodes)
    ]
    wait_until(lambda: jobs[-1].lines)
    wait_until(lambda: not re.search("not started|no answer|no training", ctl(space, "status")))
    return jobs


def ctl(space, words):
    return space.run(f"ctl {words} out").out


def end(space, jobs):
    space.touch("done")
    for job in jobs:
        job.wait()
    return jobs[0]


def promised_steps(reply, ranks):
    first, last = re.fullmatch(rf"capturing steps (\d+)-(\d+) on {ranks}\n", reply).groups()
    return list(range(int(first), int(last) + 1))


def send(space, index, sent, nodes=2, status=0, after=""):
    """One launcher, which ends before the next begins."""
    (space.path / "events").write_text("".join(json.dumps(event) + "\n" for event in sent))
    command = ["sh", "-c", f'cat events > "$PROFRUN_PIPE"; {after}']
    words = [*node(index, nodes, ranks=1).split(), "--log-interval", "0", "--", *command]
    return space.run(*words, env={"SLURMD_NODENAME": f"gpu{index}"}, status=status)


def test_start_opens_the_same_steps_on_every_node_and_all_ranks_leave_them_out(space):
    jobs = start_nodes(space, DDP, port=free_port())
    steps = promised_steps(ctl(space, "start --ranks 0,3 --max-iterations 2"), "ranks 0,3")
    wait_until(lambda: len(list(space.path.glob("out/traces/rank-*"))) == 2)
    later = promised_steps(ctl(space, "start --ranks 0 --max-iterations 3"), "rank 0")
    wait_until(lambda: len(list(space.path.glob("out/traces/rank-*"))) == 3)
    journal = next(space.path.glob("out/events/1-*.gz"))
    wait_until(
        lambda: f'"first":{later[0]}' in space.plain("sh", "-c", f"zcat {journal}; :").stdout
    )
    job = end(space, jobs)
    assert [steps_in(job.trace(rank)) for rank in (0, 3)] == [steps, steps]
    assert steps_in(job.trace(0, 1)) == later
    assert [job.fit(rank)["capturing_steps"]["steps"] for rank in range(4)] == [3 + 4] * 4

    merged = job.summary
    shutil.rmtree(job.directory / "events/.launchers")
    assert json.loads(space.run("report out --json").out) == merged


@pytest.mark.parametrize("code", [API, PIPE], ids=["agent", "pipe"])
def test_stop_and_a_duration_end_at_the_same_step_on_every_node(space, code):
    jobs = start_nodes(space, code)
    assert "stop was ignored" in ctl(space, "stop")
    first = int(re.search(r"from step (\d+)", ctl(space, "start --ranks 1,2"))[1])
    assert "start was ignored" in ctl(space, "start --ranks 2")
    wait_until(lambda: ctl(space, "status").count("capturing since") == 2)
    last = int(re.fullmatch(r"capture ends before step (\d+)\n", ctl(space, "stop"))[1])
    wait_until(lambda: len(list(space.path.glob("out/traces/rank-*"))) == 2)
    timed = promised_steps(ctl(space, "start --ranks 1,2 --duration 0.1"), "ranks 1,2")
    wait_until(lambda: len(list(space.path.glob("out/traces/rank-*"))) == 4)
    job = end(space, jobs)
    expected = [(first, last, "host"), (timed[0], timed[-1] + 1, "host")]
    assert [job.windows(rank) for rank in range(4)] == [[], expected, expected, []]


def test_status_is_one_screen_with_the_slow_host_and_names_a_node_that_does_not_answer(space):
    code = """
        import json, os, time
        wait = 0 if os.environ["RANK"] == "21" else 0.05
        step = {"event": "step", "total": 10**6, "duration": 0.15, "wait": wait}
        with open(os.environ["PROFRUN_PIPE"], "w", buffering=1) as pipe:
            while not os.path.exists("done"):
                time.sleep(0.05); print(json.dumps(step), file=pipe)
    """
    jobs = start_nodes(space, code, nodes=4, ranks=8)
    status = wait_until(lambda: "straggler" in (text := ctl(space, "status")) and text)
    assert re.search(r"32 ranks on 4 hosts, \d+ steps, 150 ms a step\n", status)
    assert re.search(r"step \d+/999999, 150 ms a step, 41.7 h left\n", status)
    assert re.search(r"so far: rank 21 is a straggler.*; on gpu2\n", status)
    assert "most work in a step: rank 21 on gpu2 150 ms; the median is 100 ms" in status
    assert len(status.splitlines()) <= 8

    stopped = descendants(jobs[1].process.pid)
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
    assert "no answer from gpu1 (launcher 1)\n" in ctl(space, "status")
    assert "no answer from gpu1" in ctl(space, "start --ranks 8 --max-iterations 1")
    for pid in stopped:
        os.kill(pid, signal.SIGCONT)
    wait_until(lambda: "no answer" not in ctl(space, "status"))
    job = end(space, jobs)
    assert job.windows(8) == []
    (finding,) = (each for each in job.summary["findings"] if each["cause"] == "straggler")
    assert (finding["hosts"], finding["advice"][-21:]) == (["gpu2"], "sbatch --exclude=gpu2")
    assert not (job.directory / "events/.launchers/live").exists()
    assert "no running job" in space.run("ctl status out", status=2).err


def test_stacks_are_grouped_across_nodes(space):
    code = """
        import gates, profrun, time
        for _ in range(10): profrun.step()
        if gates.RANK == 2: time.sleep(1000)
        time.sleep(1000)
    """
    start_nodes(space, code)
    stacks = wait_until(lambda: "ranks 0,1,3, at" in (text := ctl(space, "stacks")) and text)
    assert re.search(r"rank 2 is the odd one out, at \S*script.py:4 .*RANK == 2", stacks)


def test_a_job_of_one_launcher_is_reached_from_another_host(space):
    elsewhere = ["unshare", "--user", "--map-root-user", "--uts"]
    skip_unless_it_runs([*elsewhere, "true"], "namespaces are not allowed here")
    rename = (
        "import os, socket, sys; socket.sethostname('login'); os.execv(sys.argv[1], sys.argv[1:])"
    )
    elsewhere += [PYTHON, "-c", rename]
    job = space.start("-o out", code=API)
    wait_until(lambda: job.lines)
    shown = space.run("ctl start out --max-iterations 2", before=elsewhere).out
    wait_until(lambda: window_counts(job) == [1])
    assert steps_in(job.trace()) == promised_steps(shown, "rank 0")
    assert "rank 0: step" in space.run("ctl status out", before=elsewhere).out
    assert "script.py" in space.run("ctl stacks out", before=elsewhere).out
    end(space, [job])
    assert not (job.directory / "events/.launchers").exists()


@pytest.mark.parametrize("fault", ["writable", "owner"])
def test_no_order_is_taken_from_a_board_that_another_user_could_have_written(space, fault):
    if fault == "owner" and os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    job = space.start("-o out", code=API)
    wait_until(lambda: job.lines)
    live = job.directory / "events/.launchers/live"
    (live / "answers-1").mkdir(0o700)
    (live / "forged").write_text('{"action":"start","id":"1"}\n')
    (live / "forged").chmod(0o666 if fault == "writable" else 0o600)
    os.chown(live / "forged", 12345 if fault == "owner" else -1, -1)
    (live / "forged").rename(live / "board")
    wait_until(lambda: "no request is taken from it" in job.err)
    assert end(space, [job]).windows() == []


def test_a_window_and_an_evaluation_on_a_node_that_ran_apart_count_on_the_other(space):
    def steps(rank):
        for step in range(1500):
            evaluates, waits = (step == 30 and rank == each for each in (0, 1))
            agent = {"evaluation": 9} if evaluates else {"phases": {"wait": [1, waits * 9 * 10**9]}}
            duration = 5 if step in range(10, 21) else 1 + 9 * waits
            yield {"event": "step", "step": step, "duration": duration, "agent": agent}

    send(space, 1, steps(1))
    job = send(space, 0, [*events.window(10, 20), *steps(0)])
    assert [job.fit(rank)["capturing_steps"]["steps"] for rank in (0, 1)] == [11, 11]
    assert [job.fit(rank)["step_time_ms"]["max"] for rank in (0, 1)] == [1000, 1000]


def test_the_host_of_a_crash_is_named_for_sbatch(space):
    send(space, 1, events.durations([1] * 3), status=139, after="kill -SEGV $$")
    job = send(space, 0, events.durations([1] * 3))
    assert job.summary["failure"]["hosts"] == ["gpu1"]
    assert "run again with sbatch --exclude=gpu1\n" in job.closing_lines


def test_the_host_that_vanished_is_named_when_the_others_lose_their_peers(space):
    code = """
        import gates, profrun
        for _ in range(10): profrun.step()
        gates.wait_for("done")
        raise RuntimeError("Connection closed by peer")
    """
    survivor, victim = start_nodes(space, code, ranks=1)
    victim.kill_whole()
    assert "no answer from gpu1" in ctl(space, "status")
    space.touch("done")
    assert survivor.wait(1).summary["failure"]["hosts"] == ["gpu1"]
    assert re.search("as when a node dies.*sbatch --exclude=gpu1\n", survivor.closing_lines)


def test_without_a_usable_board_ctl_still_reaches_this_nodes_launchers(space):
    jobs = start_nodes(space, API)
    (space.path / "out/events/.launchers/live/board").chmod(0o666)
    assert "4 ranks on 2 hosts" in ctl(space, "status")
    steps = promised_steps(ctl(space, "start --ranks 0,3 --max-iterations 2"), "ranks 0,3")
    wait_until(lambda: len(list(space.path.glob("out/traces/rank-*"))) == 2)
    job = end(space, jobs)
    assert [steps_in(job.trace(rank)) for rank in (0, 3)] == [steps, steps]


IN_STEP = """
    import os, profrun, time
    first = float(os.environ["FIRST_STEP_AT"])
    for step in range(100):
        time.sleep(max(first + 0.08 * (step + 1) - time.time(), 0))
        profrun.step()
"""


def test_a_scheduled_time_is_the_same_step_on_nodes_that_were_launched_apart(space):
    command = f"--start 4s --end 5s --ranks all -- {PYTHON} {space.script(IN_STEP)}"
    env = {"FIRST_STEP_AT": time.time() + 1}
    jobs = [space.start(f"{node(0, ranks=1)} {command}", env=env)]
    wait_until(lambda: time.time() > env["FIRST_STEP_AT"])
    jobs.append(space.start(f"{node(1, ranks=1)} {command}", env=env))
    job = end(space, jobs)
    assert len(job.windows(0)) == 1
    assert job.windows(1) == job.windows(0)


def test_a_slow_spell_on_one_node_is_captured_on_all_at_the_same_steps(space):
    code = """
        import json, os, time
        first = float(os.environ["FIRST_STEP_AT"])
        with open(os.environ["PROFRUN_PIPE"], "w", buffering=1) as pipe:
            for step in range(90):
                time.sleep(max(first + 0.08 * step - time.time(), 0))
                seconds = 9 if os.environ["RANK"] == "1" and 30 <= step < 34 else 1
                print(json.dumps({"event": "step", "duration": seconds}), file=pipe)
    """
    command = f"--capture-slow 2 --ranks all -- {PYTHON} {space.script(code)}"
    env = {"FIRST_STEP_AT": time.time() + 1}
    job = end(space, [space.start(f"{node(at, ranks=1)} {command}", env=env) for at in (0, 1)])
    ((first, last, _),) = job.windows(0)
    assert (last - first, job.windows(1)) == (5, job.windows(0))
