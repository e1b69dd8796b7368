"""What the hooks of the PyTorch adapter share. It is imported only once torch has been."""

from __future__ import annotations

import functools
import sys
from threading import main_thread
from typing import Any

from profrun._core.adapter import Adapter
from profrun._native import driver

torch: Any = sys.modules["torch"]
adapter = Adapter("PyTorch", driver.unwind, driver.unwind)
#: How many nodes autograd has made on this thread. An old torch does not say.
count_nodes = getattr(torch.autograd, "_get_sequence_nr", int)
#: How many torch function modes and dispatch modes the program has entered. While there are none,
#: nothing of the program's sees what we ask of a plain tensor, and unobserved() is not needed.
function_modes = torch._C._len_torch_function_stack
dispatch_modes = torch._C._len_torch_dispatch_stack
is_training_thread = functools.partial(driver.is_training_thread, torch._C._current_graph_task_id)

driver.set_training_thread(main_thread().ident)


def time_as(owner: object, name: str, phase: int, by: Adapter = adapter) -> None:
    """Count the calls of `owner.name` on the training thread as a phase."""

    def before(*args: Any, **kwargs: Any) -> bool:
        if began := is_training_thread():
            driver.begin_phase(phase)
        return began

    def after(began: bool, result: Any) -> None:
        if began:
            driver.end_phase(phase)

    by.patch(owner, name, before, after)
