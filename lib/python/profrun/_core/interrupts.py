"""A signal handler of the program's can raise in the middle of our code. That exception is not ours
to swallow: it may be how the program learns that it is about to be preempted.
"""

from __future__ import annotations

import contextlib
import sys


def is_the_programs(error: BaseException) -> bool:
    """Whether a signal handler of the program's raised it. Call this where `error` was caught."""
    if not isinstance(error, Exception):
        return True
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        # A handler is called with the frame that it interrupts.
        interrupted, entry = entry.tb_frame, entry.tb_next
        for value in entry.tb_frame.f_locals.values():
            if any(each is interrupted for each in (value if type(value) is tuple else (value,))):
                return True
    return False


def pass_on(error: BaseException) -> None:
    if is_the_programs(error):
        raise error


def keep_death_by_sigint(uncaught: object) -> None:
    """Call after our own work at exit.

    After an uncaught KeyboardInterrupt, Python ends by SIGINT, and a shell then stops its script too.
    It forgets to if a string is evaluated meanwhile, as many imports do. Another that raises reminds it.
    """
    if type(uncaught) is KeyboardInterrupt and not hasattr(sys, "ps1"):
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")
