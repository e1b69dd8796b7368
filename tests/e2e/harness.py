"""Runs the real binary, and reads what it leaves."""

import contextlib
import gzip
import json
import os
import random
import select
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import without_torch

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PROFRUN_BUILD", ROOT / "build"))
PROFRUN = BUILD / "bin/profrun"
SIM = BUILD / "tests/sim"
PROGRAMS = Path(__file__).with_name("programs")
QUICK_JOBS = Path(__file__).with_name("quick_jobs")
SHARED = ROOT.parent / "shared"
COMPARE_SCHEMA = json.loads((ROOT / "share/profrun/schema/compare.schema.json").read_text())
SCHEMA = json.loads((ROOT / "share/profrun/schema/summary.schema.json").read_text())
PYTHON = sys.executable
TORCHRUN = [
    PYTHON,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node",
    "2",
    "--rdzv-backend",
    "c10d",
]
TORCHRUN += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
TIMEOUT = 180

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")
FRAMEWORKS_PYTHON = os.environ.get("PROFRUN_TEST_FRAMEWORKS_PYTHON")
needs_frameworks = pytest.mark.skipif(
    not FRAMEWORKS_PYTHON, reason="./dev test makes the Python with JAX, Keras, TRL and DeepSpeed"
)
needs_sim = pytest.mark.skipif(
    not SIM.is_dir(), reason="the simulated device is built only with the CUDA Toolkit's headers"
)


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def validate_summary(summary):
    # The machine that runs the kit for hardware has pytest alone.
    if "PROFRUN_TEST_KIT" not in os.environ:
        import jsonschema

        jsonschema.validate(summary, SCHEMA)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        without_torch.skip_if_imported()
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def free_port():
    """Below the ports that the kernel may give to any connection, and those that profrun picks."""
    while True:
        port = random.SystemRandom().randrange(10000, 20000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def assert_one_job(launchers):
    """Of faulty_job.py on four ranks, with steps 2 and 3 captured on ranks 0 and 3."""
    job = launchers[0]
    assert (job.summary["complete"], job.summary["missing_ranks"]) == (True, [])
    assert [job.fit(rank)["steps"] for rank in range(4)] == [20] * 4
    assert [steps_in(job.trace(rank)) for rank in (0, 3)] == [[2, 3], [2, 3]]
    assert len(list(job.directory.glob("fit-profile-*.txt"))) == 4
    assert [line.split()[4] for each in launchers for line in each.lines] == ["9", "19"]
    assert "".join(each.err for each in launchers).count("profrun: 4 ranks, 20 steps") == 1


def process_stat(pid):
    """The fields of /proc/PID/stat after the name: state, parent and so on. Empty if it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return []


def is_alive(pid):
    return process_stat(pid)[:1] not in ([], ["Z"])


def descendants(root, without=()):
    """The processes below `root`, but not those in `without`, nor any below these."""
    children = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if pid not in without and (stat := process_stat(pid)):
            children.setdefault(int(stat[1]), []).append(pid)
    found = children.pop(root, [])
    for pid in found:
        found += children.pop(pid, [])
    return set(found)


def kill_all(pids, number=signal.SIGKILL):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def read_until(fd, awaited, shown=b""):
    """Reads from a terminal or a pipe, and adds to `shown`, until that holds `awaited`."""
    deadline = time.monotonic() + TIMEOUT
    while awaited not in shown:
        is_readable = select.select([fd], [], [], max(deadline - time.monotonic(), 0))[0]
        more = os.read(fd, 4096) if is_readable and time.monotonic() < deadline else b""
        assert more, f"no {awaited!r} in {shown!r}"
        shown += more
    return shown


def skip_unless_it_runs(command, why):
    if subprocess.run(command, check=False, timeout=TIMEOUT).returncode != 0:
        pytest.skip(why)


def spans(trace, category=None):
    return [e for e in trace["traceEvents"] if e["ph"] == "X" and category in (None, e.get("cat"))]


def steps_in(trace):
    names = (event["name"] for event in spans(trace))
    return sorted(int(name.split("#")[1]) for name in names if name.startswith("ProfilerStep#"))


class Job:
    """One run of profrun."""

    def __init__(self, space, arguments, env, **popen):
        self.space = space
        self._out, self._err = (space.path / f"{name}-{len(space.jobs)}" for name in ("out", "err"))
        where = arguments.index("-o") + 1 if "-o" in arguments else None
        self.directory = space.path / (arguments[where] if where else "profrun-out/latest")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **popen}
            self.process = subprocess.Popen(
                arguments, cwd=space.path, env=space.environment(env), **options
            )

    def wait(self, status=0):
        assert self.process.wait(TIMEOUT) == status, self.err
        return self

    def signal(self, number):
        self.process.send_signal(number)

    def kill_whole(self):
        """As when a node or a pod dies: no process outlives another for long enough to act."""
        pids = set()
        # A process may fork until it is stopped.
        while found := {self.process.pid, *descendants(self.process.pid)} - pids:
            kill_all(found, signal.SIGSTOP)
            pids |= found
        kill_all(pids)
        wait_until(lambda: not any(map(is_alive, pids)))
        self.process.wait()

    @property
    def out(self):
        return self._out.read_text(errors="replace")

    @property
    def err(self):
        return self._err.read_text(errors="replace")

    @property
    def lines(self):
        return [line for line in self.out.splitlines() if line.startswith("Training epoch")]

    @property
    def summary(self):
        summary = strict_json((self.directory / "summary.json").read_text())
        validate_summary(summary)
        return summary

    @property
    def findings(self):
        return [(each["cause"], each["ranks"]) for each in self.summary["findings"]]

    @property
    def failure(self):
        failure = self.summary["failure"]
        return failure["rank"], failure["reason"]

    @property
    def closing_lines(self):
        return self.err.rpartition("profrun: reports are in")[2]

    def rank(self, rank=0):
        return next(each for each in self.summary["ranks"] if each["rank"] == rank)

    def fit(self, rank=0):
        return self.rank(rank)["stages"]["fit"]

    def windows(self, rank=0):
        return [(w["start"], w["end"], w["backend"]) for w in self.rank(rank)["windows"]]

    def trace(self, rank=0, index=0):
        path = self.directory / self.rank(rank)["windows"][index]["trace"]
        data = path.read_bytes()
        return strict_json((gzip.decompress(data) if path.suffix == ".gz" else data).decode())

    def report(self, rank=0, stage="fit"):
        """With its lines joined, since they wrap anywhere."""
        return " ".join((self.directory / f"{stage}-profile-{rank}.txt").read_text().split())


class Space:
    """A directory to work in."""

    def __init__(self, path, has_quick_exits=False):
        self.path = path
        self._has_quick_exits = has_quick_exits
        self.jobs = []
        (path / "tmp").mkdir()

    def environment(self, extra=None):
        paths = {
            "PATH": f"{Path(PYTHON).parent}:{os.environ['PATH']}",
            "PYTHONPATH": f"{PROGRAMS}:{QUICK_JOBS}",
            "QUICK_EXIT": 1 if self._has_quick_exits else None,
            "TMPDIR": self.path / "tmp",
            "GLOO_SOCKET_IFNAME": "lo",
            "HF_HUB_OFFLINE": 1,
            "HF_HUB_DISABLE_TELEMETRY": 1,
            "JAX_PLATFORMS": "cpu",
            "KERAS_HOME": self.path / "keras",
            "NO_GCE_CHECK": "true",
            "TPU_SKIP_MDS_QUERY": 1,
            "OMP_NUM_THREADS": 1,
        }
        merged = {**os.environ, **paths, **(extra or {})}
        merged["PYTHONPATH"] = without_torch.with_shadows(merged["PYTHONPATH"])
        return {name: str(value) for name, value in merged.items() if value is not None}

    def script(self, code, name="script.py"):
        (self.path / name).write_text(textwrap.dedent(code))
        return name

    def start(self, *arguments, code=None, env=None, before=(), python=PYTHON, **popen):
        """Arguments are split at spaces if there is only one. `code` becomes the Python job."""
        words = arguments[0].split() if len(arguments) == 1 else list(arguments)
        if code is not None:
            words += ["--", python, self.script(code)]
        self.jobs.append(
            Job(self, [str(word) for word in (*before, PROFRUN, *words)], env, **popen)
        )
        return self.jobs[-1]

    def run(self, *arguments, status=0, **options):
        return self.start(*arguments, **options).wait(status)

    def send(self, options, events, status=0):
        """Run a job that only writes these events, or raw lines, to the pipe."""
        lines = (e if isinstance(e, bytes) else json.dumps(e).encode() + b"\n" for e in events)
        (self.path / "events").write_bytes(b"".join(lines))
        words = options.split() if isinstance(options, str) else options
        return self.run(*words, "--", "sh", "-c", 'cat events > "$PROFRUN_PIPE"', status=status)

    def plain(self, *command, env=None, timeout=TIMEOUT):
        """Run a command without profrun."""
        done = subprocess.run(
            [str(word) for word in command],
            cwd=self.path,
            env=self.environment(env),
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert done.returncode == 0, done.stderr or done.stdout
        return done

    def wait_for(self, name):
        wait_until((self.path / name).exists)

    def pid_in(self, name):
        """Waits until the job has announced a pid under this name."""
        self.wait_for(name)
        return int((self.path / name).read_text())

    def touch(self, name):
        (self.path / name).touch()

    def close(self):
        for job in self.jobs:
            if job.process.poll() is None:
                kill_all({job.process.pid, *descendants(job.process.pid)})
                job.process.wait(TIMEOUT)
