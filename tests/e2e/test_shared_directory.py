"""Launchers that start, die and come back in one directory, also where locks do nothing."""

import fcntl
import json
import os
import random
import re
import time
import zlib

import pytest

import mounts
from harness import skip_unless_it_runs, steps_in, wait_until

STEPS = "import profrun\nfor _ in range(10): profrun.step()"
#: It sends $STEPS steps that name its life, and then waits to be given its status.
PIPE_JOB = """
    for _ in $(seq $STEPS); do
      echo "{\\"event\\":\\"step\\",\\"duration\\":0.1,\\"metrics\\":{\\"life\\":\\"<$LIFE>\\"}}"
    done > $PROFRUN_PIPE
    echo output of life $LIFE
    : > started-$LIFE
    until [ -s status-$LIFE ]; do sleep 0.05; done
    exit $(cat status-$LIFE)
"""
OTHER_MACHINE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]


def text_of(journal):
    return zlib.decompressobj(31).decompress(journal.read_bytes()).decode()


class Launcher:
    def __init__(self, space, options, env, steps=5, before=()):
        self.space, self.life, self.steps = space, len(space.jobs), steps
        env = {**env, "LIFE": self.life, "STEPS": steps}
        words = ["-o", "out", "--log-interval", "0", *options.split(), "--", "sh", "-c", PIPE_JOB]
        self.job = space.start(*words, env=env, before=before)

    def wait_for_steps(self):
        started = self.space.path / f"started-{self.life}"
        wait_until(lambda: started.exists() or self.job.process.poll() is not None)
        assert started.exists(), self.job.err
        wait_until(lambda: self.steps_by_journal() or not self.steps)
        return self

    def steps_by_journal(self):
        try:
            journals = list(self.space.path.glob("out/**/*.journal.gz"))
            counts = {each: text_of(each).count(f"<{self.life}>") for each in journals}
        except FileNotFoundError:
            return {}
        return {each: count for each, count in counts.items() if count >= self.steps}

    def release(self, status=0):
        (self.space.path / f"status-{self.life}").write_text(str(status))

    def end(self, status=0):
        self.release(status)
        return self.job.wait(status)

    def kill(self):
        self.job.kill_whole()


def node(index, nodes=2, run="job"):
    return f"-n 1 --nnodes {nodes} --node-rank {index} --master-addr 127.0.0.1 --run-id {run}"


def report(space, folder):
    return json.loads(space.run("report", folder, "--json").out)


def step_counts(summary):
    return [rank["stages"].get("fit", {}).get("steps", 0) for rank in summary["ranks"]]


@pytest.mark.parametrize("seed", range(4))
def test_whatever_happens_every_launcher_starts_and_every_step_is_in_one_run(space, seed):
    dice = random.Random(seed)
    env = mounts.mounted(space, mounts.WITHOUT_LOCKS)
    nodes, run, running, launched = dice.choice([3, 5, 8]), 0, {}, {}

    def start(places):
        for index in places:
            running[index] = Launcher(space, node(index, nodes, run), env, dice.randint(1, 9))
        for index in places:
            launched[running[index].wait_for_steps()] = str(run)

    def stop(places, status):
        leaving = [running.pop(index) for index in places]
        for each in leaving:
            each.kill() if status is None else each.release(status)
        for each in leaving:
            assert each.job.process.wait() == (-9 if status is None else status), each.job.err

    def some(places):
        return dice.sample(sorted(places), dice.randint(min(len(places), 1), len(places)))

    for _ in range(14):
        action = dice.choice(["start", "start", "kill", "fail", "rerun"])
        if action in ("kill", "fail"):
            stop(some(running), None if action == "kill" else 1)
            continue
        if action == "rerun":
            stop(list(running), dice.choice([0, 1, None]))
            run += 1
            # One more dies while it may be moving the earlier run.
            doomed = Launcher(space, node(0, nodes, run), env, steps=0)
            time.sleep(dice.uniform(0, 0.03))
            doomed.kill()
        start(some(set(range(nodes)) - set(running)))
    stop(list(running), 0)

    expected = {}
    for launcher, its_run in launched.items():
        ((journal, steps),) = launcher.steps_by_journal().items()
        folder = journal.parents[1]
        assert steps == launcher.steps
        expected.setdefault(folder, []).append((its_run, steps))
        logs = "".join(log.read_text() for log in folder.glob("logs/*"))
        assert f"of life {launcher.life}\n" in logs or launcher.job.process.returncode == -9
    for folder, lives in expected.items():
        summary = report(space, folder)
        assert {its_run for its_run, _ in lives} == {summary["run_id"]}
        assert sum(step_counts(summary)) == sum(steps for _, steps in lives)


def test_without_locks_each_rerun_is_whole_and_one_launcher_reports(space):
    env = mounts.mounted(space, mounts.WITHOUT_LOCKS)
    for _ in range(3):
        launchers = [Launcher(space, node(index, 8), env) for index in range(8)]
        for each in launchers:
            each.release()
        errors = "".join(each.job.wait().err for each in launchers)
        summary = launchers[0].job.summary
        assert (summary["complete"], step_counts(summary)) == (True, [5] * 8)
        assert errors.count("profrun: 8 ranks") == 1
    earlier = sorted(space.path.glob("out/previous/*"))
    assert [each.name for each in earlier] == ["job", "job.2"]
    assert [len(list(each.glob("logs/*"))) for each in earlier] == [8, 8]


@pytest.mark.parametrize("killed", [False, True])
def test_a_restarted_launcher_stays_in_its_run_with_the_files_of_both_lives(space, killed):
    window = " --start 1 --end 3 --ranks all"
    survivor, first = (Launcher(space, node(index) + window, {}) for index in (0, 1))
    wait_until(lambda: len(list(space.path.glob("out/traces/rank-*"))) == 2)
    first.wait_for_steps().kill() if killed else first.end(3)
    Launcher(space, node(1) + window, {}, steps=7).end()
    job = survivor.end()
    summary = job.summary
    assert (summary["exit_code"], summary["failure"], summary["complete"]) == (0, None, True)
    assert step_counts(summary) == [5, 12]
    assert [steps_in(job.trace(1, index)) for index in (0, 1)] == [[1, 2], [1, 2]]
    assert len(list(job.directory.glob("traces/*"))) == 3
    assert (job.directory / "logs/rank-1.output.life-2.log").exists()
    assert ("ended with: SIGKILL" if killed else "exited with status 3") in job.err
    assert not (job.directory / "previous").exists()


def test_a_second_job_in_the_same_step_waits_for_the_first_to_end_on_all_nodes(space):
    slow, quick = (Launcher(space, node(index), {}).wait_for_steps() for index in (0, 1))
    quick.end()
    following = Launcher(space, node(1), {}, steps=7)
    time.sleep(0.3)
    assert "profrun: 2 ranks, 5 steps" in slow.end().err
    Launcher(space, node(0), {}, steps=7).end()
    assert step_counts(following.end().summary) == [7, 7]
    assert step_counts(report(space, "out/previous/job")) == [5, 5]


def test_a_second_job_that_cannot_wait_goes_inside_and_its_late_peer_follows(space):
    slow, quick = (Launcher(space, node(index), {}).wait_for_steps() for index in (0, 1))
    quick.end()
    Launcher(space, node(1), {}, steps=7).end()
    assert step_counts(slow.end().summary) == [5, 5]
    Launcher(space, node(0), {}, steps=7).end()
    assert step_counts(report(space, "out/job")) == [7, 7]


def test_two_jobs_that_start_at_once_are_never_mixed(space):
    env = mounts.mounted(space, mounts.WITHOUT_LOCKS)
    jobs = {"a": 5, "b": 7}
    launchers = [
        Launcher(space, node(index, 4, run), env, jobs[run]) for index in range(4) for run in jobs
    ]
    for each in launchers:
        each.wait_for_steps()
    for each in launchers:
        each.end()
    runs = [report(space, events.parent) for events in space.path.glob("out/**/events")]
    assert {run["run_id"]: step_counts(run) for run in runs} == {"a": [5] * 4, "b": [7] * 4}


def test_a_lock_that_outlives_its_node_keeps_no_summary_back(space):
    skip_unless_it_runs([*OTHER_MACHINE, "true"], "namespaces are not allowed here")
    last = Launcher(space, node(0), {}).wait_for_steps()
    lost = Launcher(space, node(1), {}, before=OTHER_MACHINE).wait_for_steps()
    (journal,) = lost.steps_by_journal()
    lost.kill()
    with journal.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        (presence,) = space.path.glob("out/events/.launchers/live/1-*.running")
        os.utime(presence, (time.time() - 9,) * 2)
        assert step_counts(last.end().summary) == [5, 5]


def test_a_retry_without_node_ranks_does_not_inherit_the_failure(space):
    env = {"PET_NNODES": 2, "PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": "a:1"}
    Launcher(space, "", env).end(1)
    retry = [Launcher(space, "", {**env, "RANK": rank}).wait_for_steps() for rank in (0, 1)]
    summary = [each.end() for each in retry][-1].summary
    assert (summary["exit_code"], summary["complete"], step_counts(summary)) == (0, True, [5, 5])
    assert report(space, "out/previous/rendezvous-a-1")["exit_code"] == 1


@pytest.mark.parametrize("second", ["job", "other"])
def test_a_job_gives_way_to_one_that_is_running_in_its_directory(space, second):
    env = mounts.mounted(space, mounts.WITHOUT_LOCKS)
    first = [Launcher(space, node(index), env).wait_for_steps() for index in (0, 1)]
    later = [Launcher(space, node(index, 2, second), env, 7).wait_for_steps() for index in (0, 1)]
    assert f"so this one goes to {space.path}/out/{second}" in later[0].job.err
    assert "another run is using it" in space.run("-o out -- true", env=env, status=2).err
    for each in first + later:
        each.end()
    assert step_counts(report(space, "out")) == [5, 5]
    assert step_counts(report(space, f"out/{second}")) == [7, 7]


def test_on_other_machines_a_live_launcher_is_told_from_a_lost_one_without_locks(space):
    skip_unless_it_runs([*OTHER_MACHINE, "true"], "namespaces are not allowed here")
    env = mounts.mounted(space, mounts.WITHOUT_LOCKS)
    early, lost, last = (
        Launcher(space, node(index, 3), env, before=OTHER_MACHINE).wait_for_steps()
        for index in range(3)
    )
    assert "reports are in" not in early.end().err
    assert "another run is using it" in space.run("-o out -- true", env=env, status=2).err
    lost.kill()
    job = last.end()
    assert "profrun: 3 ranks" in job.err
    assert (job.summary["complete"], step_counts(job.summary)) == (False, [5] * 3)


def test_launchers_of_unknown_number_join_by_their_run_id(space):
    launchers = [Launcher(space, "--run-id job", {"RANK": rank}) for rank in range(3)]
    for each in launchers:
        each.wait_for_steps()
    wait_until(lambda: "3 ranks" in space.run("ctl status out").out)
    errors = [each.end().err for each in launchers]
    assert ["profrun: 3 ranks" in each for each in errors] == [False, False, True]
    summary = launchers[0].job.summary
    assert (summary["complete"], step_counts(summary)) == (True, [5] * 3)
    assert step_counts(Launcher(space, "--run-id job", {}).end().summary) == [5]


def test_a_mount_without_rename_gets_reports_traces_and_a_second_run(space):
    env = mounts.mounted(space, mounts.WITHOUT_RENAME)
    code = STEPS + "\nimport time; time.sleep(1.2)"
    for _ in range(2):
        job = space.run("-o out --run-id one --start 2 --end 4 --strict", code=code, env=env)
        assert (job.fit()["steps"], steps_in(job.trace())) == (10, [2, 3])
    assert step_counts(report(space, "out/previous/one")) == [10]
    assert not list(space.path.glob("out/**/.draft*"))


def test_a_lost_node_leaves_its_journal_where_writes_are_stored_late(space):
    launcher = Launcher(space, "", mounts.mounted(space, mounts.STORING_LATE))
    stored = space.path / "stored"
    wait_until(lambda: stored.exists() and len(re.findall("<0>", text_of(stored))) == 5)
    launcher.kill()
