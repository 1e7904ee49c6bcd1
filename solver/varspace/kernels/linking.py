"""A kernel and all that it calls are optimised together, once.

Numba would optimise each function and make its machine code, and then do both again in each of its
callers, and in theirs. Here a callee is only translated into LLVM's language.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite.binding import Linkage
from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate

_MANGLED = "_ZN"  # begins the symbol of each function that comes from Python, and of no other
_LARGE = 250  # instructions: beside so many, a call costs nothing


class _Part(JITCodeLibrary):
    """Code that runs only as a part of its callers."""

    def _optimize_final_module(self) -> None:
        """Left to the whole."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Whole(JITCodeLibrary):
    """Its small parts become private to it, so that LLVM merges them into their callers.

    Large ones stay apart, since the time to compile a function grows faster than its length.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            is_part = function.linkage == Linkage.linkonce_odr and function.name.startswith(
                _MANGLED
            )
            if is_part and _length(function) <= _LARGE:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


def _length(function: Any) -> int:
    return sum(1 for block in function.blocks for _ in block.instructions)


class WholeCompiler(compiler.Compiler):
    """For a call from Python."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Whole(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def callee_type(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """The type that a function has in other kernels. Literal arguments count as any number of
    their kind, so they cause no second translation."""

    @functools.cache
    def translated(arguments: tuple[Any, ...]) -> Any:
        return _translate(function, arguments, options)

    class Call(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return None if keywords else translated(tuple(arguments))

    return types.Function(Call)


def _translate(
    function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Make the function known to its callers, and return its signature."""
    context = cpu_target.target_context
    flags = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, options | {"no_cpython_wrapper": True})
    flags.no_compile = True
    library = _Part(context.codegen(), function.__qualname__)
    result = compiler.compile_extra(
        cpu_target.typing_context, context, function, arguments, None, flags, {}, library
    )
    context.insert_user_function(function, result.fndesc, [library])
    return result.signature
