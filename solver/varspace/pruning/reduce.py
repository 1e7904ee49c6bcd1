"""Carathéodory's reduction: the same values from independent atoms, at no greater ℓ¹ norm."""

import numpy as np
from scipy.linalg import lapack, lu_factor, lu_solve

from varspace.common.checks import Array, Indices
from varspace.common.clock import Clock
from varspace.common.tolerances import FIT
from varspace.master.rows import PRODUCT_SPEED, are_independent, orthonormal_rows
from varspace.model.problem import Problem

_BLOCK = 64  # columns that are updated at every pivot
_WORK_PER_ATOM = 3  # times rank²
_WORK_TO_FINISH = 2  # times rank³, with the refit that follows
_LEAST_EMPHASIS = FIT / 10  # of the largest weight: keeps light atoms fit to complete a basis
_FAINT = 1e-3  # of the largest weight, times the atom's reduced cost
_HARMLESS = 1e-5  # of max |y|


def complementary_weights(problem: Problem, atoms: Array, weights: Array, dual: Array) -> Array:
    """Without the faint weights that an interior point leaves, if the fit hardly notices.

    At the optimum v·(1 − |p·a|) = 0 for every atom, so the smaller factor is the one that vanishes.
    """
    reduced_costs = 1 - np.abs(dual @ atoms)
    is_faint = np.abs(weights) < reduced_costs * np.abs(weights).max(initial=0.0) * _FAINT
    change = np.abs(atoms @ (weights * is_faint)).max()
    return weights * ~is_faint if change <= _HARMLESS * np.abs(problem.y).max() else weights


def basic_weights(atoms: Array, weights: Array, free: Array, clock: Clock | None = None) -> Array:
    """Weights with at most rank(atoms) nonzeros; the values change only by a free part.

    When time runs short, the basis so far takes over from the other atoms, whatever that costs.
    """
    clock = clock or Clock()
    support = np.flatnonzero(weights)
    support = support[np.argsort(np.abs(weights[support]), kind="stable")]
    used = atoms[:, support]
    if not support.size or are_independent(used, free):
        return weights.copy()
    rows = orthonormal_rows(used, free, clock).orthonormal
    if len(rows) == len(support):
        return weights.copy()
    result = np.zeros_like(weights)
    if len(rows):
        result[support] = _basic_solution(rows, weights[support], clock)
    return result


def _basic_solution(rows: Array, values: Array, clock: Clock) -> Array:
    """The v with rows·v = rows·values that is left when each atom has had its pivot."""
    rank = len(rows)
    to_finish = _WORK_TO_FINISH * rank**3 / PRODUCT_SPEED
    clock.check_before(rank**2 * len(values) / PRODUCT_SPEED / 2 + to_finish)
    basis, rest = _first_basis(rows, values)
    per_factorisation = max(rank // 2, 2 * _BLOCK)
    for start in range(0, len(rest), per_factorisation):
        waiting = rest[start : start + per_factorisation]
        factors = lu_factor(rows[:, basis])
        if not clock.allows(_WORK_PER_ATOM * rank**2 * len(waiting) / PRODUCT_SPEED + to_finish):
            values[basis] += lu_solve(factors, rows[:, rest[start:]] @ values[rest[start:]])
            values[rest[start:]] = 0.0
            break
        tableau = lu_solve(factors, rows[:, waiting]).T.copy()
        while waiting.size:
            tableau = _eliminate(values, basis, waiting[:_BLOCK], tableau)
            waiting = waiting[_BLOCK:]
    return values


def _first_basis(rows: Array, values: Array) -> tuple[Indices, Indices]:
    """A basis that already carries most of the weight, by pivoting on the weighted atoms; and the
    other atoms."""
    emphasis = np.abs(values) + _LEAST_EMPHASIS * np.abs(values).max()
    order = np.arange(len(values))
    for row, other in enumerate(lapack.dgetrf((rows * emphasis).T)[1]):
        order[[row, other]] = order[[other, row]]
    return order[: len(rows)], np.sort(order[len(rows) :])


def _eliminate(values: Array, basis: Indices, block: Indices, tableau: Array) -> Array:
    """Pivot on the atoms of the tableau's first rows. Returns the rest of it, in the new basis."""
    from varspace.pruning.kernels import eliminate

    rest = tableau[len(block) :]
    entered = eliminate(values, basis, block, tableau[: len(block)].copy())
    places = np.flatnonzero(entered >= 0)
    if places.size and rest.size:
        columns = tableau[entered[places]]
        shares = np.linalg.solve(columns[:, places].T, rest[:, places].T).T
        rest -= shares @ columns
        rest[:, places] = shares
    return rest
