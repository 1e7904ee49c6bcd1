"""Choose a solver, check its answer, and fall back to another when it fails."""

import importlib
import importlib.util
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

import numpy as np

from varspace.common.clock import Clock
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.common.tolerances import FIT
from varspace.master.form import Form, Point, SolverFailure

Solver = Callable[[Form, float, Clock], Point]

_FALLBACKS = ("lapack", "piqp", "highs", "clarabel")
_BRIEF_WORK = 2e7  # rows² × atoms that any back end finishes within a fraction of a second
_LEEWAY = 10  # solvers measure accuracy in their own ways, so this multiple of it is accepted
_USELESS = 1e-2  # an answer with a larger error is not even worth pricing
_POLLING_SECONDS = 0.05  # the longest that Ctrl-C waits on a solver in the background


def check_installed(backend: str) -> None:
    if backend == "ecos" and importlib.util.find_spec("ecos") is None:
        raise InputError(
            option("backend", "ecos")
            + " needs the ECOS solver; install the extra varspace[ecos], or use "
            + option("backend", "auto")
        )


def solver_named(name: str) -> Solver:
    """Imported on first use: CVXPY alone takes a second to load."""
    if name in ("ecos", "clarabel"):
        return partial(importlib.import_module("varspace.master.with_cvxpy").solve, name)
    return importlib.import_module(f"varspace.master.with_{name}").solve


def solve_checked(form: Form, backend: str, accuracy: float, clock: Clock) -> Point:
    """The first answer that checks out, or else the least wrong one."""
    large = len(form.atoms) * form.atoms.size > _BRIEF_WORK
    if backend == "auto":
        # PIQP is the fastest on small programmes, but nothing can interrupt it on a large one.
        backend = "lapack" if large else "piqp"
    names = dict.fromkeys((backend, *_FALLBACKS))
    best, least = None, np.inf
    for name in names:
        solver = partial(solver_named(name), form, accuracy, clock)
        blocks = large and name != "lapack" and (name != "highs" or form.cone.softness.any())
        try:
            point = _in_background(solver, clock) if blocks else solver()
        except (SolverFailure, ArithmeticError, RuntimeError, ValueError):
            clock.check()
            continue
        error = form.error(point)
        if error <= _LEEWAY * max(accuracy, FIT):
            return point
        if error < least:
            best, least = point, error
    if best is None or least > _USELESS:
        raise SolverFailure("every back end failed")
    return best


def _in_background(solver: Callable[[], Point], clock: Clock) -> Point:
    """Wait for a compiled solver in a way that the clock and Ctrl-C can end."""
    future: Future[Point] = Future()

    def work() -> None:
        try:
            future.set_result(solver())
        except Exception as error:
            future.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while not future.done():
        thread.join(_POLLING_SECONDS)
        clock.check()
    return future.result()
