"""What a container limits, hides, or wants to be told."""

import json
import os
from pathlib import Path

import pytest

from harness import PYTHON, skip_unless_it_runs, wait_until

BUSY = """
    import profrun, time
    began = time.monotonic()
    while time.monotonic() - began < 3:
        until = time.thread_time() + 0.02
        while time.thread_time() < until: pass
        profrun.step()
"""


@pytest.fixture
def cpu_cgroup():
    """A real one with a quarter of a core, below that of the tests."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next((path for _, names, path in lines if "cpu" in names.split(",")), None)
    folder = Path(f"/sys/fs/cgroup/cpu{own}/profrun-test-{os.getpid()}")
    try:
        folder.mkdir()
    except OSError:
        pytest.skip("no cgroup of version 1 can be made here")
    (folder / "cpu.cfs_quota_us").write_text("25000")
    yield folder
    wait_until(lambda: not (folder / "cgroup.procs").read_text())
    folder.rmdir()


def test_throttling_by_a_real_quota_is_named(space, cpu_cgroup):
    inside = ["sh", "-c", f'echo $$ > {cpu_cgroup}/cgroup.procs; exec "$@"', "sh"]
    job = space.run("", code=BUSY, before=inside)
    finding = job.summary["findings"][0]
    assert (finding["cause"], finding["evidence"]["quota_cores"]) == ("contention", 0.25)
    assert finding["message"].startswith("throttling by the CPU quota costs")
    assert "busy host" not in job.err


@pytest.mark.parametrize(("quota", "throttled"), [("200000", 8), ("200000", 1), ("max", 8)])
def test_a_quota_of_cgroups_2_is_named_if_it_often_throttles_training(space, quota, throttled):
    (space.path / "cpu.max").write_text(f"{quota} 100000\n")
    code = f"""
        import os, profrun, time
        for step in range(60):
            with open("draft", "w") as file:
                print("nr_periods", 1000 + 10 * step, file=file)
                print("nr_throttled", 1000 + {throttled} * step, file=file)
            os.replace("draft", "cpu.stat"); time.sleep(0.02); profrun.step()
    """
    job = space.run("", code=code, env={"PROFRUN_CGROUP_DIR": space.path})
    is_named = "has a CPU quota of 2 cores, which throttled it in 80%" in job.err
    assert (is_named, "quota" in job.err) == ((quota, throttled) == ("200000", 8),) * 2


@pytest.mark.parametrize(("used", "words"), [(250, "near"), (64, "far from")])
def test_the_report_of_a_container_that_was_killed_whole_says_how_its_memory_stood(
    space, used, words
):
    (space.path / "memory.max").write_text(str(256 << 20))
    (space.path / "memory.current").write_text(str(used << 20))
    code = "import profrun, time\nwhile True: time.sleep(0.01); profrun.step()"
    job = space.start("-o out", code=code, env={"PROFRUN_CGROUP_DIR": space.path})
    wait_until(lambda: len(job.lines) > 5)
    assert "memory was" not in space.run("report out").out
    job.kill_whole()
    warnings = " ".join(json.loads(space.run("report out --json").out)["warnings"])
    assert f"memory was {words} the limit" in warnings
    assert "left of the cgroup's 256.0 MiB" in warnings


def test_without_pidfd_the_rank_that_died_below_a_launcher_is_named(space):
    refusal = """
        import ctypes, os, struct, sys
        PIDFD_OPEN, ENOSYS = 434, 38
        rules = [(0x20, 0, 0, 0), (0x15, 0, 1, PIDFD_OPEN), (6, 0, 0, 0x50000 | ENOSYS), (6, 0, 0, 0x7FFF0000)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
        libc = ctypes.CDLL(None)
        assert libc.prctl(38, 1, 0, 0, 0) == 0
        assert libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0
        os.execvp(sys.argv[1], sys.argv[1:])
    """
    old_kernel = [PYTHON, space.script(refusal, "old_kernel.py")]
    rank = """
        import gates, os, profrun, time
        for step in range(5000):
            time.sleep(0.01); profrun.step()
            if step == 50 and gates.RANK == 1: os.kill(os.getpid(), 9)
    """
    start = f"{PYTHON} {space.script(rank)}"
    launcher = f"RANK=0 {start} & RANK=1 {start}; sleep 0.5; kill $!; wait; exit 1"
    job = space.run("--", "sh", "-c", launcher, before=old_kernel, status=1)
    assert job.summary["failure"]["ranks"] == [1]


@pytest.mark.parametrize(
    ("options", "code", "status", "words"),
    [
        ("", "raise ValueError('a bad batch')", 1, ["ValueError: a bad batch", "cause: code"]),
        ("--nnodes 2", "pass", 2, ["needs --node-rank"]),
        ("--strict", "pass", 3, ["no step was seen"]),
        ("", "pass", 0, []),
    ],
)
def test_the_cause_goes_to_kubernetes_termination_log(space, options, code, status, words):
    own_dev = (
        "mkdir dev; touch dev/null dev/termination-log; mount --bind /dev/null dev/null && "
        'mount --rbind dev /dev && exec "$@"'
    )
    namespace = ["unshare", "--user", "--map-root-user", "--mount"]
    skip_unless_it_runs([*namespace, "true"], "namespaces are not allowed here")
    space.run(options, code=code, before=[*namespace, "sh", "-c", own_dev, "sh"], status=status)
    message = (space.path / "dev/termination-log").read_text()
    assert (bool(message), [each for each in words if each not in message]) == (bool(words), [])
