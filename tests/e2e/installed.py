"""What any installation of profrun must do, away from the checkout and the build tree."""

import json
import re
import shutil

from harness import BUILD, PYTHON, ROOT

CONSUMER = """
cmake_minimum_required(VERSION 3.22)
project(consumer C)
find_package(profrun 0.1 REQUIRED)
add_executable(client client.c)
target_link_libraries(client profrun::profrun)
"""


def summary(space):
    return json.loads((space.path / "profrun-out/latest/summary.json").read_text())


def assert_runs_the_main_job(space, prefix, is_package=True):
    """With a Python that is not the installation's own."""
    for path in [
        prefix / "bin/profrun",
        prefix / "lib/libprofrun.so.1",
        *prefix.glob("lib/profrun/**/*.so"),
    ]:
        searched = re.findall(r"R(?:UN)?PATH +(.*)", space.plain("objdump", "-p", path).stdout)
        fixed = [each for line in searched for each in line.split(":") if "$ORIGIN" not in each]
        assert not (is_package and fixed)
        assert str(BUILD).encode() not in path.read_bytes()
    options = ["--start", 10, "--end", 20, "--ranks", "0,1", "--strict"]
    script = prefix / "share/profrun/examples/train.py"
    done = space.plain(
        prefix / "bin/profrun", *options, "--", PYTHON, script, env={"PYTHONPATH": None}
    )
    assert done.stdout.count("Training epoch 0") == 3
    ranks = summary(space)["ranks"]
    assert [[(w["start"], w["end"], w["backend"]) for w in rank["windows"]] for rank in ranks] == [
        [(10, 20, "torch")]
    ] * 2


def assert_serves_cmake(space, prefix):
    (space.path / "CMakeLists.txt").write_text(CONSUMER)
    shutil.copy(ROOT / "tests/compat/format-1/client.c", space.path)
    space.plain("cmake", "-S", ".", "-B", "consumer", f"-DCMAKE_PREFIX_PATH={prefix}")
    space.plain("cmake", "--build", "consumer")
    space.plain(prefix / "bin/profrun", "--", "consumer/client")
    assert summary(space)["ranks"][0]["stages"]["fit"]["steps"] == 6
