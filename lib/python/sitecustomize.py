"""Python runs this at start-up in every process of a job, because profrun puts it on PYTHONPATH.

It starts profrun, and runs the sitecustomize that it hides. Any Python must be able to read it, from
2.7 on, so it has no annotations. One below 3.10 is left alone.
"""

import os
import sys

_OLDEST = (3, 10)
_is_profiled = sys.version_info >= _OLDEST and bool(os.environ.get("PROFRUN_PIPE"))
if _is_profiled:
    import _profrun_startup

    del sys.modules["_profrun_startup"]
    if not os.environ.get("PROFRUN_NO_AUTO"):
        _profrun_startup.watch_imports()

_here = os.path.dirname(os.path.abspath(__file__))
# Under nested launchers, this folder is on the path more than once.
_hidden = [(at, entry) for at, entry in enumerate(sys.path) if os.path.abspath(entry) == _here]
for _at, _entry in reversed(_hidden):
    del sys.path[_at]
_ours = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as _error:
    # Python 2 has the name only in the message.
    if getattr(_error, "name", str(_error).rpartition(" ")[2]) != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", _ours)
    for _at, _entry in _hidden:
        sys.path.insert(_at, _entry)
    # Afterwards, since Ubuntu's sitecustomize sets a hook of its own.
    if _is_profiled:
        _profrun_startup.report_exceptions()
