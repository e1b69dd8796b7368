"""Gives the launcher the text of a notebook's cells, which only this process has."""

from __future__ import annotations

import os
import sys

from profrun._core import scratch_files
from profrun._core.inspection import stored

_saved: set[str] = set()


def _numbers() -> dict[str, int]:
    """IPython's count of each cell, by the name of its file."""
    shells = getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None)
    return stored(stored(getattr(shells, "_instance", None), "compile"), "_filename_map") or {}


def save() -> None:
    for name, entry in getattr(sys.modules.get("linecache"), "cache", {}).copy().items():
        is_cell = type(name) is str and ("ipykernel_" in name or name.startswith("<ipython-input-"))
        # The entry of a real file has its time.
        if is_cell and name not in _saved and len(entry) == 4 and entry[1] is None:
            _saved.add(name)
            text = f"{_numbers().get(name, 0)}\n" + "".join(entry[2])
            path = f"{scratch_files.folder()}/cell-{os.path.basename(name)}"
            scratch_files.write("cell", text.encode(errors="replace"), path)
