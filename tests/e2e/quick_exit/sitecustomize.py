"""Spares a job the search for cyclic garbage at its exit, a quarter of the time of a short one."""

import atexit
import gc
import sys

if hasattr(gc, "freeze"):
    atexit.register(gc.freeze)
    # torch imports Triton if it can, which would then list the uncollected objects on stderr.
    sys.modules["triton"] = None
