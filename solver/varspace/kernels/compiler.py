"""The one way in which kernels are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

from varspace.kernels.stopwatch import COMPILING

Function = TypeVar("Function", bound=Callable[..., Any])

_STAMP_BYTES = 6  # tells versions apart, and keeps the cache's paths short enough for Windows

integer: Callable[[int], Any] = np.int64
"""Wraps an argument that is, or starts as, a literal. Numba would compile its callee anew."""


class _Timer(event.Listener):
    def on_start(self, _: Any) -> None:
        COMPILING.start()

    def on_end(self, _: Any) -> None:
        COMPILING.stop()


event.register("numba:compiler_lock", _Timer())


def _stamp() -> str:
    """Changes with any file of this folder."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("[!.]*.py")))
    return hashlib.blake2s(b"".join(sources), digest_size=_STAMP_BYTES).hexdigest()


_STAMP = _stamp()


def kernel(function: Function) -> Function:
    """Compiled on first use, with IEEE arithmetic and without the GIL; cached where possible."""
    # Numba watches a kernel's own file only, though its code includes the kernels that it calls.
    # It names cache files after the function, so a stamp in the name retires all of them at once.
    function.__qualname__ += f"_{_STAMP}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


def inner(function: Function) -> Function:
    """For a kernel that only kernels call, and that makes no array. It needs neither an entry from
    Python nor counts of references, which for records of many arrays are most of the code."""
    options = {"no_cfunc_wrapper": True, "no_cpython_wrapper": True, "_nrt": False}
    return numba.njit(error_model="numpy", **options)(function)
