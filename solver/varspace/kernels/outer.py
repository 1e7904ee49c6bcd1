"""The entry to a large family of kernels, whose steps pass records of arrays around."""

from typing import Any

from varspace.kernels.compiler import Function, kernel


def outer_kernel(function: Function) -> Function:
    """A kernel that allocates nothing and returns no array, and so need not count references.

    Counting them for each array of each record would take most of its time, to compile and to run.
    """
    dispatcher: Any = kernel(function)
    dispatcher.targetoptions["_nrt"] = False
    return dispatcher
