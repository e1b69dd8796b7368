"""A job cannot tell that profrun is there from its threads, descriptors, tracebacks or builtins."""

import json
import shutil

import pytest

from harness import FRAMEWORKS_PYTHON, PROFRUN, PYTHON, needs_frameworks

pytestmark = pytest.mark.whole_exit

ONE_THREAD = {"OPENBLAS_NUM_THREADS": 1, "MKL_NUM_THREADS": 1}


def assert_same_output(space, options, code, python=PYTHON, env=None):
    job = space.run(f"{options} --log-interval 0", code=code, python=python, env=env)
    assert job.out == space.plain(python, "script.py", env=env).stdout
    return job


def test_a_job_with_one_thread_keeps_one_and_its_builtins(space):
    code = """
        import ctypes, gc, os, sys, threading, time, warnings, torch
        def look(is_before_window):
            with warnings.catch_warnings(record=True) as seen:
                warnings.simplefilter("always")
                if os.fork() == 0: os._exit(0)
                os.wait()
            CLONE_THREAD = 0x10000  # Unsharing it fails where there are threads, as a user namespace's does.
            threads = len(os.listdir("/proc/self/task")), ctypes.CDLL(None).unshare(CLONE_THREAD)
            print(len(seen), is_before_window and threads)
        look(True)
        weight = torch.ones(1, requires_grad=True); optimizer = torch.optim.SGD([weight], 0.1)
        for step in range(8):
            weight.sum().backward(); optimizer.step(); look(step < 3)
        threading.Thread(target=time.sleep, args=(100,), daemon=True).start(); look(False)
        class Cleaner: collect = gc.collect
        print(type(gc.collect), Cleaner().collect() >= 0, sys.excepthook is sys.__excepthook__)
    """
    job = assert_same_output(space, "--start 4 --end 6", code, env=ONE_THREAD)
    assert (job.out.splitlines()[:3], job.windows()) == (["0 (1, 0)"] * 3, [(4, 6, "torch")])


def test_the_traceback_of_a_frameworks_failed_import_has_no_frame_of_ours(space):
    space.script("raise OSError('no driver')", "keras.py")
    code = """
        import traceback
        try: import keras
        except OSError: print(traceback.format_exc())
    """
    assert "no driver" in assert_same_output(space, "", code).out


def test_a_job_that_reuses_our_descriptors_keeps_its_files_and_its_steps(space):
    code = f"""
        import os, resource, subprocess, threading, profrun
        def train():
            for _ in range(3): profrun.step()
            os.closerange(3, 1024)
            resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
            shards = [open(f"shard-{{index}}", "w+b", buffering=0) for index in range(1000)]
            for shard in shards: shard.write(b"mine"); shard.seek(0)
            for _ in range(2):
                for _ in range(3): profrun.step(loss=1)
                subprocess.run(["{PROFRUN}", "ctl", "stacks"], check=True)
            assert {{shard.read() for shard in shards}} == {{b"mine"}}
        # A rank that trains on another thread than its first has a thread of ours.
        thread = threading.Thread(target=train); thread.start(); thread.join()
    """
    job = space.run("", code=code)
    assert ("Traceback" in job.err, job.fit()["steps"], job.out.count("in train\n")) == (
        False,
        9,
        2,
    )


JAX_STEP = """
import functools, resource, time, jax, jax.numpy as jnp, optax
@functools.partial(jax.jit, donate_argnums=0)
def step(table, turns):
    gradient = jax.grad(lambda rows: (rows**2).sum())(table[:8])
    work = jax.lax.fori_loop(0, turns, lambda _, a: jnp.tanh(a @ a), table[:64])
    return table.at[:8].set(optax.apply_updates(table[:8], -0.1 * gradient + work[:8]))
"""


@needs_frameworks
def test_jax_names_the_jobs_own_lines_and_holds_no_copy_of_a_donated_table(space):
    code = """
table = step(jnp.ones((1 << 20, 64)), 1).block_until_ready()
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
for _ in range(4): table = step(table, 1).block_until_ready()
print(peak())
@jax.jit
def branch(x): return x if jnp.sum(jnp.arange(3)) > 1 else -x
try: branch(1.0)
except jax.errors.TracerBoolConversionError as error: print(error)
print("profrun/_" in step.lower(table, 1).as_text(debug_info=True))
"""
    job = space.run("--log-interval 0", code=JAX_STEP + code, python=FRAMEWORKS_PYTHON)
    peak, _, rest = job.out.partition("\n")
    plain_peak, _, plain_rest = space.plain(FRAMEWORKS_PYTHON, "script.py").stdout.partition("\n")
    assert (rest, job.fit()["steps"]) == (plain_rest, 5)
    assert int(peak) < int(plain_peak) + 128


@needs_frameworks
def test_a_jax_job_that_ends_long_before_its_last_step_keeps_its_status(space):
    code = """
table = step(jnp.ones((64, 64)), 1).block_until_ready()
began = time.process_time(); table = step(table, 5000).block_until_ready()
table = step(table, int(5000 * 5 / (time.process_time() - began)))
raise SystemExit(7)
"""
    job = space.run("", code=JAX_STEP + code, python=FRAMEWORKS_PYTHON, status=7)
    assert job.fit()["steps"] == 3


@needs_frameworks
def test_python_does_not_shut_down_while_our_thread_drops_an_array_of_jax(space):
    code = """
        import os, time, weakref, jax, jax.numpy as jnp, profrun
        turn = lambda _, a: jnp.tanh(a @ a)
        work = jax.jit(lambda turns: jax.lax.fori_loop(0, turns, turn, jnp.ones((64, 64))).sum())
        work(1).block_until_ready()
        began = time.process_time(); work(5000).block_until_ready()
        total = work(int(5000 * 6 / (time.process_time() - began)))
        # The array's destructor calls this, and so is without the GIL for a while.
        watcher = weakref.ref(total, lambda _: (time.sleep(0.2), os.write(1, b"dropped")))
        profrun.step(); profrun.log(total=total); del total
        raise SystemExit(7)
    """
    job = space.run("--log-interval 0", code=code, python=FRAMEWORKS_PYTHON, status=7)
    assert job.out == "dropped"


@needs_frameworks
def test_a_jax_job_without_steps_ends_inside_a_window(space):
    code = """
        import sys, time, jax, jax.numpy as jnp
        serve = jax.jit(lambda x: jnp.tanh(x @ x))
        for _ in range(100): serve(jnp.ones((16, 16))).block_until_ready(); time.sleep(0.01)
        # A thread of ours that waits for the GIL then gets it only once Python is shutting down.
        sys.setswitchinterval(1)
        for _ in range(3_000_000): pass
    """
    job = space.run("--start 0.1s", code=code, python=FRAMEWORKS_PYTHON)
    assert [each["backend"] for each in job.rank()["windows"]] == ["jax"]


def test_the_default_folder_ignores_itself_in_git(space):
    shutil.rmtree(space.path / "tmp")
    space.plain("git", "init", "-q")
    space.plain(PROFRUN, "--", "true")
    assert json.loads((space.path / "profrun-out/latest/summary.json").read_text())["complete"]
    assert space.plain("git", "status", "--short").stdout == ""
