"""A rank and its worker count their signals, until half a second after the rank's first."""

import os
import signal
import time

import gates

name = "rank" if os.fork() else "worker"
# A byte for each delivery: Python's own handler would run once for two that come together.
deliveries, wakeup = os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(wakeup)
received = []
for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
    signal.signal(number, lambda *_: received.append(1))
done = f"count-of-rank-{gates.RANK}"
if name == "worker":
    gates.announce(f"worker-{os.getppid()}")
    gates.wait_for(done)
else:
    gates.wait_for(f"worker-{os.getpid()}")
    gates.announce(f"ready-{gates.RANK}")
    while not received:
        time.sleep(0.01)
    time.sleep(0.5)
gates.announce(f"count-of-{name}-{gates.RANK}", len(os.read(deliveries, 64)) if received else 0)
if name == "rank":
    os.wait()
