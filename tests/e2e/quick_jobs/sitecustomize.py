"""Spares the tests' jobs most of their garbage collection, which is over a third of a short one."""

import atexit
import gc
import os
import sys

# Importing a framework would search the whole heap several times. gc.collect() still does.
young, middle, _ = gc.get_threshold()
gc.set_threshold(young, middle, 10**9)

if os.environ.get("QUICK_EXIT") and hasattr(gc, "freeze"):
    atexit.register(gc.freeze)
    # torch imports Triton if it can, which would then list the uncollected objects on stderr.
    sys.modules["triton"] = None
