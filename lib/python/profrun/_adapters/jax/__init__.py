"""The adapter for JAX with optax. It rests on private names of JAX's, and says so if they are gone."""

from __future__ import annotations

import os
import sys
from typing import Any

from profrun import _native
from profrun._adapters.jax import calls, compilations, traces
from profrun._adapters.jax.shared import adapter
from profrun._core import jax_profiler, lifetime, listener


def install(jax: Any) -> None:
    # JAX's messages and its programs' metadata name the innermost frame that is not excluded.
    for name in ("source_info_util", "traceback_util"):
        sys.modules[f"jax._src.{name}"].register_exclusion(os.path.dirname(_native.__file__) + "/")
    listener.start()
    jax_profiler.watch(sys.modules["jax._src.profiler"])
    is_followed = calls.install() and traces.install()
    compilations.install()
    if is_followed:
        lifetime.at_exit(lambda: _native.note(calls.why_no_steps(), True))
    else:
        adapter.pause()
        unknown = f"the steps of JAX {jax.__version__} cannot be followed"
        lifetime.at_exit(lambda: _native.note(unknown, True))
