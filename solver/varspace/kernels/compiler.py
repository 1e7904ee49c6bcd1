"""The one way in which kernels are compiled: with IEEE arithmetic, and without the GIL."""

import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import CPUDispatcher

from varspace.kernels.arrays import example_arguments
from varspace.kernels.cache import KernelCache
from varspace.kernels.linking import WholeCompiler, callee_type
from varspace.kernels.notice import NOTICE
from varspace.kernels.records import by_reference
from varspace.kernels.stopwatch import COMPILING

Function = TypeVar("Function", bound=Callable[..., Any])
Signature = tuple[Any, ...]

# Numba would copy any of these that is left out from the first caller.
_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": False,
    "no_cfunc_wrapper": True,
}
_PATIENCE = 180.0  # seconds: a process that takes longer over one kernel has been suspended


def kernel(function: Function) -> Function:
    """Python calls it. Its annotations are those of `arrays`, so that it can be compiled ahead."""
    return _compiled(function, is_entry=True, _nrt=True)


def outer_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing and returns no array, and so need not count references."""
    return _compiled(function, is_entry=True, _nrt=False)


def inner_kernel(function: Function) -> Function:
    """Only kernels and tests call it. It allocates nothing and counts no references, so it must
    not return an array to a `kernel`, which does."""
    return _compiled(function, is_entry=False, _nrt=False)


def blas_kernel(function: Function) -> Function:
    """An inner kernel that calls `np.dot`, for which Numba must count references."""
    return _compiled(function, is_entry=False, _nrt=True)


def summing_kernel(function: Function) -> Function:
    """An inner kernel that may add in any order, as BLAS does, and so in vector registers."""
    return _compiled(function, is_entry=False, _nrt=False, fastmath={"reassoc", "contract"})


def inlined(function: Function) -> Function:
    """Pasted into its caller, so that it can return views. That is slow to compile."""
    return numba.jit(inline="always", **_OPTIONS)(function)


def _compiled(function: Function, is_entry: bool, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    return cast(Function, Kernel(function, is_entry, _OPTIONS | options))


class Kernel(CPUDispatcher):
    """A function that is compiled on its first call, by one process, and then kept on disk."""

    def __init__(self, function: Any, is_entry: bool, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=WholeCompiler)
        self.is_entry = is_entry
        self._as_callee = callee_type(function, options)
        self.cache: KernelCache | None = None
        with suppress(RuntimeError, OSError):  # no folder is writable
            self.cache = KernelCache(function)
            self._cache = self.cache  # where cache=True would put Numba's own

    @property
    def _numba_type_(self) -> Any:
        return self._as_callee

    def typeof_pyval(self, value: Any) -> Any:
        return by_reference(super().typeof_pyval(value))

    def declared_signatures(self) -> list[Signature]:
        parameters = inspect.signature(self.py_func).parameters.values()
        examples = example_arguments(parameter.annotation for parameter in parameters)
        return [tuple(map(self.typeof_pyval, arguments)) for arguments in examples]

    def is_cached(self, signature: Signature) -> bool:
        return self.cache is not None and self.cache.holds(signature)

    def compile(self, signature: Signature) -> Any:
        """Numba calls this for arguments of new types."""
        with COMPILING.running():
            if not self.is_cached(signature) and not self.compile_unless_taken(signature):
                NOTICE.waiting()
                self.compile_unless_taken(signature, _PATIENCE)
            return super().compile(signature)

    def compile_unless_taken(self, signature: Signature, patience: float = 0.0) -> bool:
        """Into the cache. Returns False if another process is still at it after these seconds."""
        if self.cache is None:
            self._compile_here(signature)
            return True
        with self.cache.turn(signature, patience) as is_ours:
            if is_ours and not self.is_cached(signature):
                self._compile_here(signature)
        return is_ours

    def _compile_here(self, signature: Signature) -> None:
        NOTICE.compiling(is_kept=self.cache is not None)
        with _collector_paused():
            super().compile(signature)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes millions of objects, and would spend a tenth of its time on scans."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
