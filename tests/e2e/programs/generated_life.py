"""What generated programs share: the threads that they step on, their windows, and how they end."""

import atexit
import contextlib
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

STEPS = 12


def on_a_new_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def draw_places(draw):
    pool = ThreadPoolExecutor(1)
    places = [lambda work: work(), on_a_new_thread, lambda work: pool.submit(work).result()]
    return draw.sample(places, draw.randint(1, 3))


def call_profrun(name):
    if "PROFRUN_PIPE" in os.environ:
        getattr(__import__("profrun"), name)()


def await_sigterm(handler):
    """The test sends it, to the process that it has started."""
    signal.signal(signal.SIGTERM, handler)
    sys.stdout.flush()
    open("wants-sigterm", "w").close()
    time.sleep(100)


def save_and_exit(number, frame):
    time.sleep(0.3)
    print("saved")
    sys.exit(3)


def interrupt():
    raise KeyboardInterrupt


def exit_beside_a_busy_daemon(work):
    threading.Thread(target=lambda: [work() for _ in iter(int, 1)], daemon=True).start()
    sys.exit(5)


ENDINGS = [
    lambda: None,
    lambda: await_sigterm(save_and_exit),
    lambda: sys.exit(7),
    interrupt,
    lambda: {}["missing"],
    lambda: exit_beside_a_busy_daemon(lambda: call_profrun("stop_profile")),
    lambda: await_sigterm(signal.SIG_DFL),
    lambda: sys.exit("a message"),
]


def live(draw, step, print_state, scope=contextlib.nullcontext):
    atexit.register(print, "exit handler")
    edges = sorted(draw.sample(range(STEPS), draw.choice([0, 3, 4])))
    epoch = draw.choice([2, 3, 4])
    for first in range(0, STEPS, epoch):
        with scope("epoch"):
            for number in range(first, first + epoch):
                if number in edges:
                    call_profrun("stop_profile" if edges.index(number) % 2 else "start_profile")
                step(number)
    print_state()
    ENDINGS[int(sys.argv[1]) % len(ENDINGS)]()
