"""A CPU clock that runs only in the parts of a step where profrun's hooks can be.

A step of FSDP2 takes the host so long, and varies so much, that the hooks would be lost in its whole
time. What the clock still counts of torch's work and of its own is found by a job without profrun.
"""

import gc
import sys
import threading
import time


class _Thread(threading.local):
    runs = False
    since_ns = 0


_thread = _Thread()
_collections = []
total_ns = 0
#: The functions of profrun that were called while the clock stood, once check() is on.
missed = set()


def switch(runs):
    """For this thread. Gives whether the clock ran before."""
    global total_ns
    thread = _thread
    ran, thread.runs = thread.runs, runs
    if ran and not runs:
        now = time.thread_time_ns()
        total_ns += now - thread.since_ns
    elif runs and not ran:
        thread.since_ns = time.thread_time_ns()
    return ran


def set_during(owner, name, runs):
    """Run or stop the clock during a function, around any hooks that it has by now."""
    method = getattr(owner, name)

    def switching(*args, **kwargs):
        ran = switch(runs)
        try:
            return method(*args, **kwargs)
        finally:
            switch(ran)

    setattr(owner, name, switching)


def run_in_collectors_callbacks():
    def first(phase, _):
        ran = switch(True)
        if phase == "start":
            _collections.append(ran)

    def last(phase, _):
        switch(False if phase == "start" else _collections.pop())

    gc.callbacks[:] = [first, *gc.callbacks, last]


def _note_if_missed(frame, event, _):
    module = frame.f_globals.get("__name__", "")
    if event == "call" and not _thread.runs and module.startswith("profrun"):
        missed.add(f"{module}.{frame.f_code.co_name}")


def check(is_on):
    """For this thread. It is slow, so it is for steps that are not measured."""
    sys.setprofile(_note_if_missed if is_on else None)
