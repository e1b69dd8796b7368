"""A full disk, a stalled one or a stepped clock costs the job nothing, and falsifies nothing."""

import fcntl
import re
import signal

from harness import PROFRUN, PYTHON, skip_unless_it_runs

CAN_MOUNT = ["unshare", "-rm", "true"], "this user may not mount a small file system"


def test_the_log_of_a_talkative_rank_leaves_room_and_keeps_both_ends(space):
    skip_unless_it_runs(*CAN_MOUNT)
    code = """
        print("".join(f"line {number:07} {'x' * 80}\\n" for number in range(300_000)), end="")
        open("checkpoint", "wb").write(bytes(14 << 20))
    """
    script = 'mkdir disk; mount -t tmpfs -o size=16m none disk; cd disk; "$@" > /dev/null; cp out/logs/* ..'
    command = [PROFRUN, "-n", "1", "-o", "out", "--", PYTHON, f"../{space.script(code)}"]
    space.plain("unshare", "-rm", "sh", "-ec", script, "sh", *command)
    log = (space.path / "rank-0.output.log").read_text()
    head, missing, tail = re.split(r"\nprofrun: (\d+) bytes are left out here\n", log)
    assert (head[:12], tail.splitlines()[-1][:12]) == ("line 0000000", "line 0299999")
    assert {len(line) for line in (head + tail).splitlines()} == {93}
    assert len(head) + int(missing) + len(tail) == 300_000 * 94


def test_a_full_tmpdir_costs_a_warning(space):
    skip_unless_it_runs(*CAN_MOUNT)
    script = 'mount -t tmpfs -o size=64k none tmp; head -c 64k /dev/zero > tmp/ballast; "$@"'
    before = ["unshare", "-rm", "sh", "-ec", script, "sh"]
    job = space.run("", code="import profrun; profrun.step()", before=before)
    assert ("tmp is full" in job.err, job.fit()["steps"]) == (True, 1)


def test_a_hang_is_ended_though_the_script_cannot_be_opened(space):
    code = """
        import gates, profrun, time
        gates.announce("ready"); gates.wait_for("go")
        profrun.step(); time.sleep(100)
    """
    job = space.start("--hang-timeout 0.5", code=code)
    space.wait_for("ready")
    earlier = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with (space.path / "script.py").open("r+") as script:
        # A lease holds every open() up for 45 s, as a stalled file server would.
        fcntl.fcntl(script, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        space.touch("go")
        [place] = job.wait(124).summary["failure"]["where"]
    signal.signal(signal.SIGIO, earlier)
    assert (place["line"], "time.sleep" in job.err) == (4, False)


STEPPED_CLOCK = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <time.h>
    #include <unistd.h>
    int clock_gettime(clockid_t clock, struct timespec *time) {
      int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
      int result = real(clock, time);
      if (clock == CLOCK_REALTIME && access("stepped", F_OK) == 0) time->tv_sec += 3600;
      return result;
    }
"""


def test_a_stepped_clock_changes_no_duration_and_no_blame(space):
    space.plain(
        "cc", "-shared", "-fPIC", space.script(STEPPED_CLOCK, "clock.c"), "-o", "clock.so", "-ldl"
    )
    code = """
        import gates, os, time
        for step in range(10):
            if step == 5: open("stepped", "w")
            time.sleep(0.01)
            with open(os.environ["PROFRUN_PIPE"], "w") as pipe: pipe.write('{"event":"step"}\\n')
        if gates.RANK == 1: raise KeyError("first")
        time.sleep(100)
    """
    job = space.run("-n 2", code=code, env={"LD_PRELOAD": space.path / "clock.so"}, status=1)
    assert job.failure == (1, "exception")
    assert job.fit(1)["step_time_ms"]["max"] < 60_000
    assert not re.search(r"\d (min|h)\b", job.err + job.report(1))
