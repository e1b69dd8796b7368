"""pytest's --without-torch: a test skips as soon as one of its processes imports torch.

Modules that shadow torch and its frameworks end the process, and leave a file that says so. Thus
there is no list of such tests to go stale.
"""

import pytest

PACKAGES = ("torch", "lightning", "pytorch_lightning", "transformers", "accelerate", "megatron")
_shadows = None


def shadow_packages(folder):
    global _shadows
    _shadows = folder
    code = f"import os\nopen({str(folder / 'imported')!r}, 'w').close()\nos._exit(1)\n"
    for name in PACKAGES:
        (folder / f"{name}.py").write_text(code)


def with_shadows(python_path):
    if _shadows is None:
        return python_path
    return f"{python_path}:{_shadows}" if python_path else _shadows


def forget_imports():
    if _shadows:
        (_shadows / "imported").unlink(missing_ok=True)


def skip_if_imported():
    if _shadows and (_shadows / "imported").exists():
        pytest.skip("needs torch")
