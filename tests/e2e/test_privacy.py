"""Secrets stay out of the run directory, and profrun writes through no link in it."""

import os

import pytest

from harness import PYTHON


def test_the_job_is_private_and_its_environment_is_not_recorded(space):
    code = """
        import os, profrun
        profrun.step()
        for path in (os.environ["PROFRUN_PIPE"], os.path.dirname(os.environ["PROFRUN_PIPE"])):
            assert os.stat(path).st_mode & 0o077 == 0
        profrun.step(); 1 / 0
    """
    job = space.run("-n 1 --start 1 --no-gzip", code=code, env={"API_TOKEN": "hunter2"}, status=1)
    assert "ZeroDivisionError" in job.summary["failure"]["message"]
    everything = space.plain("sh", "-c", "find profrun-out -type f | xargs zcat -f").stdout
    assert "profrun journal 1" in everything
    assert "hunter2" not in everything


def test_secrets_on_the_command_line_reach_the_job_and_no_file(space):
    script = space.script("""
        import os, profrun, sys
        print(sys.argv, os.environ["WANDB_API_KEY"]); profrun.step(url=sys.argv[3])
        raise ConnectionError(sys.argv[1:])
    """)
    words = ["--hf_token=s3cr3t-two", "--db", "postgres://me:s3cr3t-three@db/runs", "s3cr3t-four"]
    command = ["env", "WANDB_API_KEY=s3cr3t-one", PYTHON, script, *words]
    job = space.run(
        "-o", "out", "-n", "1", "--", *command, env={"HF_TOKEN": "s3cr3t-four"}, status=1
    )
    assert job.out.count("s3cr3t") == 4
    assert job.summary["command"][4:7] == ["--hf_token=***", "--db", "postgres://me:***@db/runs"]
    everything = space.plain("sh", "-c", "find out -type f | xargs zcat -f").stdout
    everything += space.run("report out --markdown").out
    assert "ConnectionError" in everything
    assert "s3cr3t" not in everything


def test_no_secret_of_the_environment_or_of_a_known_shape_is_in_any_file(space):
    shaped = "hf_" + "Ab1" * 11 + "x"
    code = f"""
        import os, profrun, subprocess, sys, time
        secret = os.environ["SERVICE_TOKEN"]
        note = '{{"event":"metric","name":"url","value":"%s"}}\\n' % secret
        with open(os.environ["PROFRUN_PIPE"], "w") as pipe:
            for file, text in ((pipe, note), (sys.stdout, secret + "\\n")):
                file.write(text[:-10]); file.flush(); time.sleep(0.6); file.write(text[-10:]); file.flush()
        print(os.environ["DATABASE_URL"].split(":")[2][:12], repr(os.environ["DB_PASSWORD"]))
        for _ in range(3):
            with profrun.range("fetch " + secret): profrun.step(val_loss_epoch=1, **{{"of " + secret: 2}})
        profrun.step(); subprocess.run(["sh", "-c", "sleep 100", "{shaped}"])
    """
    env = {
        "SERVICE_TOKEN": "s3cr3t-one-s3cr3t",
        "DATABASE_URL": "postgres://me:s3cr3t/three@db/runs",
        "DB_PASSWORD": "s3cr3t\\four",
        "METRIC_KEY": "val_loss",
    }
    job = space.run(
        "-o out -n 1 --start 1 --end 3 --hang-timeout 3", code=code, env=env, status=124
    )
    everything = space.plain("sh", "-c", "find out -type f | xargs zcat -f").stdout
    assert (job.out.count("s3cr3t"), "sleep 100" in job.err) == (4, True)
    assert "fetch ***" in str(job.trace())
    assert "val_loss_epoch" in job.fit()["metrics"]
    assert [each for each in ("s3cr3t", shaped[3:]) if each in everything + job.err] == []


@pytest.mark.parametrize(
    "link", ["events/.lock", "logs", "traces", "logs/rank-0.output.log", "summary.json"]
)
def test_no_link_in_the_run_directory_is_followed(space, link):
    precious = space.path / "precious"
    precious.mkdir()
    (precious / "file").write_text("a checkpoint")
    target = precious if link in ("logs", "traces") else precious / "file"
    lay = f"mkdir -p out/{os.path.dirname(link)}; ln -sfT {target} out/{link}"
    step = """echo '{"event":"step"}' > $PROFRUN_PIPE"""
    for _ in range(2):
        job = space.run(
            "-o", "out", "-n", "1", "--end", "1", "--", "sh", "-c", f"{lay}; echo text; {step}"
        )
        assert job.fit()["steps"] == 1
    assert {path.name: path.read_text() for path in precious.iterdir()} == {"file": "a checkpoint"}


def test_a_run_directory_whose_events_are_a_link_is_refused(space):
    (space.path / "out").mkdir()
    (space.path / "out/events").symlink_to(space.path / "tmp")
    assert "events is a symbolic link" in space.run("-o out -- true", status=2).err
    assert list((space.path / "tmp").iterdir()) == []
