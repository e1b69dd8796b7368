"""Runs clang-tidy on each source that has not passed with the same inputs, in any clone.

Usage: tidy.py CLANG_TIDY BUILD STAMPS [SOURCE...]

The build must be up to date, since the compiler's lists of included files are read from it.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Warnings are the build's job.
OPTIONS = ["--quiet", "--extra-arg=-w"]
UNUSED_STAMP_LIFE_S = 30 * 86400


def commands_by_source(build):
    commands = defaultdict(list)
    for command in json.loads((build / "compile_commands.json").read_text()):
        commands[Path(command["file"]).resolve()].append(command)
    return commands


@cache
def resolved(folder, name):
    return Path(folder, name).resolve()


def files_read(command):
    """The source and all that it includes, from the make rule that the compiler wrote."""
    words = shlex.split(command["command"])
    rule = Path(command["directory"], words[words.index("-o") + 1] + ".d").read_text()
    names = rule.replace("\\\n", " ").partition(": ")[2].replace("\\ ", "\0").split()
    return {resolved(command["directory"], name.replace("\0", " ")) for name in names}


def file_digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def stamp_name(source, commands, version, digest):
    settings = {folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)}
    files = {path for path in settings if path.exists()}.union(*map(files_read, commands))
    inputs = [version, *OPTIONS, *(command["command"] for command in commands)]
    inputs += (f"{path} {digest(path)}" for path in files)
    in_any_clone = sorted(line.replace(f"{ROOT}/", "") for line in inputs)
    return hashlib.sha256("\n".join(in_any_clone).encode()).hexdigest()


def main(tool, build, stamps, *chosen):
    stamps = Path(stamps)
    stamps.mkdir(parents=True, exist_ok=True)
    about = subprocess.run([tool, "--version"], capture_output=True, text=True, check=True).stdout
    # Other lines name the host's processor.
    version = "".join(line for line in about.splitlines() if "version" in line)
    commands = commands_by_source(Path(build))
    sources = [Path(name).resolve() for name in chosen] or list(commands)

    stale, digest_once = {}, cache(file_digest)
    for source in sources:
        stamp = stamps / stamp_name(source, commands[source], version, digest_once)
        if stamp.exists():
            stamp.touch()
        else:
            stale[source] = stamp
    print(f"clang-tidy: checking {len(stale)} of {len(sources)} sources", file=sys.stderr)

    def passes(source):
        done = subprocess.run([tool, "-p", build, *OPTIONS, source], capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout + done.stderr, flush=True)
        # A file that was edited meanwhile has not passed as it was.
        elif stale[source].name == stamp_name(source, commands[source], version, file_digest):
            stale[source].touch()
        return done.returncode == 0

    # The largest go first, so that no core is left with a long one at the end.
    order = sorted(stale, key=lambda source: len(files_read(commands[source][0])), reverse=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, order))
    for stamp in stamps.iterdir():
        if stamp.stat().st_mtime < time.time() - UNUSED_STAMP_LIFE_S:
            stamp.unlink(missing_ok=True)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
