"""-o s3://, and report and compare on such URLs, with a real rclone and a real server."""

import contextlib
import json
import os
import re
import shutil
import signal
import zlib
from pathlib import Path

import pytest

from harness import PYTHON, descendants, is_alive, skip_unless_it_runs, wait_until
from s3_server import NEW_RCLONE, EncryptingProxy, Server

URL = "s3://bucket/runs/one"
STEPS = "import profrun\nfor _ in range(30): profrun.step(loss=1)"
ENDLESS = """
    import os, profrun, time
    while not os.path.exists("done"): time.sleep(0.005); profrun.step()
"""


@pytest.fixture
def server(space, request):
    if not NEW_RCLONE:
        pytest.skip("./dev test gets an rclone that can serve S3 from conda-forge")
    made = Server(space.path / "server")
    made.run = made.bucket / "runs/one"
    if getattr(request, "param", "new") == "new":
        made.env["PATH"] = f"{Path(PYTHON).parent}:{Path(NEW_RCLONE).parent}:{os.environ['PATH']}"
    elif not shutil.which("rclone"):
        pytest.skip("the system has no rclone")
    made.start()
    yield made
    made.stop()


both_rclones = pytest.mark.parametrize("server", ["new", "the system's"], indirect=True)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if not {".launchers", ".lock"} & {*path.parts})
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def local(space):
    return (space.path / "profrun-out/latest").resolve()


@both_rclones
def test_the_bucket_gets_the_whole_run_and_report_and_compare_read_it(space, server):
    env = {**server.env, "AWS_CA_BUNDLE": "/etc/ssl/certs/ca-certificates.crt"}
    job = space.run(f"-n 2 --start 2 --end 4 -o {URL}/", code=STEPS, env=env)
    assert job.err.endswith(f"profrun: the run is copied to {URL}\n")
    assert files_in(server.run) == files_in(local(space))
    assert "traces/rank-0.steps-2-3.json.gz" in files_in(server.run)

    assert json.loads(space.run(f"report {URL} --json", env=env).out) == summary_in(server.run)
    trace = space.run(f"report {URL}/traces/rank-0.steps-2-3.json.gz --json", env=env)
    assert len(json.loads(trace.out)["traces"]) == 1
    compared = space.run(f"compare s3://bucket/runs {local(space)} --json", env=env)
    assert json.loads(compared.out)["verdict"] != "regression"
    assert (
        "s3://bucket/none cannot be read"
        in space.run("report s3://bucket/none", env=env, status=2).err
    )
    assert list((space.path / "tmp").iterdir()) == []


@both_rclones
@pytest.mark.parametrize("fault", ["secret", "server", "foreign"])
def test_a_bucket_that_cannot_be_used_is_refused_before_the_job_starts(space, server, fault):
    if fault == "secret":
        server.env["AWS_SECRET_ACCESS_KEY"] = "wrong"
    elif fault == "server":
        server.stop()
    else:
        server.run.mkdir(parents=True)
        (server.run / "summary.txt").write_text("mine")
    job = space.run(f"-o {URL} -- touch spawned", env=server.env, status=2)
    cause = {"secret": "403", "server": "refused", "foreign": "summary.txt is not from a profrun"}
    assert re.fullmatch(f"profrun: the output {URL} cannot be used: .*{cause[fault]}.*\n", job.err)
    assert not {"spawned", "profrun-out"} & {path.name for path in space.path.iterdir()}


def test_without_rclone_the_job_does_not_start(space):
    job = space.run(f"-o {URL} -- /bin/true", env={"PATH": "/nowhere"}, status=2)
    assert "needs rclone, which is not on PATH" in job.err


def test_gs_goes_to_rclones_backend_for_google_with_the_default_credentials(space):
    # There is no server for Google's API here, so this rclone only says how it was called.
    (space.path / "rclone").write_text('#!/bin/sh\necho "$* $RCLONE_GCS_ENV_AUTH" >&2; exit 1\n')
    (space.path / "rclone").chmod(0o755)
    job = space.run("-o gs://bucket/run -- /bin/true", env={"PATH": space.path}, status=2)
    assert re.search(r" :gcs:bucket/run/events/\S+ true\n", job.err)


@both_rclones
def test_a_preempted_job_leaves_a_whole_report_and_its_trace_came_before(space, server):
    job = space.start(f"--start 2 --end 4 -o {URL}", code=ENDLESS, env=server.env)
    wait_until((server.run / "traces/rank-0.steps-2-3.json.gz").exists)
    job.signal(signal.SIGTERM)
    job.wait(143)
    summary = summary_in(server.run)
    assert (summary["complete"], summary["failure"]["kind"]) == (True, "preempted")
    assert files_in(server.run) == files_in(local(space))


def test_a_job_that_outstays_its_grace_has_its_reports_copied_at_the_sigterm(space, server):
    code = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\nif 1:" + ENDLESS
    job = space.start(f"--shutdown-timeout 1h -o {URL}", code=code, env=server.env)
    wait_until(lambda: job.lines)
    job.signal(signal.SIGTERM)
    wait_until((server.run / "summary.json").exists)
    assert job.process.poll() is None
    space.touch("done")
    job.wait()


def test_a_launcher_that_is_killed_still_gets_its_journal_into_the_bucket(space, server):
    job = space.start(f"-o {URL}", code=ENDLESS, env=server.env)
    wait_until(lambda: len(job.lines) > 50)
    job.kill_whole()
    (journal,) = local(space).glob("events/*.gz")
    copy = server.run / "events" / journal.name
    wait_until(lambda: copy.exists() and copy.read_bytes() == journal.read_bytes())
    space.run(f"report {URL}", env=server.env)
    assert summary_in(server.run)["ranks"][0]["stages"]["fit"]["steps"] > 100


@pytest.mark.parametrize("comes_back", [True, False])
def test_while_the_server_is_down_training_goes_on_and_nothing_is_lost(space, server, comes_back):
    job = space.start(f"--strict -o {URL}", code=ENDLESS, env=server.env)
    wait_until(lambda: job.lines)
    server.stop()
    space.run("ctl start --max-iterations 2")
    wait_until(lambda: f"the run is kept in {local(space)}" in job.err)
    lines = len(job.lines)
    wait_until(lambda: len(job.lines) > lines + 5)
    if comes_back:
        server.start()
        wait_until(lambda: list(server.run.glob("traces/rank-0.*")))
    space.touch("done")
    job.wait(0 if comes_back else 3)
    assert summary_in(local(space))["complete"]
    assert (files_in(server.run) == files_in(local(space))) == comes_back
    assert (f"the whole run is kept in {local(space)}" in job.err) != comes_back


@both_rclones
def test_nodes_that_share_no_disk_meet_in_the_bucket_and_an_earlier_run_moves_aside(space, server):
    def node(index, disk):
        (space.path / disk).mkdir()
        place = f"-n 2 --nnodes 2 --node-rank {index} --master-addr 127.0.0.1"
        script = space.path / space.script(STEPS)
        words = f"{place} --start 2 --end 4 --ranks 0,3 -o {URL} -- python {script}"
        return space.run(words, env=server.env, before=["env", "-C", disk])

    server.run.mkdir(parents=True)
    (server.run / "checkpoint.pt").write_text("weights")
    for again in ("", "again"):
        assert f"this node's part is copied to {URL}" in node(1, "b" + again).err
        assert not (server.run / "summary.json").exists()
        assert "profrun: 4 ranks, 30 steps" in node(0, "a" + again).err
        summary = summary_in(server.run)
        assert (summary["complete"], len(summary["ranks"])) == (True, 4)
        assert json.loads(space.run(f"report {URL} --json", env=server.env).out) == summary
    (earlier,) = (server.run / "previous").iterdir()
    assert json.loads(space.run(f"report {earlier} --json").out)["complete"]
    assert len(list(earlier.glob("traces/*"))) == len(list(server.run.glob("traces/*"))) == 2
    assert (server.run / "checkpoint.pt").read_text() == "weights"


def on_own_disk(space, server, disk, options, code=STEPS):
    (space.path / disk).mkdir(exist_ok=True)
    words = f"-o {URL} {options} python {space.path / space.script(code, disk + '.py')}"
    return space.start(words, env=server.env, before=["env", "-C", disk])


def placed(index, nodes):
    return f"-n 1 --nnodes {nodes} --node-rank {index} --master-addr 127.0.0.1 --"


def journals_in(folder):
    return {path.name for path in folder.glob("events/*.gz")}


def test_in_a_large_job_no_launcher_copies_into_an_earlier_run(space, server):
    for index in (0, 1):
        on_own_disk(space, server, f"old{index}", placed(index, 9)).wait()
    earlier = files_in(server.run)
    second = on_own_disk(
        space, server, "new1", "--start 2 --end 4 --ranks 1 " + placed(1, 9), ENDLESS
    )
    wait_until(lambda: list(space.path.glob("new1/profrun-out/latest/traces/rank-*")))
    on_own_disk(space, server, "new0", placed(0, 9)).wait()
    wait_until(lambda: list(server.run.glob("traces/rank-*")))
    space.touch("new1/done")
    second.wait()
    (moved,) = (server.run / "previous").iterdir()
    assert files_in(moved) == earlier
    assert journals_in(server.run) == {p.name for p in space.path.glob("new?/*/latest/events/*.gz")}


def test_an_elastic_jobs_new_node_joins_it_and_its_next_run_does_not(space, server):
    (space.path / "torchrun").write_text('#!/bin/sh\nshift 3; exec "$@"\n')
    (space.path / "torchrun").chmod(0o755)
    elastic = f"-- {space.path}/torchrun --nnodes=2 --rdzv-backend=c10d --rdzv-endpoint=a"
    running = on_own_disk(space, server, "a", elastic, ENDLESS)
    wait_until(lambda: journals_in(server.run))
    for disk in "bc":
        on_own_disk(space, server, disk, elastic).wait()
    space.touch("a/done")
    running.wait()
    assert (len(journals_in(server.run)), (server.run / "previous").exists()) == (3, False)
    on_own_disk(space, server, "a", elastic).wait()
    assert len(journals_in(server.run)) == 1


def test_a_run_whose_url_a_later_one_takes_goes_on_in_previous(space, server):
    first = on_own_disk(space, server, "a", "--run-id first --", ENDLESS)
    wait_until(lambda: first.lines and journals_in(server.run))
    on_own_disk(space, server, "b", "--run-id second --").wait()
    space.touch("a/done")
    assert f"the run is copied to {URL}/previous/first." in first.wait().err
    summaries = [summary_in(each) for each in (server.run, *server.run.glob("previous/*"))]
    assert [(s["run_id"], s["complete"]) for s in summaries] == [("second", True), ("first", True)]


def test_a_preempted_node_reports_though_its_peer_never_will(space, server):
    job = on_own_disk(space, server, "a", placed(1, 2), ENDLESS)
    wait_until(lambda: job.lines)
    job.signal(signal.SIGTERM)
    job.wait(143)
    summary = summary_in(server.run)
    assert (summary["complete"], summary["missing_ranks"]) == (False, [0])
    assert summary["failure"]["kind"] == "preempted"


def test_the_last_copy_outlasts_a_short_outage(space, server):
    job = space.start(f"-o {URL}", code=ENDLESS, env=server.env)
    wait_until(lambda: job.lines)
    server.stop()
    space.touch("done")
    wait_until(lambda: "reports are in" in job.err)
    server.start()
    job.wait()
    assert files_in(server.run) == files_in(local(space))


@pytest.fixture
def proxy(server):
    with EncryptingProxy(server.port) as made:
        server.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{made.server_port}"
        yield made


@both_rclones
def test_a_bucket_with_default_kms_encryption_works(space, server, proxy):
    for _ in range(2):
        space.run(f"--strict --start 2 --end 4 -o {URL}", code=STEPS, env=server.env)
    assert json.loads(space.run(f"report {URL} --json", env=server.env).out)["complete"]
    assert any(method == "PUT" for method, _, _ in proxy.requests)


@both_rclones
def test_the_users_settings_for_their_own_copies_do_not_reach_ours(space, server):
    settings = {
        "PROGRESS": "true",
        "VERBOSE": 2,
        "EXCLUDE": "*.gz",
        "DRY_RUN": "true",
        "MAX_SIZE": "1",
    }
    env = {**server.env, **{f"RCLONE_{name}": value for name, value in settings.items()}}
    for _ in range(2):
        space.run(f"--strict -o {URL}", code=STEPS, env=env)
    assert json.loads(space.run(f"report {URL} --json", env=env).out)["complete"]
    assert len(list(server.run.glob("previous/*/events/*.gz"))) == 1


def test_the_users_files_beside_a_run_are_neither_read_nor_written(space, server, proxy):
    code = STEPS + "\nopen('profrun-out/latest/notes.txt', 'w')"
    server.run.mkdir(parents=True)
    (server.run / "state.json").write_text("{}")
    space.run(f"-o {URL}", code=code, env=server.env)
    (server.run / "summary.json").unlink()
    server.restart()
    space.run(f"report {URL}", env=server.env)
    assert summary_in(server.run)["complete"]
    assert not [path for _, path, _ in proxy.requests if "state.json" in path or "notes" in path]


def test_a_growing_journal_goes_in_pieces_which_outlast_the_whole_pod(space, server, proxy):
    code = """
        import gates, os, profrun
        for burst in range(2):
            for _ in range(1500): profrun.step(noise=os.urandom(500).hex())
            gates.wait_for(f"go-{burst}")
    """
    pod = [
        "unshare",
        "--user",
        "--map-root-user",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]
    skip_unless_it_runs([*pod, "true"], "namespaces are not allowed here")
    job = space.start(f"--log-interval 0 -o {URL}", code=code, env=server.env, before=pod)

    def steps_in_bucket():
        pieces = sorted(
            server.run.glob("events/*.journal.gz*"), key=lambda path: (len(path.name), path)
        )
        with contextlib.suppress(zlib.error, OSError):
            packed = b"".join(piece.read_bytes() for piece in pieces)
            return zlib.decompressobj(31).decompress(packed).count(b'"noise"')

    wait_until(lambda: steps_in_bucket() == 1500)
    space.touch("go-0")
    wait_until(lambda: steps_in_bucket() == 3000)
    pod = descendants(job.process.pid)
    job.process.kill()
    wait_until(lambda: not any(map(is_alive, pod)))
    shutil.rmtree(space.path / "tmp")
    summary = json.loads(space.run(f"report {URL} --json", env=server.env).out)
    assert summary["ranks"][0]["stages"]["fit"]["steps"] == 3000
    (journal,) = local(space).glob("events/*.gz")
    sizes = [size for method, path, size in proxy.requests if method == "PUT" and "journal" in path]
    assert max(sizes) < journal.stat().st_size / 8
    assert sum(sizes) < 1.5 * journal.stat().st_size


def test_a_pod_that_restarts_with_an_empty_disk_keeps_its_first_life(space, server):
    survivor = on_own_disk(space, server, "a", placed(0, 2), ENDLESS)
    failing = STEPS + "\nraise ValueError('a bad batch')"
    on_own_disk(space, server, "b", placed(1, 2), failing).wait(1)
    on_own_disk(space, server, "c", placed(1, 2)).wait()
    space.touch("a/done")
    assert "it had ended with: rank 1 failed at step 30: ValueError" in survivor.wait().err
    summary = summary_in(server.run)
    assert (summary["exit_code"], summary["ranks"][1]["stages"]["fit"]["steps"]) == (0, 60)
    assert "a bad batch" in (server.run / "logs/rank-1.output.log").read_text()


def has_rclone_below(pid):
    for each in descendants(pid):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{each}/comm").read_text() == "rclone\n":
                return True
    return False


@pytest.mark.parametrize("supervisor_crashes", [False, True])
def test_a_second_sigterm_ends_a_stalled_copy(space, server, supervisor_crashes):
    code = '    import gates, os; gates.announce("supervisor", os.getppid())' + ENDLESS
    job = space.start(f"-o {URL}", code=code, env=server.env, before=["prlimit", "--core=0"])
    wait_until(lambda: job.lines)
    server.process.send_signal(signal.SIGSTOP)
    if supervisor_crashes:
        os.kill(space.pid_in("supervisor"), signal.SIGSEGV)
        wait_until(lambda: "supervisor has crashed" in job.err)
    job.signal(signal.SIGTERM)
    wait_until(lambda: "reports are in" in job.err and has_rclone_below(job.process.pid))
    wait_until(lambda: job.signal(signal.SIGTERM) or job.process.poll() is not None)
    assert "failed: a second SIGTERM came" in job.wait(143).err


def test_with_a_read_only_root_the_run_is_staged_in_shared_memory(space, server):
    namespace = ["unshare", "--user", "--map-root-user", "--mount"]
    skip_unless_it_runs([*namespace, "true"], "namespaces are not allowed here")
    script = space.script(STEPS)
    locked = f"""
        mount -t tmpfs none /dev/shm
        for each in {space.path} /tmp /var/tmp; do mount --rbind $each $each; mount -o remount,bind,ro $each; done
        cd {space.path}; exec "$@"
    """
    before = [*namespace, "sh", "-ec", locked, "sh"]
    space.run(f"-o {URL} -- python {script}", env={**server.env, "TMPDIR": None}, before=before)
    assert summary_in(server.run)["complete"]
    assert not (space.path / "profrun-out").exists()
