"""The one way in which kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

from varspace.kernels.cache import KernelCache
from varspace.kernels.stopwatch import COMPILING

Function = TypeVar("Function", bound=Callable[..., Any])

integer: Callable[[int], Any] = np.int64
"""Wraps an argument that is, or starts as, a literal. Numba would compile its callee anew."""


class _Timer(event.Listener):
    def on_start(self, _: Any) -> None:
        COMPILING.start()

    def on_end(self, _: Any) -> None:
        COMPILING.stop()


event.register("numba:compiler_lock", _Timer())


_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compiled on first use, with IEEE arithmetic and without the GIL; cached where possible."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # no folder is writable
        dispatcher._cache = KernelCache(function)  # where cache=True would put Numba's own
    return dispatcher


def inner_kernel(function: Function) -> Function:
    """For kernels that only kernels call, and that allocate nothing. They skip the costly wrapper
    for Python and the counting of references, and are cached as part of their callers."""
    # A real call would copy every field of the records that it is given.
    return numba.njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)


def summing_kernel(function: Function) -> Function:
    """An inner kernel that may add in any order, as BLAS does, and so in vector registers."""
    options = {"no_cpython_wrapper": True, "_nrt": False, "fastmath": {"reassoc", "contract"}}
    return numba.njit(**options, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Pasted into its caller. Numba optimises a kernel's callees again with it, so each layer above
    a large kernel would cost as much to compile as that kernel."""
    return numba.njit(inline="always", **_OPTIONS)(function)
