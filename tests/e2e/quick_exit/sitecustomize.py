"""Spares a job the search for cyclic garbage at its exit, a quarter of the time of a short one."""

import atexit
import gc

if hasattr(gc, "freeze"):
    atexit.register(gc.freeze)
