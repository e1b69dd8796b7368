"""Prints, for each pair of turns, the CPU time of a busy step when sampled over that when not.

Two processes differ by more than the sampler could add. So this one is compared with itself: it
stops profrun, which is its parent, for one turn of each pair.
"""

import os
import signal
import time

import profrun

PAIRS, TURN_SECONDS = 200, 0.1


def work(depth):
    return work(depth - 1) if depth else sum(number * number for number in range(2_000))


def turn(is_sampled):
    os.kill(os.getppid(), signal.SIGCONT if is_sampled else signal.SIGSTOP)
    began, steps = time.thread_time(), 0
    while (spent := time.thread_time() - began) < TURN_SECONDS:
        work(30)
        steps += 1
    return spent / steps


profrun.step()
try:
    for pair in range(PAIRS):
        order = (True, False) if pair % 2 else (False, True)
        step_time = {is_sampled: turn(is_sampled) for is_sampled in order}
        print(step_time[True] / step_time[False])
finally:
    os.kill(os.getppid(), signal.SIGCONT)
profrun.step()
