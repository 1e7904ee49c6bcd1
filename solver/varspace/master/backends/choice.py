"""Which solver takes a programme. No answer is used before it has been checked against the form."""

import importlib
import importlib.util
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from varspace.common.checks import Indices
from varspace.common.clock import Clock
from varspace.common.errors import InputError
from varspace.common.messages import option
from varspace.common.tolerances import FIT
from varspace.master.backends.apart import Solver, solved_apart
from varspace.master.dense import AtomEquations, RowEquations, WithBudget
from varspace.master.form import Form, Point, SolverFailure
from varspace.master.interior import Method, NewtonEquations
from varspace.master.rows import PRODUCT_SPEED

_BRIEF_WORK = 2e7  # rows² × atoms that any back end finishes within a fraction of a second
# The work that takes about half a second, for the back ends that nothing can interrupt.
_LONGEST_WORK = {"piqp": 4e8, "highs": 2e7, "clarabel": 2e7, "ecos": 2e7}
_ACCEPTED = 10  # solvers measure accuracy in their own ways, so this multiple of it is accepted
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
        return partial(importlib.import_module("varspace.master.backends.with_cvxpy").solve, name)
    return importlib.import_module(f"varspace.master.backends.with_{name}").solve


@dataclass(frozen=True)
class Solved:
    """An answer, and the equations from which our own method can go on."""

    point: Point
    equations: RowEquations | None = None


def solve_checked(form: Form, backend: str, accuracy: float, clock: Clock) -> Solved:
    """By the back end that the user named. Under "auto", PIQP takes the small programmes, on which
    it is the fastest. Our own method takes the rest, and whatever another has got wrong."""
    if backend == "auto" and _work(form) <= _BRIEF_WORK and not form.cone.has_ball:
        backend = "piqp"
    if backend != "auto":
        with suppress(SolverFailure, ArithmeticError, RuntimeError, ValueError):
            point = _interruptible(backend, form)(form, accuracy, clock)
            if _is_accurate(form.error(point), accuracy):
                return Solved(point)
    return solve_cold(form, accuracy, clock)


def solve_cold(form: Form, accuracy: float, clock: Clock) -> Solved:
    """By our interior-point method. Where rounding stops that short, its best iterate."""
    clock.check_before(min(form.atoms.shape) * form.atoms.size / PRODUCT_SPEED)
    equations = _equations(form)
    if form.cone.has_slacks:
        method = Method.cold(form, equations, np.zeros(len(form.costs)), 1.0)
    else:
        weights = form.cone.target @ form.atoms  # about the least-squares solution
        method = Method.cold(form, equations, weights, np.abs(weights).mean() or 1.0)
    method.run(accuracy, clock)
    if method.error > max(_USELESS, accuracy):
        raise SolverFailure("the interior-point method did not converge")
    return Solved(method.best, equations if isinstance(equations, RowEquations) else None)


def solve_warm(form: Form, last: Solved, kept: Indices, accuracy: float, clock: Clock) -> Solved:
    """For a linear programme whose atoms begin with those `kept` of the last. Raises
    `SolverFailure` if that start leads nowhere, as when the atoms kept are too few to fit."""
    clock.check_before(min(form.atoms.shape) * form.atoms.size / PRODUCT_SPEED)
    equations: NewtonEquations
    if last.equations is None or is_tall(form.atoms.shape, form.cone.has_slacks):
        equations = _equations(form)
    else:
        equations = last.equations
        equations.change(form, kept)
    weights = np.zeros(len(form.costs))
    weights[: len(kept)] = last.point.weights[kept]
    method = Method.warm(form, equations, replace(last.point, weights=weights), accuracy)
    method.run(accuracy, clock)
    if not _is_accurate(method.error, accuracy):
        raise SolverFailure("the warm start did not converge")
    return Solved(method.best, equations if isinstance(equations, RowEquations) else None)


def is_tall(shape: tuple[int, ...], has_slacks: bool) -> bool:
    """Whether the Newton equations are in the atoms, and not in the rows."""
    rows, atoms = shape
    return has_slacks and atoms < rows and rows**2 * atoms > _BRIEF_WORK


def _equations(form: Form) -> NewtonEquations:
    if not is_tall(form.atoms.shape, form.cone.has_slacks):
        slacks = form.cone.slacks
        dense = slacks.toarray() if sparse.issparse(slacks) else slacks
        return RowEquations(replace(form, cone=replace(form.cone, slacks=dense)))
    slacks = sparse.csr_array(form.cone.slacks)
    rows = len(form.atoms)
    if form.cone.has_budget:
        return WithBudget(AtomEquations(form, rows - 1), slacks)
    return AtomEquations(form, rows)


def _work(form: Form) -> float:
    return len(form.atoms) * form.atoms.size


def _is_accurate(error: float, accuracy: float) -> bool:
    return error <= _ACCEPTED * max(accuracy, FIT)


def _interruptible(name: str, form: Form) -> Solver:
    """The simplex method runs in slices. Other long calls get a process of their own."""
    is_sliced = name == "highs" and not form.cone.is_quadratic
    if is_sliced or _work(form) <= _LONGEST_WORK[name]:
        return solver_named(name)
    return partial(solved_apart, solver_named(name))
