"""The kind and the line of a job that dies."""

import signal
import textwrap

import pytest

from causes import assert_cause
from harness import PYTHON, TORCHRUN

pytestmark = pytest.mark.whole_exit

NO_CORE = "import ctypes, os, resource, signal\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"


def without_core(code):
    return NO_CORE + textwrap.dedent(code)


@pytest.mark.parametrize(
    ("fault", "number"),
    [
        ("ctypes.string_at(8)", signal.SIGSEGV),
        ("os.abort()", signal.SIGABRT),
        ("faulthandler._sigfpe()", signal.SIGFPE),
        ("os.kill(os.getpid(), signal.SIGBUS); time.sleep(100)", signal.SIGBUS),
        ("faulthandler._stack_overflow()", signal.SIGSEGV),
    ],
)
def test_a_fatal_signal_has_its_line_and_still_ends_the_process(space, fault, number):
    code = without_core(f"""
        import faulthandler, profrun, time
        def log():
            {fault}  # here
        profrun.step(); log()
    """)
    job = space.run("", code=code, status=128 + number)
    assert number.name in assert_cause(job, "crash", [0], code)
    assert [each["function"] for each in job.summary["failure"]["where"][0]["callers"]] == [
        "<module>"
    ]


@pytest.mark.parametrize(
    "order", ["faulthandler.enable(); profrun.step()", "profrun.step(); faulthandler.enable()"]
)
def test_the_programs_faulthandler_still_prints(space, order):
    code = without_core(f"import faulthandler, profrun\n{order}\nctypes.string_at(8)  # here")
    job = space.run("", code=code, status=128 + signal.SIGSEGV)
    assert job.err.count("Fatal Python error: Segmentation fault") == 1
    assert_cause(job, "crash", [0], code)


def test_a_handler_of_the_programs_that_recovers_is_left_alone(space):
    code = """
        import os, profrun, signal
        signal.signal(signal.SIGBUS, lambda *_: print("handled"))
        profrun.step(); os.kill(os.getpid(), signal.SIGBUS); profrun.step()
    """
    job = space.run("", code=code)
    assert (job.out.count("handled"), job.summary["failure"]) == (1, None)


def test_a_crash_before_the_first_step_below_torchrun(space):
    code = without_core("""
        import time, torch
        if os.environ["RANK"] == "1":
            ctypes.string_at(8)  # here
        time.sleep(100)
    """)
    job = space.run("--", *TORCHRUN, space.script(code), status=1)
    assert_cause(job, "crash", [1], code)
    assert job.failure == (1, "signal")


WORKER = """
    import threading, time, torch
    class Data:
        def __len__(self): return 99
        def __getitem__(self, index):
            if index == 5:
                {fault}  # here
            return torch.ones(4)
    if __name__ == "__main__":
        model = torch.nn.Linear(4, 1); optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in torch.utils.data.DataLoader(Data(), num_workers=2, {options}):
            model(batch).sum().backward(); optimizer.step()
"""


@pytest.mark.parametrize(
    ("fault", "options", "kind"),
    [
        ("ctypes.string_at(8)", "", "crash"),
        ("ctypes.string_at(8)", "multiprocessing_context='spawn'", "crash"),
        ("[][index]", "", "code"),
        ("open('/dev/full', 'wb', 0).write(b'x')", "", "resources"),
        ("time.sleep(100)", "timeout=5", "stuck"),
    ],
)
def test_a_fault_in_a_loaders_worker_has_the_workers_line(space, fault, options, kind):
    code = without_core(WORKER.format(fault=fault, options=options))
    assert_cause(space.run("", code=code, status=1), kind, [0], code)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("1 / 0", "code"),
        ("bytearray(1 << 60)", "memory"),
        ("[open('/dev/null') for _ in range(1 << 21)]", "resources"),
        ("socket.socket().connect(('127.0.0.1', free_port))", "network"),
    ],
)
def test_an_exception_has_its_kind_and_the_users_innermost_line(space, fault, kind):
    """Its traceback is far longer than a line of the pipe."""
    code = f"""
        import profrun, resource, socket
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        unheard = socket.socket(); unheard.bind(("127.0.0.1", 0)); free_port = unheard.getsockname()[1]
        def down(depth): return across(depth)
        def across(depth):
            return down(depth - 1) if depth else {fault}  # here
        profrun.step(); down(50)
    """
    job = space.run("", code=code, status=1)
    assert_cause(job, kind, [0], code)
    assert job.summary["failure"]["retry_could_help"] is (kind == "network")


COUNTERS = {
    "memory.events": "low 0\nhigh 0\nmax 9\noom 4\noom_kill {}\noom_group_kill 0\n",
    "memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill {}\n",
}


@pytest.mark.parametrize("name", COUNTERS)
@pytest.mark.parametrize(("later", "kind"), [(2, "unknown"), (3, "memory")])
def test_a_kill_is_for_memory_only_if_the_kernels_count_rose(space, name, later, kind):
    (space.path / name).write_text(COUNTERS[name].format(2))
    code = f"""
        import os, pathlib, profrun, time
        kept = []
        for _ in range(20): kept.append(b"x" * (8 << 20)); time.sleep(0.05); profrun.step()
        pathlib.Path({name!r}).write_text({COUNTERS[name].format(later)!r})
        os.kill(os.getpid(), 9)
    """
    job = space.run("", code=code, env={"PROFRUN_CGROUP_DIR": space.path}, status=137)
    explanation = assert_cause(job, kind, [0])
    assert "held up to" in explanation
    assert "growing by" in explanation
    assert ("ran out of memory" in job.summary["failure"]["message"]) == (kind == "memory")


def test_a_secret_in_the_named_line_is_masked(space):
    secret = "hf_" + "k" * 30
    script = space.script(f"import profrun\nprofrun.step()\nraise ValueError('{secret}')")
    job = space.run("--", PYTHON, script, "--hf_token", secret, status=1)
    assert "cause: code" in job.closing_lines
    assert secret not in job.closing_lines + (job.directory / "summary.txt").read_text()
