"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

from varspace.kernels.stopwatch import COMPILING

Function = TypeVar("Function", bound=Callable[..., Any])


class _Timer(event.Listener):
    def on_start(self, _: Any) -> None:
        COMPILING.start()

    def on_end(self, _: Any) -> None:
        COMPILING.stop()


event.register("numba:compiler_lock", _Timer())


def kernel(function: Function) -> Function:
    """Compiled on first use, with IEEE arithmetic and without the GIL; cached where possible."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)
