"""The files through which a process gives the launcher what does not fit on the pipe.

PROCESS.who, .ask, .dump, .flight   see lib/launch/failure/stack_collector.hpp
PROCESS.raised                      the whole traceback of the exception that ends it
PROCESS.crash                       its stacks at a fatal signal
PROCESS.wake                        see listener.py
cell-NAME                           see notebook_cells.py
RANK.last                           its state at an exception or at its end
"""

from __future__ import annotations

import contextlib
import os


def folder(name: str = "stacks") -> str:
    return f"{os.path.dirname(os.environ.get('PROFRUN_PIPE', ''))}/{name}"


def process_prefix(folder_name: str = "stacks") -> str:
    # Ranks in containers of their own may all have the same process id.
    return f"{folder(folder_name)}/{os.stat('/proc/self/ns/pid').st_ino}-"


def path_of(suffix: str, folder_name: str = "stacks") -> str:
    return f"{process_prefix(folder_name)}{os.getpid()}.{suffix}"


def write(suffix: str, content: bytes, path: str | None = None) -> None:
    """Whole or not at all: the launcher does without. `path` takes the place of the process's."""
    with contextlib.suppress(OSError):
        unfinished = path_of(f"unfinished-{suffix}")
        with open(unfinished, "wb") as file:
            file.write(content)
        os.replace(unfinished, path or path_of(suffix))
