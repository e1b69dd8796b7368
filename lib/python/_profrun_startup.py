"""What profrun does in every Python process of a job: see sitecustomize.py.

It imports nothing, and only waits for a framework to be imported, or for an uncaught exception.
Annotations are strings because importing what they name would slow every start.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# Once a module has been imported, that function of profrun._adapters patches it.
_ADAPTERS = {
    "torch": "torch.install",
    "torch._dynamo.utils": "torch.compilations.install",
    "torch.distributed._functional_collectives": "torch.waits.install_functional",
    "torch.distributed.checkpoint.state_dict": "torch.install_state_dict",
    "torch.distributed.checkpoint.state_dict_saver": "torch.install_saver",
    "torch._dynamo.eval_frame": "torch.tokens.install_compiled",
    "torch.distributed.fsdp._fully_shard._fsdp_param_group": "torch.parallelism.install_fully_shard_groups",
    "torch.distributed.fsdp._fully_shard._fully_shard": "torch.parallelism.install_fully_shard",
    "torch.distributed.fsdp.fully_sharded_data_parallel": "torch.parallelism.install_fsdp",
    "torch.distributed.tensor.parallel.style": "torch.parallelism.install_tensor_parallel",
    "torch.distributed.tensor.experimental": "torch.parallelism.install_context_parallel",
    "torch.distributed.pipelining.stage": "torch.parallelism.install_stages",
    "torch.distributed.pipelining.schedules": "torch.backward.install_pipelining",
    "safetensors.torch": "torch.install_safetensors",
    "lightning.pytorch.trainer.call": "lightning.install",
    "lightning.pytorch.trainer.trainer": "lightning.install_trainer",
    "lightning.pytorch.tuner.batch_size_scaling": "lightning.install_tuner",
    "lightning.pytorch.tuner.lr_finder": "lightning.install_tuner",
    "pytorch_lightning.trainer.call": "lightning.install",
    "pytorch_lightning.trainer.trainer": "lightning.install_trainer",
    "pytorch_lightning.tuner.batch_size_scaling": "lightning.install_tuner",
    "pytorch_lightning.tuner.lr_finder": "lightning.install_tuner",
    "transformers.trainer": "transformers.install",
    "jax": "jax.install",
    "optax._src.update": "jax.calls.install_updates",
    "optax.transforms._accumulation": "jax.accumulation.install",
    "equinox._update": "jax.calls.install_updates",
    "keras": "keras.install",
    "deepspeed.runtime.engine": "deepspeed.install",
    "torchtitan.components.metrics": "torchtitan.install",
    "torchtitan.observability.metrics": "torchtitan.install",
    "megatron.core.full_cuda_graph": "megatron.schedules.install_full_graph",
    "megatron.core.pipeline_parallel.schedules": "megatron.schedules.install",
    "megatron.core.optimizer.optimizer": "megatron.optimizers.install",
    "megatron.core.timers": "megatron.ranges.install_timers",
    "megatron.core.utils": "megatron.ranges.install_nvtx",
    "megatron.training.training": "megatron.training_loop.install",
    "nemo.lightning.pytorch.strategies.megatron_strategy": "nemo.install",
    "nemo.lightning.pytorch.callbacks.flops_callback": "nemo.install_flops",
}
# Only a terminal shows a live bar.
if os.isatty(1) or os.isatty(2):
    _ADAPTERS["tqdm.std"] = "progress_bars.install_tqdm"
    _ADAPTERS["rich.live"] = "progress_bars.install_rich"


def _adapt(name: str, module: "ModuleType") -> None:
    try:
        import profrun

        if profrun._ACTIVE:
            from profrun._core.adapter import install

            install(_ADAPTERS[name], module)
    except Exception as error:
        sys.stderr.write("profrun: steps in " + name + " cannot be seen: " + repr(error) + "\n")


class _Loader:
    """Takes the place of a module's loader until the module runs."""

    def __init__(self, spec: "ModuleSpec") -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _adapt(self._spec.name, module)


# Python leaves the frames of that file out of the traceback of a failed import, and out of a warning's
# stacklevel.
_Loader.exec_module.__code__ = _Loader.exec_module.__code__.replace(
    co_filename="<frozen importlib._bootstrap>"
)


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


def report_exceptions() -> None:
    show = sys.excepthook

    def hook(kind: "type[BaseException]", error: BaseException, trace: "Any") -> None:
        try:
            # At a prompt, an exception ends nothing.
            if not hasattr(sys, "ps1"):
                import profrun._core.interrupts

                if profrun._ACTIVE:
                    from profrun._core.failures import report

                    report(error)
                profrun._core.interrupts.keep_death_by_sigint(error)
        except Exception:
            pass
        show(kind, error, trace)

    # Libraries compare the two, to learn whether the program has a hook of its own.
    if show is sys.__excepthook__:
        sys.__excepthook__ = hook
    sys.excepthook = hook


def watch_imports() -> None:
    sys.meta_path.insert(0, _Finder())
