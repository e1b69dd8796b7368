"""Lets a test and its job wait for each other, through files."""

import os
import time
from pathlib import Path

RANK = int(os.environ.get("RANK", "0"))


def announce(name, text=""):
    Path(f".{name}").write_text(str(text))
    os.rename(f".{name}", name)


def wait_for(name):
    deadline = time.monotonic() + 120
    while not os.path.exists(name):
        assert time.monotonic() < deadline, f"{name} never came"
        time.sleep(0.005)
