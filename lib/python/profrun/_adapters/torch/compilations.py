"""Reports each compilation of torch.compile, from the record that Dynamo makes of it."""

from __future__ import annotations

from typing import Any

from profrun import _native
from profrun._adapters.torch.shared import adapter
from profrun._core.patching import RAISED


def _text(record: Any, name: str) -> bytes:
    lines = str(getattr(record, name, None) or "").splitlines()
    return lines[0].encode(errors="backslashreplace") if lines else b""


def _report(record: Any) -> None:
    _native.report_compilation(
        (getattr(record, "duration_us", None) or 0) / 1e6,
        _text(record, "co_name"),
        _text(record, "co_filename"),
        getattr(record, "co_firstlineno", None) or 0,
        _text(record, "recompile_reason"),
    )


def install(utils: Any) -> None:
    def after(token: None, result: Any) -> None:
        if result is not RAISED and utils._compilation_metrics:
            _report(utils._compilation_metrics[-1])

    adapter.patch(utils, "record_compilation_metrics", after=after)
