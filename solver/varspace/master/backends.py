"""Choose a solver, check its answer, and fall back to another when it fails."""

import importlib
import importlib.util
from functools import partial

import numpy as np

from varspace.common.clock import Clock
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.common.tolerances import FIT
from varspace.master.apart import Solver, solved_apart
from varspace.master.form import Form, Point, SolverFailure

_FALLBACKS = ("lapack", "piqp", "highs", "clarabel")
_BRIEF_WORK = 2e7  # rows² × atoms that any back end finishes within a fraction of a second
# The work that takes about half a second, for the back ends that nothing can interrupt.
_LONGEST_WORK = {"piqp": 4e8, "highs": 2e7, "clarabel": 2e7, "ecos": 2e7}
_LEEWAY = 10  # solvers measure accuracy in their own ways, so this multiple of it is accepted
_USELESS = 1e-2  # an answer with a larger error is not even worth pricing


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
    work = len(form.atoms) * form.atoms.size
    if backend == "auto":
        # PIQP is the fastest on small programmes, but nothing can interrupt it on a large one.
        backend = "lapack" if work > _BRIEF_WORK else "piqp"
    names = dict.fromkeys((backend, *_FALLBACKS))
    best, least = None, np.inf
    for name in names:
        solver, is_sliced = solver_named(name), name == "highs" and not form.cone.softness.any()
        if not is_sliced and work > _LONGEST_WORK.get(name, np.inf):
            solver = partial(solved_apart, solver)
        try:
            point = solver(form, accuracy, clock)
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
