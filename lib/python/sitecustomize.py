"""Python runs this at start-up in every process of a job, because profrun puts it on PYTHONPATH.

It imports nothing, and only waits for a framework to be imported. It then runs the sitecustomize
that it hides. Annotations are strings because any Python 3 on the machine may run it.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# Once a module has been imported, the function patches it.
_ADAPTERS = {
    "torch": "_torch.install",
    "torch.distributed._functional_collectives": "_torch.install_functional_collectives",
    "torch.distributed.checkpoint.state_dict": "_torch.install_state_dict",
    "torch.distributed.checkpoint.state_dict_saver": "_torch.install_saver",
    "lightning.pytorch.trainer.call": "_lightning.install",
    "lightning.pytorch.trainer.trainer": "_lightning.install_trainer",
    "lightning.pytorch.tuner.batch_size_scaling": "_lightning.install_tuner",
    "lightning.pytorch.tuner.lr_finder": "_lightning.install_tuner",
    "pytorch_lightning.trainer.call": "_lightning.install",
    "pytorch_lightning.trainer.trainer": "_lightning.install_trainer",
    "pytorch_lightning.tuner.batch_size_scaling": "_lightning.install_tuner",
    "pytorch_lightning.tuner.lr_finder": "_lightning.install_tuner",
    "transformers.trainer": "_transformers.install",
    "megatron.core.full_cuda_graph": "_megatron.install_full_graph",
    "megatron.core.optimizer.optimizer": "_megatron.install_optimizer",
    "megatron.core.pipeline_parallel.schedules": "_megatron.install_schedules",
    "megatron.core.timers": "_megatron.install_timers",
    "megatron.core.utils": "_megatron.install_nvtx",
}


def _adapt(name: str, module: "ModuleType") -> None:
    try:
        from profrun._adapter import install

        install(_ADAPTERS[name], module)
    except Exception as error:
        sys.stderr.write("profrun: steps in " + name + " cannot be seen: " + repr(error) + "\n")


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: "ModuleSpec") -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _adapt(self._spec.name, module)


class _Finder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _ADAPTERS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


def _report_exceptions() -> None:
    show = sys.excepthook

    def hook(kind: "type[BaseException]", error: BaseException, trace: "Any") -> None:
        try:
            # At a prompt, an exception ends nothing.
            if not hasattr(sys, "ps1"):
                from profrun._failures import report

                report(error)
        except Exception:
            pass
        show(kind, error, trace)

    sys.excepthook = hook


def _run_hidden_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    # Under nested launchers, this folder is on the path more than once.
    hidden = [(at, entry) for at, entry in enumerate(sys.path) if os.path.abspath(entry) == here]
    for at, _ in reversed(hidden):
        del sys.path[at]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        for at, entry in hidden:
            sys.path.insert(at, entry)


if os.environ.get("PROFRUN_PIPE") and not os.environ.get("PROFRUN_NO_AUTO"):
    sys.meta_path.insert(0, _Finder())
try:
    _run_hidden_sitecustomize()
finally:
    # Afterwards, since Ubuntu's sitecustomize sets a hook of its own.
    if os.environ.get("PROFRUN_PIPE"):
        _report_exceptions()
