"""The versions that bear on a job's speed, for `profrun compare`."""

from __future__ import annotations

import sys

from profrun._core.inspection import stored

_PACKAGES = (
    *("torch", "triton", "jax", "flax", "keras", "numpy", "lightning", "pytorch_lightning"),
    *("transformers", "accelerate", "deepspeed", "megatron.core", "torchtitan", "nemo"),
    *("transformer_engine", "flash_attn"),
)


def text() -> str:
    """Of those that the job has imported, as in "Python 3.12.1 torch 2.9.0"."""
    words = ["Python", sys.version.split()[0]]
    for name in _PACKAGES:
        version = stored(sys.modules.get(name), "__version__")
        if isinstance(version, str) and len(str.split(version)) == 1:
            words += [name, version]
    return " ".join(words)
