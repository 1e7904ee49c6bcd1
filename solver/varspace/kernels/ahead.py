"""Kernels that are compiled before their first call.

`python -m varspace.kernels.ahead NAME…` is a helper process, which puts these into the cache. It
passes over each that another process is compiling, so several helpers can share one list.
"""

import importlib
import pkgutil
import sys
from pathlib import Path

from varspace.kernels.cache import source_size
from varspace.kernels.compiler import Kernel, Signature

_PACKAGE = Path(__file__).parents[1]


def all_kernels() -> list[str]:
    """The name, as module:function, of each kernel that Python calls. The largest come first."""
    names = []
    for module in sorted(_kernel_modules(), key=source_size, reverse=True):
        for name, value in vars(importlib.import_module(module)).items():
            if isinstance(value, Kernel) and value.is_entry and value.py_func.__module__ == module:
                names.append(f"{module}:{name}")
    return names


def _kernel_modules() -> list[str]:
    """Each kernels.py, and each module of a folder named kernels."""
    files = [*_PACKAGE.rglob("kernels.py"), *_PACKAGE.rglob("kernels/[!_]*.py")]
    paths = (file.relative_to(_PACKAGE.parent).with_suffix("") for file in sorted(files))
    return [".".join(path.parts) for path in paths]


def missing(names: list[str]) -> list[tuple[Kernel, Signature]]:
    """What the cache lacks of these kernels."""
    kernels = map(pkgutil.resolve_name, names)
    return [
        (kernel, signature)
        for kernel in kernels
        if isinstance(kernel, Kernel)
        for signature in kernel.declared_signatures()
        if not kernel.is_cached(signature)
    ]


def _help_with(names: list[str]) -> None:
    for kernel, signature in missing(names):
        kernel.compile_unless_taken(signature)


if __name__ == "__main__":
    _help_with(sys.argv[1:])
