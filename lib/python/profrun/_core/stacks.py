"""Gives the launcher what it cannot read from outside.

See lib/launch/failure/stack_collector.hpp.
"""

from __future__ import annotations

import _thread
import contextlib
import faulthandler
import os
import signal
import sys
from functools import partial

from profrun import _native
from profrun._core import crashes, job_device, own_threads, rank_state, scratch_files
from profrun._core.device_clock import device_clock
from profrun._core.fifo import Fifo

# For when the launcher cannot read this process's memory, and no thread of ours can answer.
_SIGNAL = signal.SIGRTMAX - 3
#: Seconds. The driver may never return.
_AWAITED_AT_EXIT = 5.0


class _State:
    offered_in = 0
    serving_in = 0
    rank = 0
    training_thread = 0
    signalled_thread = 0
    is_asking_driver = False


def _ask_driver() -> None:
    """Send the GPU's progress and the rank's state. The launcher does without what fails."""
    state = b""
    with contextlib.suppress(Exception):
        device_clock.poll()
    with contextlib.suppress(Exception):
        _native.read_device()
        state = rank_state.describe()
    _State.is_asking_driver = False
    scratch_files.write("flight", state)


def _answer(with_stacks: bool) -> None:
    with open(scratch_files.path_of("dump"), "ab", buffering=0) as dump:
        if with_stacks:
            faulthandler.dump_traceback(dump)
        dump.write(b"end\n")
    # On another thread, so that a wedged driver does not keep back later stacks.
    if not _State.is_asking_driver:
        _State.is_asking_driver = True
        own_threads.start(own_threads.work, _ask_driver, _AWAITED_AT_EXIT)


def _serve(requests: Fifo, started: _thread.LockType) -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {_SIGNAL})
    _State.signalled_thread = _thread.get_native_id()
    started.release()
    with contextlib.suppress(OSError, RuntimeError):
        while own_threads.work(partial(_answer, b"s" in requests.wait()), _AWAITED_AT_EXIT):
            pass


def _start_serving() -> None:
    # After a cleaner of $TMPDIR, the earlier thread waits on a FIFO that nobody can open.
    if _State.serving_in == os.getpid() and os.path.exists(scratch_files.path_of("ask")):
        return
    _State.serving_in, _State.is_asking_driver = os.getpid(), False
    started = _thread.allocate_lock()
    started.acquire()
    own_threads.start(_serve, Fifo(scratch_files.path_of("ask")), started)
    started.acquire()


def _uses_gpu_or_peers() -> bool:
    """Each of these has given the process threads of its own."""
    distributed = sys.modules.get("torch.distributed")
    return job_device.find() is not None or bool(getattr(distributed, "is_initialized", bool)())


def offer(rank: int, is_distributed: bool = False) -> None:
    """Call on the training thread, once the rank is known."""
    crashes.watch(rank)
    if not own_threads.are_real() or not os.path.isdir(scratch_files.folder()):
        return
    _State.offered_in, _State.rank, _State.training_thread = os.getpid(), rank, _thread.get_ident()
    try:
        if is_distributed or _State.serving_in == os.getpid() or _uses_gpu_or_peers():
            _start_serving()
        else:
            _State.signalled_thread = _thread.get_native_id()
        number = _SIGNAL if _native.dump_stacks_on(_SIGNAL) else 0
        identity = rank, _State.signalled_thread, number, _State.training_thread
        scratch_files.write("who", b"%d %d %d %d" % identity)
    except (OSError, RuntimeError) as error:
        _native.note(f"this rank's stacks cannot be shown: {error}", False)


def _offer_again() -> None:
    if _State.offered_in == os.getpid():
        offer(_State.rank)


device_clock.on_first_use(_offer_again)


def leave_state(has_failed: bool) -> None:
    """For a rank that is about to end, and will not be able to answer."""
    if _State.offered_in == os.getpid() and "torch.distributed" in sys.modules:
        state = rank_state.describe(with_collectives=has_failed, may_ask_cuda=False)
        scratch_files.write("last", state, f"{scratch_files.folder()}/{_State.rank}.last")
